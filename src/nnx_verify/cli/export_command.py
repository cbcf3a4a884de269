"""Write a finding as a short pytest file of plain Flax, or as a bug report.

With no SOURCE, the finding comes from the last report if that has it, or else from `installed`.
"""

import argparse
from contextlib import suppress
from pathlib import Path

from nnx_verify.cli.checking import request_from, say, single
from nnx_verify.cli.exporting import INSTALLED, Export, export, first_bad_release, release
from nnx_verify.cli.options import add_suite_options
from nnx_verify.cli.sides import report_path
from nnx_verify.export import ExportError
from nnx_verify.export.destination import destination, write
from nnx_verify.export.documents import as_bug_report, as_test
from nnx_verify.export.evidence import Evidence, evidence_in, flags_note, last_report
from nnx_verify.export.order import Order
from nnx_verify.releases.errors import UsageError
from nnx_verify.releases.invocation import Request
from nnx_verify.releases.targets import Target, parse_target
from nnx_verify.report.model import Environment, ReportError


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
    parser.add_argument(
        "--bug-report",
        action="store_true",
        help="write a report for Flax's tracker in Markdown, as -o FILE.md does too",
    )
    parser.add_argument("--force", action="store_true", help="overwrite the file if it exists")
    add_suite_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    id, request = arguments.id.strip(), request_from(arguments)
    is_report = arguments.bug_report or arguments.output.suffix.lower() == ".md"
    try:
        pattern = "{}.md" if is_report else "test_{}.py"
        path = destination(arguments.output, id, arguments.force, pattern)
        found, origin = find(id, arguments.source, request)
        program, versions = (
            found.program,
            ", ".join([found.environment.versions, *found.target.flags]),
        )
        if is_report:
            text = as_bug_report(program, versions, first_bad_release(found))
        else:
            text = as_test(program, id, origin or f"Made on {versions}.")
        write(path, text, arguments.force)
    except ExportError as error:
        raise UsageError(f"Cannot export {id}. {error}") from error
    if path:
        print(path)
    verdict = "is skipped" if program.is_skipped else "fails" if program.error else "passes"
    say(f"The test {verdict} on {versions}{f', and passes on {found.sound}' * bool(found.sound)}.")
    if program.is_replay:
        say("It needs nnx-verify: this finding could not be written as a few plain calls.")
    return 0


def find(id: str, source: str | None, request: Request) -> tuple[Export, str]:
    """The program, and a sentence on where its finding was seen."""
    if id.startswith("subjects.") and not request.subjects:
        raise ExportError("Give the file that defines its subject, with --subjects.")
    if source is not None:
        if path := report_path(source):
            return from_evidence(evidence_in(path, id), request, is_trusted=False)
        target = single(parse_target(source))
        return export(Order(id), [target], [], request), flags_note(target.flags)
    evidence = None
    if not request.pytest_args:  # those ask for a search of their own
        with suppress(ExportError, ReportError):
            evidence = evidence_in(last_report(), id)
    if evidence and evidence.is_news:
        say(f"From the last report. {evidence.order.origin}")
        return from_evidence(evidence, request, is_trusted=True)
    return export(Order(id), [INSTALLED], [], request), ""


def from_evidence(evidence: Evidence, request: Request, *, is_trusted: bool) -> tuple[Export, str]:
    """Of the targets in a report that someone else may have written, only the versions count."""

    def targets(side: Environment | None) -> list[Target]:
        with suppress(UsageError):
            if side and is_trusted:
                return [parse_target(side.target)]
        return release(side.flax) if side else []

    request = request.drawn_as(evidence.environment)
    failing = targets(evidence.environment)
    is_written = evidence.order.change or "@" in evidence.order.id  # any Flax can hand it over
    failing = [INSTALLED, *failing] if is_written else [*failing, INSTALLED]
    found = export(evidence.order, failing, targets(evidence.sound), request)
    return found, evidence.order.origin
