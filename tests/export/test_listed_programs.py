"""Each known bug's export, and each listed remedy, does on each release what its entry says.

Set NNX_VERIFY_EVERY_RELEASE=1 to try all releases in place of a few.
"""

import ast
import os
import subprocess
import sys

import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from nnx_verify.engine.known_failures import bugs
from nnx_verify.export.documents import as_test
from nnx_verify.export.order import Program
from nnx_verify.export.programs import of_bug, of_change
from nnx_verify.flax_api import FLAX
from nnx_verify.releases.environments import interpreter
from nnx_verify.releases.targets import Target
from nnx_verify.report.changelog import flax_changes

LAST = {"0.10": 7, "0.11": 2, "0.12": 13}
EVERY = [f"{minor}.{micro}" for minor, last in LAST.items() for micro in range(last + 1)]
SOME = ["0.10.7", "0.11.0", "0.11.2", "0.12.0", "0.12.1", "0.12.6"]
RELEASES = EVERY if os.environ.get("NNX_VERIFY_EVERY_RELEASE") else SOME
WITH_CODE = [change for change in flax_changes().values() if change.check]


@pytest.mark.parametrize("program", [*map(of_bug, bugs()), *(of_change(x.id) for x in WITH_CODE)])
def test_an_export_is_short_and_ends_in_its_one_assertion(program):
    text = as_test(program, "some.id", "")
    tree = ast.parse(text)
    assert len(text.splitlines()) <= 40 and "nnx_verify" not in text
    assert [x for x in ast.walk(tree) if isinstance(x, ast.Assert)] == [tree.body[-1].body[-1]]


def expectations(release, python):
    for name, bug in bugs().items():
        runs = release in SpecifierSet(bug.get("runs_on", ""))
        fails = release in SpecifierSet(bug["releases"])
        fails &= python in SpecifierSet(bug.get("python", ""))
        yield name, of_bug(name), "skipped" if not runs else "fails" if fails else "passed"
    for change in WITH_CODE:
        before = of_change(change.id)
        if change.release == release:
            yield f"{change.id}-before", before, "fails"
            after = Program(change.program(change.after), "", warns=before.warns)
            yield f"{change.id}-after", after, "passed"
        elif EVERY[EVERY.index(change.release) - 1] == release:
            yield f"{change.id}-before", before, "passed"


@pytest.mark.parametrize(
    "release", ["installed", *(pytest.param(x, marks=pytest.mark.index) for x in RELEASES)]
)
def test_each_program_fails_just_where_it_should(release, tmp_path, run_alone):
    python = sys.executable if release == "installed" else interpreter(Target(Version(release)))
    version = subprocess.check_output([python, "-V"], text=True).split()[1]
    release, expected = str(FLAX) if release == "installed" else release, {}
    for name, program, verdict in expectations(release, version):
        expected[file := f"test_{name.replace('-', '_')}"] = verdict
        (tmp_path / f"{file}.py").write_text(as_test(program, name, ""))
    got = run_alone(".", python=python)
    assert not {"NameError", "SyntaxError", "error"} & set(got.values())
    assert {
        name: x if x in ("passed", "skipped") else "fails" for name, x in got.items()
    } == expected
