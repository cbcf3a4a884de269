"""Options that several commands share."""

import argparse
from collections.abc import Collection
from pathlib import Path
from typing import get_args

from nnx_verify.report.model import DiffStatus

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
    add_requirements(parser)


def add_rerun_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rerun", action="store_true", help="run each release again, and reuse no stored run"
    )


def add_requirements(
    parser: argparse.ArgumentParser,
    option: str = "--with",
    dest: str = "requirements",
    where: str = "each target",
) -> None:
    parser.add_argument(
        option,
        dest=dest,
        metavar="REQUIREMENT",
        action="append",
        default=[],
        help=f"also install this into {where}; may be repeated",
    )


def add_diff_options(parser: argparse.ArgumentParser, harmless: Collection[str] = ()) -> None:
    usual = [status for status in get_args(DiffStatus) if status not in harmless]
    parser.add_argument(
        "--fail-on",
        metavar="STATUS,...",
        type=_statuses,
        default=usual,
        help=f"the statuses that give exit status 1; default: {','.join(usual)}",
    )
    parser.add_argument(
        "--accept",
        metavar="FILE",
        type=_accepted,
        default=[],
        help="a file of ids, one a line, whose changes do not give exit status 1",
    )
    parser.add_argument("--all", action="store_true", help="show each check behind the causes")
    parser.add_argument("--no-list", action="store_true", help="do without the list of changes")


def _statuses(text: str) -> list[str]:
    statuses, known = text.lower().replace(",", " ").split(), get_args(DiffStatus)
    if not statuses or not set(statuses) <= set(known):
        raise argparse.ArgumentTypeError(f"{text!r} is not some of {','.join(known)}")
    return statuses


def _accepted(name: str) -> list[str]:
    try:
        lines = _existing_file(name).read_text("utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"cannot read {name} as UTF-8 text: {error}") from error
    return [entry for line in lines if (entry := line.partition("#")[0].strip())]


def _path(text: str) -> Path:
    if text.strip() in ("", "-"):
        raise argparse.ArgumentTypeError(f"give the name of a file, not {text!r}")
    return Path(text).expanduser()


def _existing_file(text: str) -> Path:
    if not _path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text}")
    return _path(text).resolve()
