"""`run` and `list` on the installed Flax."""

import subprocess
import sys
from pathlib import Path

import pytest

from nnx_verify.export.evidence import last_report


def test_green_run_writes_every_format(cli):
    result = cli("run", "--html", "a/page.html", "--markdown", "a/summary.md", workers=2)
    assert result.status == 0
    assert result.findings == dict.fromkeys(["toy.holds", "toy.names", "toy.steady"], "passed")
    assert result.report["format"] == 1
    assert result.report["environments"][0]["python"].startswith("3.")
    assert "toy.steady" in Path("a/page.html").read_text()
    assert "3 passed" in Path("a/summary.md").read_text()
    assert last_report().read_text() == Path("out.json").read_text()


def test_whatever_gives_no_verdict_is_a_failure(cli):
    cli.suite("""
@pytest.fixture
def bad_setup(): raise OSError("in setup")
@pytest.fixture
def bad_teardown():
    yield
    raise OSError("in teardown")
@pytest.mark.usefixtures("bad_setup")
@check
def test_setup(): pass
@pytest.mark.usefixtures("bad_teardown")
@check
def test_teardown(): pass
@check
def test_raises(): raise KeyError("in call")
@pytest.mark.skip
@check
def test_marked(): pass
@check
def test_known(): return "known"
def test_foreign(): pass
""")
    cli.write({"toy/test_broken.py": "from flax.nnx import Gone"})
    result = cli("run", workers=1)
    failed = ["collection.test_broken", "toy.marked", "toy.raises", "toy.setup", "toy.teardown"]
    assert result.findings == dict.fromkeys(failed, "failed") | {"toy.known": "known"}
    assert "in setup" in result.details["toy.setup"]
    assert result.status == 1


def test_a_run_that_checked_nothing_is_not_green(cli):
    assert cli("run", "--", "--nnx-law", "nothing").status == 2
    cli.suite("@check\ndef test_later(): return 'skipped'")
    result = cli("run")
    assert (result.status, result.findings) == (2, {"toy.later": "skipped"})


def test_a_run_that_stops_early_is_not_green(cli):
    cli.suite("""
@check
def test_first(): pass
def test_foreign(): pytest.exit("enough", returncode=0)
@check
def test_last(): pass
""")
    result = cli("run")
    assert result.status in (1, 3)
    assert "1 check never reported: toy.last" in result.text


def test_the_users_pytest_setup_bends_no_verdict(cli, monkeypatch):
    hide = "def pytest_collection_modifyitems(items): items.clear()"
    cli.suite("@check\ndef test_fails(): return 'failed'\n@check\ndef test_holds(): pass")
    files = {"conftest.py": hide, "pytest.ini": "[pytest]\naddopts = -k holds", "flax.py": "1/0"}
    cli.write(files, into=Path.cwd())
    cli.write({"conftest.py": hide, "hider.py": hide})
    monkeypatch.setenv("PYTEST_ADDOPTS", "-k holds")
    monkeypatch.setenv("PYTEST_PLUGINS", "hider")
    assert cli("run", workers=1).findings == {"toy.fails": "failed", "toy.holds": "passed"}
    assert {path.name for path in Path.cwd().iterdir()} == {*files, "out.json"}


def test_the_suites_own_conftest_applies(cli):
    cli.write({"toy/conftest.py": "import os\nos.environ['FROM_CONFTEST'] = 'passed'"})
    cli.suite("@check\ndef test_sees(): return os.environ['FROM_CONFTEST']")
    assert cli("run").findings == {"toy.sees": "passed"}


def test_flax_that_does_not_import_is_said_once(cli):
    cli.write({"jax.py": ""})
    result = cli("run", workers=2)
    assert result.status == 3
    assert result.text.count("cannot import name 'registry'") == 1
    assert "Install a JAX" in result.text
    assert result.findings == {}


def test_unknown_pytest_option_is_wrong_usage(cli):
    result = cli("run", "--", "--no-such-option")
    assert (result.status, result.report) == (2, {})
    assert "--no-such-option" in result.text


def test_unwritable_report_is_refused_before_the_run(cli):
    result = cli("run", "--json", ".")
    assert result.status == 2
    assert "running" not in result.text


def test_list_filters_by_pattern(cli):
    result = cli("list", "hold", workers=None)
    assert (result.status, result.text) == (0, "toy.holds  It holds.\n")
    assert cli("list", "x*", workers=None).status == 2


@pytest.mark.parametrize("words", [["--help"], ["run", "--help"], ["diff", "--help"]])
def test_help_imports_nothing_heavy(words):
    command = [sys.executable, "-X", "importtime", "-m", "nnx_verify", *words]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"jax", "flax", "hypothesis", "pytest", "rich", "requests", "jinja2"}
