"""Write a finding as a short pytest file that needs only Flax, JAX, NumPy and pytest.

With no SOURCE, the finding comes from the last report if that has it, or else from `installed`.
"""

import argparse
from pathlib import Path

from nnx_verify.cli.options import add_suite_options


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
    from nnx_verify.cli.checking import request_from, say
    from nnx_verify.export import ExportError
    from nnx_verify.export.destination import destination, write
    from nnx_verify.export.dispatch import answer_to, plan
    from nnx_verify.releases.errors import UsageError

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
