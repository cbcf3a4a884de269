"""`run` and `list` on the installed Flax."""

import subprocess
import sys
from importlib.metadata import version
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


@pytest.mark.parametrize("command", [["run"], ["diff", "installed"]])
def test_a_run_that_checked_nothing_replaces_no_report(cli, command):
    files = [Path("base.json"), Path("base.html"), Path("base.md"), last_report()]
    options = ["--json", files[0], "--html", files[1], "--markdown", files[2]]
    cli("run", *options)
    before = [file.read_bytes() for file in files]
    assert "base.json stays as it was" in cli(*command, "0.12.99", *options).text
    cli.suite("from flax.nnx import Gone")
    assert cli(*command, "installed", *options).status in (1, 3)
    assert [file.read_bytes() for file in files] == before


def test_a_lone_surrogate_costs_no_failure(cli):
    cli.suite(r"""
def run(options): return Finding("toy.told", "failed", "a\ud800b")
test_told = as_test({"": SimpleNamespace(id="toy.told", statement="", run=run)})
@check
def test_raised(): raise ValueError("a\ud800b")
""")
    cli.write({"toy/test_broken.py": r"raise ValueError('a\ud800b')"})
    result = cli("run", "--html", "page.html", "--markdown", "summary.md", workers=1)
    assert (result.status, len(result.findings)) == (1, 3)
    assert result.text.count(r"a\ud800b") >= 3 and "died" not in result.text


def test_a_jax_that_cannot_start_is_one_message_but_our_environments_use_the_cpu(cli, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cuda")
    result = cli("run", workers=1)
    assert (result.status, result.findings) == (3, {})
    assert result.text.count("JAX cannot start with JAX_PLATFORMS=cuda") == 1
    assert cli("run", "0.10.1").status == 0


def test_a_tpu_gets_one_worker(cli, monkeypatch):
    cli.write({"libtpu.py": "", "jax.py": "registry = devices = list"})
    cli.suite("@check\ndef test_count(): return {'n': os.environ['PYTEST_XDIST_WORKER_COUNT']}")
    monkeypatch.setenv("JAX_PLATFORMS", "tpu")
    assert cli("run", workers=None).report["findings"][0]["observed"] == {"": {"n": "1"}}


def test_the_report_has_the_flax_that_was_imported(cli):
    cli.write({"flax/__init__.py": "__version__ = '0.10.99'"})
    result = cli("run")
    (environment,) = result.report["environments"]
    assert (environment["flax"], environment["optax"]) == ("0.10.99", version("optax"))
    assert environment["orbax"] == version("orbax-checkpoint")
    assert f"PYTHONPATH makes this the Flax in {cli.installed}" in result.text
