"""Print the id and statement of each law and observation."""

import argparse
import re


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pattern",
        nargs="?",
        default="",
        metavar="PATTERN",
        help="only ids that contain this text; with a *, ids that match it whole",
    )
    parser.add_argument(
        "--target", default="installed", help="where to load the suite (default: installed)"
    )


def execute(arguments: argparse.Namespace) -> int:
    from rich.console import Console
    from rich.text import Text

    from nnx_verify.cli.checking import prepare, single
    from nnx_verify.releases.errors import TargetError, UsageError
    from nnx_verify.releases.invocation import Request
    from nnx_verify.releases.suite import run_suite
    from nnx_verify.releases.targets import parse_target
    from nnx_verify.report.terminal import plain

    target = single(parse_target(arguments.target))
    request = Request(["--collect-only", "-n0", *arguments.after_dashes])
    run, record = run_suite(target, prepare(target, request), request)
    if run.environment.problem:
        raise TargetError(run.environment.problem.message)
    if run.findings:
        raise TargetError("\n".join(finding.detail for finding in run.findings))
    pattern = arguments.pattern if "*" in arguments.pattern else f"*{arguments.pattern}*"
    wanted = re.compile(".*".join(map(re.escape, pattern.split("*"))), re.IGNORECASE)
    lines = [
        Text.assemble(plain(id, "bold"), plain(f"  {statement}"))
        for id, statement in sorted(record.plan.values())
        if wanted.fullmatch(id)
    ]
    if not lines:
        raise UsageError(f"No id matches {arguments.pattern!r}.")
    Console().print(Text("\n").join(lines), soft_wrap=True)
    return 0
