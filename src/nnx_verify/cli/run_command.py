"""Run the suite on each target. Several targets give a matrix."""

import argparse
import re

from nnx_verify.cli.options import add_report_options, add_rerun_option, add_suite_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="default: installed")
    parser.add_argument(
        "--shard", metavar="K/N", type=_shard, help="run part K of N; `merge` joins the reports"
    )
    add_report_options(parser)
    add_suite_options(parser)
    add_rerun_option(parser)


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text} is not K/N with K from 1 to N, such as 1/4")
    return int(match[1]), int(match[2])


def execute(arguments: argparse.Namespace) -> int:
    from dataclasses import replace

    from nnx_verify.cli.checking import check, request_from, unavailable
    from nnx_verify.cli.output import check_destinations, deliver
    from nnx_verify.releases.errors import TargetError, UsageError
    from nnx_verify.releases.index import expand
    from nnx_verify.releases.targets import Target, parse_target
    from nnx_verify.report.model import Problem, Run

    named = [parse_target(text) for text in arguments.targets or ["installed"]]
    check_destinations(arguments)
    request = request_from(arguments)
    if shard := arguments.shard:
        # With no recorded durations this deals the checks out in turn, which evens the parts.
        dealing = "--splitting-algorithm=least_duration"
        request = request.plus(f"--group={shard[0]}", f"--splits={shard[1]}", dealing)

    runs: dict[Target, Run | None] = {}
    for target in named:
        try:
            runs |= dict.fromkeys(expand(target))
        except TargetError as error:
            runs[target] = unavailable(target, error)
    if len(runs) == 1:  # only a matrix reuses
        request = replace(request, rerun=True)
    try:
        for target in runs:
            try:
                runs[target] = runs[target] or check(target, request)
            except UsageError as error:
                # A flag that one release lacks must not cost the results of the others.
                if len(runs) == 1 or not (target.flags or any(runs.values())):
                    raise
                runs[target] = unavailable(target, TargetError(str(error)))
    except KeyboardInterrupt:
        if not any(runs.values()):
            raise  # nothing to keep, so earlier report files stay as they are
    interrupted = Problem("interrupted", "The run was interrupted before this target finished.")
    report = [run or Run.stopped(str(target), interrupted) for target, run in runs.items()]
    if shard:  # also on a target that never started, so that `merge` can place it
        report = [replace(run, environment=replace(run.environment, shard=shard)) for run in report]
    return deliver(report, arguments)
