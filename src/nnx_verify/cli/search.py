"""The trial of one check on the releases or commits of a bisection, and what it found."""

import argparse
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Generic, TypeVar

from nnx_verify.cli import exit_status
from nnx_verify.cli.checking import say
from nnx_verify.cli.output import deliver
from nnx_verify.releases.errors import UsageError
from nnx_verify.releases.invocation import Request
from nnx_verify.report.compare import compare
from nnx_verify.report.model import Diff, Run

Point = TypeVar("Point", bound=Hashable)


class Search(Generic[Point]):
    """Runs one check at each point at most once."""

    def __init__(
        self,
        id: str,
        ends: tuple[Point, Point],
        run: Callable[[Point, Request], Run],
        request: Request,
        scratch: Path,
    ) -> None:
        self.id, self.run, (self.good, self.bad) = id, run, ends
        # One check needs no workers, and starts sooner without them.
        self.request = saving = request.plus(f"--nnx-law={id}", *["-n0"] * ("*" not in id))
        if request.subjects:
            saving = saving.plus(f"--nnx-save-state={scratch / 'state'}")
            self.request = self.request.plus(f"--nnx-load-state={scratch / 'state'}")
        self.runs = {self.good: self._check(self.good, saving)}
        self.verdicts: dict[Point, bool | None] = {self.good: False}
        self.skipped: dict[Point, str] = {}  # each with why

    def _check(self, point: Point, request: Request) -> Run:
        run = self.run(point, request)
        problem = run.environment.problem
        if not problem and not run.findings:
            raise UsageError(f"No check has the id {self.id!r}. `nnx-verify list` prints them.")
        # Another module of the suite that does not load here is not the change we look for.
        own = [each for each in run.findings if not each.id.startswith("collection.")]
        return replace(run, findings=own or run.findings)

    def diff(self, old: Point, new: Point) -> Diff:
        if new not in self.runs:
            self.runs[new] = self._check(new, self.request)
        return compare(self.runs[old], self.runs[new])

    def differs(self, point: Point) -> bool | None:
        if point not in self.verdicts:
            diff = self.diff(self.good, point)
            if reason := self._obstacle(point, diff):
                self.skipped[point], self.verdicts[point] = reason, None
                say(f"{point}: cannot be compared. {reason}")
            else:
                self.verdicts[point] = bool(diff.differences)
                say(f"{point}: {'differs from' if diff.differences else 'same as'} {self.good}")
        return self.verdicts[point]

    def _obstacle(self, point: Point, diff: Diff) -> str | None:
        if problem := diff.old.problem or diff.new.problem:
            return " ".join(problem.message.splitlines()[:2])
        if not self._loads(point) and self._loads(self.good) and self._loads(self.bad):
            return (
                f"The check does not load. {self.runs[point].findings[0].detail.splitlines()[-1]}"
            )
        return None

    def _loads(self, point: Point) -> bool:
        return not all(each.id.startswith("collection.") for each in self.runs[point].findings)

    def conclude(
        self, found: Sequence[Point], title: Callable[[Point], str], arguments: argparse.Namespace
    ) -> int:
        """Report the result of `first_change`, and return the exit status."""
        last_alike, *untried, first = found
        deliver(self.diff(last_alike, first), arguments)
        for point, reason in self.skipped.items():
            print(f"Skipped {title(point)}: {reason}")
        if self.diff(first, self.bad).differences:
            print(f"It changes again between {first} and {self.bad}.")
        if untried:
            names = ", ".join(map(title, untried))
            print(f"{self.id} first changed in {title(first)}, or in {names} (could not be run).")
            return exit_status.UNAVAILABLE
        print(f"{self.id} first changed in {title(first)}.")
        return exit_status.FOUND
