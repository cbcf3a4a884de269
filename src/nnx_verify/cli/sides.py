"""The two sides of a diff: each a saved run, or a target still to run."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from nnx_verify.cli.checking import check, on_one_python, prepare, single, unavailable
from nnx_verify.releases.errors import TargetError, UsageError
from nnx_verify.releases.invocation import Request
from nnx_verify.releases.targets import Target, parse_target
from nnx_verify.report.model import Environment, ReportError, Run
from nnx_verify.report.storage import load

Side = Run | Target


def report_path(text: str) -> Path | None:
    if "://" in text:
        return None
    path = Path(text).expanduser()
    is_file = path.exists() and not path.is_dir() and path.suffix != ".whl"
    named_like_a_target = text in ("installed", "latest") or text.replace(".", "").isdigit()
    return path if path.suffix.lower() == ".json" or (is_file and not named_like_a_target) else None


def read_side(text: str) -> Side:
    if not (path := report_path(text)):
        return parse_target(text)
    run, *others = load(path)
    if others:
        raise ReportError(f"{path} holds {len(others) + 1} targets, and a diff needs one a side.")
    if (shard := run.environment.shard) and shard[1] > 1:
        raise ReportError(f"{path} is only shard {shard[0]}/{shard[1]}. Merge the shards first.")
    if not run.findings and not run.environment.problem:
        raise ReportError(f"{path} has no findings, so there is nothing to compare.")
    return run


def run_sides(old: Side, new: Side, request: Request) -> tuple[Run, Run]:
    # Both are installed before either runs, so that a wrong NEW does not cost a whole run.
    old, new = _attempt(old, single), _attempt(new, single)
    request = on_one_python(request, [old, new])

    def installed(target: Target) -> Target:
        prepare(target, request)
        return target

    old, new = _attempt(old, installed), _attempt(new, installed)
    with tempfile.TemporaryDirectory(prefix="nnx-verify-") as state:
        saving = loading = request
        if request.subjects and isinstance(old, Target) and isinstance(new, Target):
            if request.has_gateways and any("ssh=" in each for each in request.pytest_args):
                raise UsageError(
                    "Workers on other machines cannot hand a subject's state from OLD to NEW. "
                    "Leave out --tx, or save each side with `run --json` and diff the reports."
                )
            saving = request.plus(f"--nnx-save-state={state}")
            loading = request.plus(f"--nnx-load-state={state}")
        old = _run(old, saving, other=new)
        return old, _run(new, loading, other=old)


def _attempt(side: Side, step: Callable[[Target], Target]) -> Side:
    if isinstance(side, Target):
        try:
            return step(side)
        except TargetError as error:
            return unavailable(side, error)
    return side


def _run(side: Side, request: Request, other: Side) -> Run:
    if isinstance(side, Run):
        return side
    if isinstance(other, Run):
        if other.environment.problem:
            return Run(Environment(None, None, None, str(side)), [])
        request = request.drawn_as(other.environment)
    return check(side, request)
