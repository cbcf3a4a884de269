"""Join saved reports: a target's shards become one run, and targets stand side by side."""

import argparse
from pathlib import Path

from nnx_verify.cli.options import add_report_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reports", nargs="+", metavar="REPORT", type=Path, help="from `run --json`")
    add_report_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    from nnx_verify.cli.output import check_destinations, deliver
    from nnx_verify.report.merge import merge
    from nnx_verify.report.storage import load

    runs = merge([run for path in arguments.reports for run in load(path)])
    check_destinations(arguments, inputs=arguments.reports)
    return deliver(runs, arguments)
