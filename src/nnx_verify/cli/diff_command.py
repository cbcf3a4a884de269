"""Say which laws broke or were fixed, and which observations changed, from OLD to NEW."""

import argparse

from nnx_verify.cli.options import (
    add_diff_options,
    add_report_options,
    add_rerun_option,
    add_suite_options,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for side in ("old", "new"):
        parser.add_argument(side, metavar=side.upper(), help="a target, or a saved JSON report")
    add_report_options(parser)
    add_diff_options(parser)
    add_suite_options(parser)
    add_rerun_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    from nnx_verify.cli.checking import request_from
    from nnx_verify.cli.output import check_destinations, deliver
    from nnx_verify.cli.sides import read_side, report_path, run_sides
    from nnx_verify.report.compare import compare
    from nnx_verify.report.gate import Gate

    texts = [arguments.old, arguments.new]
    old, new = map(read_side, texts)
    check_destinations(arguments, inputs=filter(None, map(report_path, texts)))
    runs = run_sides(old, new, request_from(arguments))
    gate = Gate(arguments.fail_on, arguments.accept)
    return deliver(compare(*runs, use_list=not arguments.no_list, gate=gate), arguments)
