"""Asks a target for a finding's program, and looks for a Flax to contrast it with."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from nnx_verify.cli.checking import prepare, say
from nnx_verify.export import ExportError
from nnx_verify.export.documents import preamble
from nnx_verify.export.order import Order, Program
from nnx_verify.releases import index
from nnx_verify.releases.bisection import first_change
from nnx_verify.releases.errors import TargetError
from nnx_verify.releases.invocation import Request, variables_for
from nnx_verify.releases.processes import output_of
from nnx_verify.releases.suite import run_suite
from nnx_verify.releases.targets import OLDEST, Target
from nnx_verify.report.model import Environment

INSTALLED = Target("installed")


@dataclass(frozen=True)
class Export:
    program: Program
    target: Target
    environment: Environment
    sound: Target | None = None  # where the program was seen to pass


def release(version: str | None) -> list[Target]:
    with suppress(InvalidVersion):
        return [Target(Version(Version(version or "").base_version))]
    return []


def export(order: Order, targets: list[Target], sound: list[Target], request: Request) -> Export:
    """From the first target that has the finding, or else the first that has the check."""
    found: list[Export] = []
    for target in dict.fromkeys(targets):
        try:
            found.append(asked(order, target, request))
        except (ExportError, TargetError):
            if target == targets[-1] and not found:
                raise
        if found and (found[-1].program.error or not found[-1].program.is_replay):
            break
    best = next((each for each in found if each.program.error), found[0])
    for other in others(best, sound, request) if best.program.could_be_plain else ():
        with suppress(TargetError):
            python = str(prepare(other, Request()))
            case = best.program.case or order.case
            attempt = asked(replace(order, case=case, reference=python), best.target, request)
            if not attempt.program.is_replay:
                return replace(attempt, sound=other)
    return best


def others(failing: Export, sound: list[Target], request: Request) -> Iterator[Target]:
    """Those that are likely to differ from the failing Flax in little but the finding."""
    version, source = failing.environment.flax, failing.target.source
    is_altered = request.pytest_args or failing.target.flags
    own = release(version) * (not isinstance(source, Version) or bool(is_altered))
    yield from dict.fromkeys([*sound, *[INSTALLED] * (source == "installed"), *own])
    if not sound:
        for wanted in (f"flax>={OLDEST},<{version}", f"flax>{version}"):
            with suppress(TargetError):
                yield Target(index.newest(wanted).version)


def asked(order: Order, target: Target, request: Request) -> Export:
    with tempfile.TemporaryDirectory(prefix="nnx-verify-") as folder:
        Path(folder, "order.json").write_text(json.dumps(asdict(order)), "utf-8")
        options = ["-p", "nnx_verify.export.plugin", f"--nnx-export={folder}", "--collect-only"]
        asking = request.plus(*options, "-n0", f"--nnx-law={order.id}")
        run, record = run_suite(target, prepare(target, asking), asking)
        if (reply := Path(folder, "answer.json")).exists():
            if "refusal" in (answer := json.loads(reply.read_text("utf-8"))):
                raise ExportError(answer["refusal"])
            return Export(Program(**answer), target, run.environment)
    if run.environment.problem:
        raise TargetError(run.environment.problem.message)
    if record.collection_errors:
        raise TargetError("\n".join(finding.detail for finding in run.findings))
    ids = [*record.not_run, *(id for id, _ in record.plan.values())]
    near = [id for id in ids if order.id in id][:5] or get_close_matches(order.id, ids)
    raise ExportError("\n  ".join([f"No check has this id.{' Similar:' * bool(near)}", *near]))


def first_bad_release(found: Export) -> str:
    program, bad = found.program, found.target.source
    if program.releases:
        starts = [x.version for x in SpecifierSet(program.releases) if x.operator in (">=", "==")]
        first = Version(starts[0].replace("*", "0")) if starts else OLDEST
        return f"{first} or earlier" if first == OLDEST else str(first)
    good, here = found.sound and found.sound.source, Version(found.environment.flax or "0")
    if good is None or not isinstance(good, Version) or good >= here:
        is_unreleased = found.sound and not isinstance(bad, Version)
        return f"none; it is not in {good}" if is_unreleased else "not known"

    def fails(version: Version) -> bool | None:
        say(f"{version}: trying the reproduction")
        try:
            python = prepare(target := Target(version), Request())
        except TargetError:
            return None
        code = f"{preamble(program.code)}\n{program.code}"
        with suppress(TargetError):
            output_of([python, "-c", code], failure="", variables=variables_for(target, python))
            return False
        return True

    _, *candidates = first_change([good, *index.offered(f">{good},<{here}"), here], fails)
    return " or ".join(map(str, candidates))
