"""The examples in docs/export.md."""

import re
import shlex
from pathlib import Path

from nnx_verify.cli import main

PAGE = (Path(__file__).parents[2] / "docs" / "export.md").read_text("utf-8")


def block(holding):
    return next(text for text in re.findall(r"(?s)```\w+\n(.*?)```", PAGE) if holding in text)


def test_the_exported_example_is_what_the_command_writes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(block("@average-broadcast-mask"))[1:]) == 0
    (written,) = tmp_path.glob("*.py")
    assert written.name in PAGE
    assert block("def test_") in written.read_text()


def test_imported_laws_run_in_a_users_suite(pytester):
    pytester.makepyfile(test_flax=block("# tests/test_flax.py"))
    result = pytester.runpytest_subprocess("-v", "--nnx-profile=quick")
    assert result.ret == 0
    for name in ("welford_equals_numpy", "equals_optax", "train_state"):
        result.stdout.fnmatch_lines([f"*::test_{name} PASSED*"])


def test_laws_are_chosen_by_id(pytester):
    result = pytester.runpytest_subprocess(*shlex.split(block("--nnx-law"))[1:])
    outcomes = result.parseoutcomes()
    assert result.ret == 0
    assert outcomes["passed"] + outcomes.get("skipped", 0) == 4 < outcomes["deselected"]
