"""A report for the terminal."""

import re
from textwrap import indent

from rich.console import Console
from rich.text import Text

from nnx_verify.report.model import Report
from nnx_verify.report.outline import outline
from nnx_verify.report.text import encodable

MOST_IN_FULL = 40
STYLES = {"fixed": "green", "added": "cyan", "changed": "yellow", "skipped": "yellow"}


def plain(text: str, style: str = "") -> Text:
    """Text that the terminal shows and does not obey."""
    return Text(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", encodable(text)), style)


def print_report(report: Report, console: Console) -> None:
    summary = outline(report)
    lines = [plain(f"{summary.caveat}\n", "bold")] if summary.caveat else []
    for position, entry in enumerate(summary.entries):
        style = f"bold {STYLES.get(entry.status, 'red')}"
        lines.append(plain(entry.status, style) + plain(f" {entry.id}", "bold"))
        if position < MOST_IN_FULL:
            lines.append(plain(indent(entry.text, "    ") + "\n"))
    if len(summary.entries) > MOST_IN_FULL:
        lines.append(plain("The JSON and HTML reports have every detail.\n"))
    for environment, remark in summary.sides:
        versions = f" ({environment.versions})" if environment.versions else ""
        lines.append(plain(f"{environment.name}{versions}: {remark or 'no findings'}"))
    lines += map(plain, summary.notes)
    lines.append(plain(summary.verdict, "bold"))
    console.print(Text("\n").join(lines), soft_wrap=True)
