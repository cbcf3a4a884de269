"""Options that several commands share."""

import argparse
from pathlib import Path

FORMATS = {
    "json": "write the report as JSON, to keep or to compare with later",
    "html": "write the report as one self-contained page",
    "markdown": "write the report for a pull request or job summary",
}


def add_report_options(parser: argparse.ArgumentParser) -> None:
    for name, purpose in FORMATS.items():
        parser.add_argument(f"--{name}", metavar="FILE", type=_path, help=purpose)


def add_suite_options(parser: argparse.ArgumentParser) -> None:
    parser.description = f"{parser.description}\n\nArguments after -- go to pytest."
    parser.add_argument(
        "--subjects",
        metavar="FILE.py",
        type=_existing_file,
        help="check the Subjects in this file in place of the built-in suite",
    )
    parser.add_argument(
        "--with",
        dest="requirements",
        metavar="REQUIREMENT",
        action="append",
        default=[],
        help="also install this into each target; may be repeated",
    )


def _path(text: str) -> Path:
    if text.strip() in ("", "-"):
        raise argparse.ArgumentTypeError(f"give the name of a file, not {text!r}")
    return Path(text).expanduser()


def _existing_file(text: str) -> Path:
    if not _path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text}")
    return _path(text).resolve()
