"""The exit status that a report earns."""

from nnx_verify.report.model import Diff, Report

OK, FOUND, USAGE, UNAVAILABLE, INTERRUPTED = 0, 1, 2, 3, 130


def exit_status(report: Report) -> int:
    if isinstance(report, Diff):
        sides = [report.old, report.new]
        found, checked = bool(report.failing), bool(report.compared)
    else:
        sides = [run.environment for run in report]
        found = any(each.status == "failed" for run in report for each in run.findings)
        checked = any(run.checked for run in report)
    problems = {side.problem.kind for side in sides if side.problem}
    if "interrupted" in problems:
        return INTERRUPTED
    if "unavailable" in problems or (problems and not found):
        return UNAVAILABLE
    if found:
        return FOUND
    if isinstance(report, Diff) and report.unjudged:
        return UNAVAILABLE
    return OK if checked else USAGE
