"""Run your own command under OLD and NEW, and name the lines to edit.

The command follows --, and runs several times, each in a new copy of this folder. What it writes
outside this folder is really written."""

import argparse

from nnx_verify.cli.options import add_diff_options, add_report_options, add_requirements


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s OLD NEW [options] -- COMMAND ..."
    for side in ("old", "new"):
        parser.add_argument(side, metavar=side.upper(), help="a target")
    add_requirements(parser)
    for side in ("old", "new"):
        add_requirements(parser, f"--{side}-with", f"{side}_requirements", side.upper())
    add_report_options(parser)
    add_diff_options(parser, harmless=["deprecated"])


def execute(arguments: argparse.Namespace) -> int:
    import tempfile
    from pathlib import Path

    from nnx_verify.cli.checking import on_one_python, requirements, say, single, working
    from nnx_verify.cli.output import check_destinations, deliver
    from nnx_verify.releases.environments import interpreter
    from nnx_verify.releases.errors import UsageError
    from nnx_verify.releases.invocation import Request
    from nnx_verify.releases.snapshot import suite_snapshot
    from nnx_verify.releases.targets import parse_target
    from nnx_verify.report.changelog import flax_changes_between
    from nnx_verify.report.gate import Gate
    from nnx_verify.upgrade.project import read_project
    from nnx_verify.upgrade.runs import Side, inspect_environment
    from nnx_verify.upgrade.verdict import verdict
    from nnx_verify.upgrade.workspace import Workspace

    if not (command := arguments.after_dashes):
        raise UsageError("Give your command after --, as in: upgrade OLD NEW -- python train.py")
    targets = [parse_target(text) for text in (arguments.old, arguments.new)]
    check_destinations(arguments)
    folder = Path.cwd().resolve()
    project, suite = read_project(folder), suite_snapshot()
    with tempfile.TemporaryDirectory(prefix="nnx-verify-") as scratch:
        workspace = Workspace(folder, Path(scratch).resolve() / "project")
        targets = [*map(single, targets)]
        shared, sides = on_one_python(Request(), targets).python, []
        for target, own in zip(
            targets, [arguments.old_requirements, arguments.new_requirements], strict=True
        ):
            python = interpreter(
                target,
                requirements([*arguments.requirements, *own]),
                shared,
                say,
                project.dependencies,
            )
            found = inspect_environment(target, python)
            sides.append(
                Side(target, python, *found, command, workspace, project.is_package, suite, working)
            )
        old, new = sides
        changes = flax_changes_between(old.environment.flax, new.environment.flax)
        diff = verdict(old, new, [] if arguments.no_list else changes)
    return deliver(Gate(arguments.fail_on, arguments.accept).applied_to(diff), arguments)
