"""A report for a pull request or a job summary."""

import re

from nnx_verify.report.model import Report
from nnx_verify.report.outline import outline
from nnx_verify.report.sentences import count
from nnx_verify.report.text import encodable

MOST_CHARACTERS = 60_000  # GitHub refuses a comment above 65,536
MOST_IN_ENTRY = 6_000


def to_markdown(report: Report, *, every_check: bool = False) -> str:
    summary, section = outline(report, every_check=every_check), ""
    table = ["| target | Flax | JAX | Python | Optax | Orbax | |", "|---" * 7 + "|"]
    for side, remark in summary.sides:
        cells = [_code(each or "-") for each in (side.name, *side.parts.values())]
        cells.append(side.problem.kind if side.problem else remark)
        table.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    blocks = [f"## {_text(summary.title)}", f"**{summary.verdict}**", "\n".join(table)]
    blocks[1:1] = [_text(summary.caveat)] * bool(summary.caveat)
    blocks += map(_text, summary.notes)
    room = MOST_CHARACTERS - sum(map(len, blocks))
    for position, entry in enumerate(summary.entries):
        text = entry.text[:MOST_IN_ENTRY] + "\n..." * (len(entry.text) > MOST_IN_ENTRY)
        block = prose(entry.title) or f"**{entry.status}** {_code(entry.id)}"
        block += f"\n\n{fenced(text)}" * bool(text)
        if entry.section != section:
            block, section = f"### {entry.section}\n\n{block}", entry.section
        room -= len(block) + 2
        if room < 0:
            rest = count(len(summary.entries) - position, "more finding")
            blocks.append(f"The JSON and HTML reports have {rest}.")
            break
        blocks.append(block)
    return encodable("\n\n".join(blocks) + "\n")


def fenced(text: str, language: str = "text") -> str:
    fence = _fence(text, least=3)
    return f"{fence}{language}\n{text}\n{fence}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    fence = _fence(text, least=1)
    padding = " " * ("`" in text)
    return f"{fence}{padding}{' '.join(text.split())}{padding}{fence}"


def prose(text: str) -> str:
    """Text in which `code` stays code."""
    parts = re.split("`([^`]+)`", " ".join(text.split()))
    return "".join(
        _code(part) if n % 2 else re.sub(r"\S+", lambda word: _text(word[0]), part)
        for n, part in enumerate(parts)
    )


def _text(text: str) -> str:
    # Escapes do not stop GitHub from turning @name into a mention, so such a word becomes code.
    return " ".join(
        _code(word) if "@" in word else re.sub(r"[\\`*_\[\]<&~#|$!]", r"\\\g<0>", word)
        for word in text.split()
    )
