"""Write a finding as a short pytest file that needs only Flax, JAX, NumPy and pytest.

With no SOURCE, the finding comes from the last report if that has it, or else from `installed`.
"""

import argparse
import json
import tempfile
from contextlib import suppress
from dataclasses import asdict
from difflib import get_close_matches
from pathlib import Path

from packaging.version import InvalidVersion, Version

from nnx_verify.cli.checking import prepare, request_from, say, single
from nnx_verify.cli.options import add_suite_options
from nnx_verify.cli.sides import report_path
from nnx_verify.export import ExportError
from nnx_verify.export.destination import destination, write
from nnx_verify.export.evidence import Evidence, evidence_in, flags_note, last_report
from nnx_verify.export.order import Answer, Order
from nnx_verify.releases.errors import TargetError, UsageError
from nnx_verify.releases.invocation import Request
from nnx_verify.releases.suite import run_suite
from nnx_verify.releases.targets import Target, parse_target
from nnx_verify.report.model import ReportError

INSTALLED = Target("installed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="an id from `run`, `diff` or `list`")
    parser.add_argument(
        "source", nargs="?", metavar="SOURCE", help="a target, or the JSON report of a run or diff"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="PATH",
        type=lambda text: Path(text).expanduser(),
        default=Path(),
        help="a file, a folder, or - to print it (default: test_ID.py here)",
    )
    parser.add_argument("--force", action="store_true", help="overwrite the file if it exists")
    add_suite_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    id, request = arguments.id.strip(), request_from(arguments)
    try:
        path = destination(arguments.output, id, arguments.force)
        answer, versions = answer_to(*plan(id, arguments.source, request))
        write(path, answer.text, arguments.force)
    except ExportError as error:
        raise UsageError(f"Cannot export {id}. {error}") from error
    if path:
        print(path)
    say(f"The test {answer.verdict} on {versions}.")
    return 0


def plan(id: str, source: str | None, request: Request) -> tuple[Order, list[Target], Request]:
    """What to ask for, the targets to ask in turn, and how."""
    if id.startswith("subjects.") and not request.subjects:
        raise ExportError("Give the file that defines its subject, with --subjects.")
    if source is not None:
        if path := report_path(source):
            return plan_from(evidence_in(path, id), request)
        target = single(parse_target(source))
        return Order(id, origin=flags_note(target.flags)), [target], request
    if not request.pytest_args:  # those ask for a search of their own
        with suppress(ExportError, ReportError):
            if (evidence := evidence_in(last_report(), id)).is_news:
                say(f"From the last report. {evidence.order.origin}")
                return plan_from(evidence, request)
    return Order(id), [INSTALLED], request


def plan_from(evidence: Evidence, request: Request) -> tuple[Order, list[Target], Request]:
    """Any Flax that loads the check will do. Of a report's target, only its version is trusted."""
    settings, targets = evidence.environment.settings, [INSTALLED]
    with suppress(InvalidVersion):
        targets.append(Target(Version(evidence.environment.flax or "")))
    draws = [f"--{key}={settings[key]}" for key in ("nnx-profile", "nnx-seed") if key in settings]
    return evidence.order, targets, request.plus(*draws)


def answer_to(order: Order, targets: list[Target], request: Request) -> tuple[Answer, str]:
    """The test, and the versions that it was tried on."""
    target, *others = targets
    with tempfile.TemporaryDirectory(prefix="nnx-verify-") as folder:
        Path(folder, "order.json").write_text(json.dumps(asdict(order)), "utf-8")
        options = ["-p", "nnx_verify.export.plugin", f"--nnx-export={folder}", "--collect-only"]
        asking = request.plus(*options, "-n0", f"--nnx-law={order.id}")
        run, record = run_suite(target, prepare(target, asking), asking)
        if (reply := Path(folder, "answer.json")).exists():
            answer = Answer(**json.loads(reply.read_text("utf-8")))
            if answer.refusal:
                raise ExportError(answer.refusal)
            return answer, ", ".join([run.environment.versions, *target.flags])
    problem = run.environment.problem
    is_elsewhere = others and str(others[0]) != run.environment.flax
    if is_elsewhere or (others and problem and problem.kind == "unavailable"):
        return answer_to(order, others, request)
    if problem:
        raise TargetError(problem.message)
    if record.collection_errors:
        raise TargetError("\n".join(finding.detail for finding in run.findings))
    ids = [*record.not_run, *(id for id, _ in record.plan.values())]
    near = [id for id in ids if order.id in id][:5] or get_close_matches(order.id, ids)
    raise ExportError("\n  ".join([f"No check has this id.{' Similar:' * bool(near)}", *near]))
