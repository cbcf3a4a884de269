"""Prints a report, and writes it in the formats that were asked for."""

__lazy_modules__ = ["nnx_verify.report.html"]  # Jinja is slow to import

import argparse
import os
from collections.abc import Iterable
from pathlib import Path

from rich.console import Console

from nnx_verify.cli.checking import say
from nnx_verify.cli.exit_status import exit_status
from nnx_verify.cli.options import FORMATS
from nnx_verify.export.evidence import remember
from nnx_verify.report.annotations import annotations
from nnx_verify.report.html import to_html
from nnx_verify.report.markdown import to_markdown
from nnx_verify.report.model import Diff, Report, ReportError
from nnx_verify.report.storage import to_json, write_atomically
from nnx_verify.report.terminal import print_report


def check_destinations(arguments: argparse.Namespace, inputs: Iterable[Path] = ()) -> None:
    """Refuses a file that cannot be written now, not after the run."""
    taken = {path.resolve() for path in [*inputs, getattr(arguments, "subjects", None)] if path}
    for name, path in _destinations(arguments).items():
        if path.resolve() in taken:
            raise ReportError(f"--{name} {path} would overwrite another file of this command.")
        taken.add(path.resolve())
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ReportError(f"Cannot write {path}: {error.strerror}.") from error
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ReportError(f"Cannot write {path}: it is a folder, or is read-only.")


def deliver(report: Report, arguments: argparse.Namespace) -> int:
    every_check = getattr(arguments, "all", False)
    is_upgrade = isinstance(report, Diff) and report.command
    # Files first: a closed pipe ends the printing, and must not cost the report.
    try:
        if (has_verdicts := _has_verdicts(report)) and not is_upgrade:
            remember(report)
        for name, path in _destinations(arguments).items():
            if has_verdicts or not (path.is_file() and path.stat().st_size):
                write_atomically(path, _render(report, name, every_check))
            else:
                say(f"Nothing was checked, so {path} stays as it was.")
    finally:
        print_report(report, Console(), every_check=every_check)
    if isinstance(report, Diff) and is_upgrade and os.environ.get("GITHUB_ACTIONS") == "true":
        folder = Path(os.path.relpath(".", os.environ.get("GITHUB_WORKSPACE", ".")))
        for line in annotations(report, folder):
            print(line)
    return exit_status(report)


def _has_verdicts(report: Report) -> bool:
    if isinstance(report, Diff):
        return bool(report.compared)
    return any(run.checked - set(run.environment.no_verdict) for run in report)


def _destinations(arguments: argparse.Namespace) -> dict[str, Path]:
    return {name: path for name in FORMATS if (path := getattr(arguments, name, None))}


def _render(report: Report, name: str, every_check: bool) -> str:
    if name == "html":
        return to_html(report)
    return to_json(report) if name == "json" else to_markdown(report, every_check=every_check)
