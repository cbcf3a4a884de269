"""The `nnx-verify` command.

Each command is a module with `add_arguments(parser)` and `execute(arguments) -> int`. Only the
module of the command in use is imported, which keeps `--help` quick.
"""

__lazy_modules__ = ["nnx_verify.cli.exit_status", "nnx_verify.report.model"]

import argparse
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper
from typing import NoReturn

from nnx_verify.cli.exit_status import INTERRUPTED, UNAVAILABLE, USAGE
from nnx_verify.releases.credentials import redact
from nnx_verify.releases.errors import TargetError, UsageError
from nnx_verify.report.model import ReportError

COMMANDS = {
    "list": "print each law's id and statement",
    "run": "run the suite on one or more targets",
    "diff": "say what broke or changed between two targets or saved reports",
    "upgrade": "run your own command under two targets, and name the lines to edit",
    "bisect": "find the first release where a law or observation changed",
    "export": "write a finding as a stand-alone regression test",
    "merge": "join the reports of shards or targets into one",
    "cache": "show or clear the cached environments and runs",
}
EPILOG = """\
A target is `installed`, `latest`, a version, a range such as '>=0.12.6', a Flax checkout or
wheel, or a git URL. It may add its JAX, its Python and Flax config flags:
  0.12.12,jax=0.12.1    latest,python=3.13    installed,nnx_graph_mode=false

exit status: 0 nothing new, 1 a new failure or a difference, 2 wrong usage,
             3 a target could not be installed or imported"""


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error has it
    arguments = _parse(words := list(sys.argv[1:] if argv is None else argv))
    # A cancelled CI job cleans up as Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return arguments.execute(arguments)
    except (UsageError, ReportError, TargetError) as error:
        print(redact(f"nnx-verify: {error}", source=" ".join(words)), file=sys.stderr)
        return UNAVAILABLE if isinstance(error, TargetError) else USAGE
    except KeyboardInterrupt:
        print("nnx-verify: interrupted", file=sys.stderr)
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, previous)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(redact(message))


def _parse(words: list[str]) -> argparse.Namespace:
    layout = argparse.RawDescriptionHelpFormatter
    parser = Parser(
        prog="nnx-verify",
        description="Check a Flax release against the laws of NNX, and say what changed.",
        epilog=EPILOG,
        formatter_class=layout,
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    commands = {
        name: choices.add_parser(name, help=summary, epilog=EPILOG, formatter_class=layout)
        for name, summary in COMMANDS.items()
    }
    if words == ["--version"]:
        print("nnx-verify", import_module("importlib.metadata").version("nnx-verify"))
        parser.exit()
    if not words or words[0] not in commands:
        parser.parse_args(words)
        parser.error("the command must come first")
    command, module = commands[words[0]], import_module(f"nnx_verify.cli.{words[0]}_command")
    command.description = module.__doc__
    module.add_arguments(command)
    end = words.index("--") if "--" in words else len(words)
    arguments, unknown = command.parse_known_intermixed_args(words[1:end])
    if unknown:
        command.error(f"unrecognized arguments: {' '.join(unknown)} (pytest's options go after --)")
    arguments.after_dashes, arguments.execute = words[end + 1 :], module.execute
    return arguments
