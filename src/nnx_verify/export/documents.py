"""A program as a pytest file, or as a bug report for Flax's tracker."""

import re
import textwrap

from nnx_verify.export.order import Program
from nnx_verify.report.markdown import fenced, prose
from nnx_verify.transcripts.lines import imports_of

WIDTH = 100
MOST_STATEMENTS = 26  # lines of a transcript; the heading and the imports bring it to 40
DEVICES = 'os.environ.setdefault("XLA_FLAGS", "--xla_force_host_platform_device_count=4")'


def preamble(code: str) -> str:
    uses_devices = re.search(r"make_mesh|pmap|devices\(\)(?!\[(0|:1)\])", code)
    settings = f"\n\n{DEVICES}" if uses_devices else ""
    return imports_of(code + settings) + settings


def as_test(program: Program, id: str, origin: str) -> str:
    marks = ['@pytest.mark.filterwarnings("error")'] * program.warns
    if "flax.config.update" in program.code:
        marks.append("@mock.patch.dict(flax.config._values)  # other tests keep their flags")
    if program.runs_on:
        lacks = f'flax.__version__ not in SpecifierSet("{program.runs_on}")'
        marks.append(f'@pytest.mark.skipif({lacks}, reason="lacks the API")')
    name = re.sub(r"\W+", "_", id.rpartition("@")[2].partition("[")[0].rpartition(".")[2])
    test = "\n".join([*marks, f"def test_{name}():", textwrap.indent(program.code, "    ")])
    where = f"It fails on Flax {program.releases}." if program.releases else origin
    heading = docstring(f"{program.summary} {where} {program.link}")
    return "\n\n".join(filter(None, [heading, preamble(test)])) + f"\n\n\n{test}\n"


def docstring(text: str) -> str:
    """Whatever the text holds stays text."""
    words = "".join(filter(str.isprintable, " ".join(text.split())))
    words = words.replace("\\", "/").replace('"', "'")
    return (
        f'"""{textwrap.fill(words, WIDTH - 6, break_long_words=False, break_on_hyphens=False)}"""'
    )


def as_bug_report(program: Program, versions: str, first_bad: str) -> str:
    expected = "No warning" if program.warns else "No error"
    last = program.code.rpartition("\n")[2].strip()
    blocks = [
        f"# {prose(program.summary)}",
        f"**Versions:** {prose(versions)}",
        f"**First bad release:** {prose(first_bad)}",
        "## Reproduction",
        fenced(f"{preamble(program.code)}\n\n{program.code}".strip(), "python"),
        "## Expected",
        f"{expected}, and that the last line holds:",
        fenced(last, "python"),
        "## Got",
        fenced(program.error or "That, on these versions."),
        *[f"See also {prose(program.link)}"] * bool(program.link),
    ]
    return "\n\n".join(blocks) + "\n"
