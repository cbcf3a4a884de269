"""Built-in laws: statements that must hold on every release, for every generated case."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hypothesis import strategies as st

from nnx_verify.engine.check import statement_of
from nnx_verify.engine.explain import explain, replay_command
from nnx_verify.engine.isolation import error_in_isolation
from nnx_verify.engine.known_failures import Symptom, symptoms_of
from nnx_verify.engine.memory import PROGRAMS
from nnx_verify.engine.recipes import Arguments, parse, recipe
from nnx_verify.engine.runner import Judge, Verdict, judge, verdict_on
from nnx_verify.engine.runtime import unmet
from nnx_verify.engine.search import FAILURES, Failure, Machine, smallest_failure
from nnx_verify.options import Options
from nnx_verify.report.finding import Finding, Status
from nnx_verify.transcripts.lines import Line, laid_out

MOST_CALLS = 40


@dataclass(frozen=True)
class Law:
    id: str
    body: Callable[..., None]
    strategies: tuple[st.SearchStrategy[Any], ...]
    pinned: Sequence[Any]
    examples: int
    needs: tuple[str, ...]
    machine: Machine | None = None
    subject: str = ""  # of a law that has several

    @property
    def statement(self) -> str:
        return statement_of(self.body)

    @cached_property
    def symptoms(self) -> list[Symptom]:
        return symptoms_of(self.id)

    @property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.body).parameters)

    def misfit(self, case: str) -> str | None:
        """Why a recipe is not a case of this law, if so."""
        try:
            fits = set(parse(case)) == set(self.parameters)
        except Exception as error:
            return str(error)
        return None if fits else f"it takes {', '.join(self.parameters) or 'no arguments'}"

    def error_of(self, action: Callable[[], object]) -> BaseException | None:
        return error_in_isolation(action)

    def still_shows(self, symptom: Symptom) -> bool:
        case = symptom.smallest_case(self.subject)
        return self.error_of(lambda: self.body(**case)) is not None

    def search(self, judge: Judge, options: Options) -> Failure[Arguments] | None:
        names, settled = self.parameters, set()

        def judge_once(case: Arguments) -> None:
            if (key := repr(case)) not in settled:
                PROGRAMS.forget_if_many()
                judge(case)
                settled.add(key)

        if options.case is not None or not names:
            return first_failure(judge, [parse(options.case or "")])
        rows = [case if len(names) > 1 else (case,) for case in self.pinned]
        generated = st.tuples(*self.strategies).map(lambda row: dict(zip(names, row, strict=True)))
        return smallest_failure(
            judge_once,
            self.machine or generated,
            name=self.id,
            examples=self.examples,
            options=options,
        ) or first_failure(judge_once, (dict(zip(names, row, strict=True)) for row in rows))

    def run(self, options: Options) -> Finding:
        if reason := unmet(self.needs):
            return Finding(self.id, "skipped", reason, self.statement)
        verdict = verdict_on(self, options)
        if verdict.failure:
            return self.finding(self.id, "failed", verdict.failure)
        detail, names = self.statement, ", ".join(sorted(verdict.excused))
        if verdict.status == "skipped":
            detail = verdict.reason_to_skip
        elif verdict.status == "known":
            detail = f"Every case shows a known failure: {names}."
        elif names:
            detail += f"\nSome cases show a known failure: {names}."
        return Finding(self.id, verdict.status, detail, self.statement)

    def calls(self, case: Arguments) -> str:
        """The case as plain code, if that is short."""
        from nnx_verify.transcripts.recorder import transcript  # only a failure pays for it

        lines: list[Line] = []
        self.error_of(lambda: lines.extend(transcript(lambda: self.body(**case))))
        code = laid_out(lines)
        return code if code.count("\n") < MOST_CALLS else ""

    def finding(
        self, id: str, status: Status, failure: Failure[Arguments], symptom: Symptom | None = None
    ) -> Finding:
        case = recipe(failure.case)
        calls = self.calls(failure.case) if status == "failed" else ""
        calls = calls or (symptom.reproduction.strip() if symptom else "")
        detail = explain(self.statement, case, failure.error, replay_command(self.id, case), calls)
        if symptom and status == "known":
            link = f" ({symptom.link})" if symptom.link else ""
            detail = f"Known failure {symptom.bug}: {symptom.summary}{link}\n{detail}"
        return Finding(id, status, detail, self.statement, case, symptom.bug if symptom else None)


def first_failure(judge: Judge, cases: Iterable[Arguments]) -> Failure[Arguments] | None:
    for case in cases:
        try:
            judge(case)
        except FAILURES as error:
            return Failure(case, error)
    return None


@dataclass(frozen=True)
class PinnedBug:
    """The smallest case of a known failure, which shows whether the bug is still there."""

    law: Law
    symptom: Symptom

    @property
    def id(self) -> str:
        return f"{self.law.id}@{self.symptom.bug}"

    @property
    def statement(self) -> str:
        return self.law.statement

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.law.needs, *self.symptom.needs)

    @property
    def case(self) -> Arguments:
        return self.symptom.smallest_case(self.law.subject)

    def run(self, options: Options) -> Finding:
        law, symptom, verdict = self.law, self.symptom, Verdict()
        status: Status = "skipped"
        if not (detail := unmet(self.needs)):
            if failure := first_failure(lambda case: judge(law, case, verdict), [self.case]):
                return law.finding(self.id, "failed", failure, symptom)
            if verdict.excused:
                # On older releases another known bug may strike the same case first.
                first = next(iter(verdict.excused.values()))
                cause, shown = verdict.excused.get(symptom.bug, first)
                return law.finding(self.id, "known", shown, cause)
            status = verdict.status
            detail = f"{'Fixed' if symptom.expected_here else 'Not present'}: {symptom.summary}"
        return Finding(self.id, status, detail, self.statement, recipe(self.case), symptom.bug)
