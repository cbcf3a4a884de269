"""A report for the terminal."""

import re
from textwrap import indent

from rich.console import Console
from rich.text import Text

from nnx_verify.report.model import Diff, Report
from nnx_verify.report.outline import outline
from nnx_verify.report.text import encodable

MOST_IN_FULL = 40
STYLES = {
    "fixed": "green",
    "added": "cyan",
    "changed": "yellow",
    "skipped": "yellow",
    "deprecated": "cyan",
}


def plain(text: str, style: str = "") -> Text:
    """Text that the terminal shows and does not obey."""
    return Text(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", encodable(text)), style)


def print_report(report: Report, console: Console, *, every_check: bool = False) -> None:
    summary, section = outline(report, every_check=every_check), ""
    lines = [plain(f"{summary.caveat}\n", "bold")] if summary.caveat else []
    in_full = len(summary.entries) if isinstance(report, Diff) else MOST_IN_FULL

    def leave_a_gap() -> None:
        if lines and not lines[-1].plain.endswith("\n"):
            lines.append(plain(""))

    for position, entry in enumerate(summary.entries):
        if entry.section != section:
            leave_a_gap()
            lines.append(plain(section := entry.section, "bold underline"))
        style = f"bold {STYLES.get(entry.status, 'red')}"
        if entry.title:
            lines.append(plain("* ", style) + plain(entry.title))
        else:
            lines.append(plain(entry.status, style) + plain(f" {entry.id}", "bold"))
        if entry.text and position < in_full:
            lines.append(plain(indent(entry.text, "    ") + "\n" * (not entry.title)))
    leave_a_gap()
    if len(summary.entries) > in_full:
        lines.append(plain("The JSON and HTML reports have every detail.\n"))
    for environment, remark in summary.sides:
        versions = f" ({environment.versions})" if environment.versions else ""
        lines.append(plain(f"{environment.name}{versions}: {remark or 'no findings'}"))
    lines += map(plain, summary.notes)
    lines.append(plain(summary.verdict, "bold"))
    console.print(Text("\n").join(lines), soft_wrap=True)
