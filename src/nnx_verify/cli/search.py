"""The releases that a bisection may try, and the trial of one check on each."""

from dataclasses import replace
from itertools import pairwise

from packaging.version import Version

from nnx_verify.cli.checking import check, say, single
from nnx_verify.releases import index
from nnx_verify.releases.errors import UsageError
from nnx_verify.releases.invocation import Request
from nnx_verify.releases.targets import Target, parse_target
from nnx_verify.report.compare import compare
from nnx_verify.report.model import Diff, Run


def releases_between(good_text: str, bad_text: str) -> tuple[list[Target], set[Target]]:
    """Every release from GOOD to BAD, and those of them that are yanked."""
    good, bad = single(parse_target(good_text)), single(parse_target(bad_text))
    if not (isinstance(good.source, Version) and isinstance(bad.source, Version)):
        raise UsageError("bisect searches releases, so GOOD and BAD are versions or `latest`.")
    if good.source >= bad.source:
        raise UsageError(f"GOOD ({good.source}) must be older than BAD ({bad.source}).")
    if replace(good, source=bad.source) != bad:
        raise UsageError("GOOD and BAD must have the same options, which each release then gets.")
    ends = [good.source, bad.source]
    offered = index.offered(f">={good.source},<={bad.source}")
    listed = sorted({*ends, *(version for version in offered if not version.is_prerelease)})
    hidden = [version for pair in pairwise(listed) for version in index.yanked_between(*pair)]
    targets = {version: replace(good, source=version) for version in sorted([*listed, *hidden])}
    return list(targets.values()), {targets[version] for version in targets.keys() - offered}


class Search:
    """Runs one check on releases, each at most once."""

    def __init__(self, id: str, good: Target, request: Request, state_folder: str) -> None:
        self.good = good
        # One check needs no workers, and starts sooner without them.
        self.request = saving = request.plus(f"--nnx-law={id}", *["-n0"] * ("*" not in id))
        if request.subjects:
            saving = saving.plus(f"--nnx-save-state={state_folder}")
            self.request = self.request.plus(f"--nnx-load-state={state_folder}")
        self.id = id
        self.runs = {good: self._check(good, saving)}

    def _check(self, target: Target, request: Request) -> Run:
        run = check(target, request)
        problem = run.environment.problem
        if not problem and not run.findings:
            raise UsageError(f"No check has the id {self.id!r}. `nnx-verify list` prints them.")
        # Another module of the suite that does not load here is not the change we look for.
        own = [each for each in run.findings if not each.id.startswith("collection.")]
        return replace(run, findings=own or run.findings)

    def diff(self, old: Target, new: Target) -> Diff:
        if new not in self.runs:
            self.runs[new] = self._check(new, self.request)
        return compare(self.runs[old], self.runs[new])

    def differs(self, target: Target) -> bool | None:
        diff = self.diff(self.good, target)
        if problem := diff.old.problem or diff.new.problem:
            say(f"{target}: cannot be compared. {problem.message.splitlines()[0]}")
            return None
        say(f"{target}: {'differs from' if diff.differences else 'same as'} {self.good}")
        return bool(diff.differences)
