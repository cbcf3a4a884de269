"""`run`, `diff` and `bisect` on releases from a toy index."""

import socket
import subprocess
import zipfile
from pathlib import Path

import pytest

from nnx_verify.cli import sides
from nnx_verify.releases.cache import cache_folder
from nnx_verify.report.finding import Finding
from nnx_verify.report.model import Environment, Run


def versions(result):
    return [(each["flax"], each["jax"]) for each in result.report["environments"]]


@pytest.fixture
def dead_index():
    with socket.socket() as reserved:  # ours, and not listening
        reserved.bind(("127.0.0.1", 0))
        yield f"http://me:secret@127.0.0.1:{reserved.getsockname()[1]}/simple"


def test_a_range_gives_a_matrix_with_the_jax_of_each_day(cli):
    result = cli("run", ">=0.10.1,<0.12")
    assert versions(result) == [("0.10.1", "1.0"), ("0.11.1", "2.0")]
    assert result.status == 1
    assert "nnx-verify run 0.11.1 -- --nnx-law toy.holds" in result.text


def test_faulty_targets_leave_the_others_results_and_no_environment(cli):
    result = cli("run", "0.99.0", "0.12.0", "latest", "0.10.1,jax=3.0", "0.10.1")
    assert result.status == 3
    *faulty, good = result.report["environments"]
    unknown, uninstallable, latest, unimportable = (each["problem"]["message"] for each in faulty)
    assert "has no flax 0.99.0" in unknown
    assert "no-such-package" in uninstallable
    assert "Python>=3.50" in latest
    assert faulty[2]["target"] == "0.13.0"
    assert "does not import with Flax 0.10.1, JAX 3.0" in unimportable
    assert (good["problem"], len(result.findings)) == (None, 3)
    folders = [path.name for path in cache_folder().glob("environments/*") if path.is_dir()]
    assert not [name for name in folders if name.startswith((".", "0.12.0", "0.13.0"))]


def test_a_cached_environment_needs_no_index_and_runs_todays_suite(cli, dead_index, monkeypatch):
    cli("run", "0.10.1")
    cli.suite("@check\ndef test_new(): pass")
    monkeypatch.setenv("UV_DEFAULT_INDEX", dead_index)
    result = cli("run", "0.10.1", "latest")
    assert (result.status, result.findings) == (3, {"toy.new": "passed"})
    assert "Cannot read the package index" in result.text and "http://127.0.0.1" in result.text
    assert "secret" not in result.text + str(result.report)
    assert list(cache_folder().glob("suites/*/nnx_verify/__pycache__/*.pyc"))


def test_pips_index_is_used(cli, index, monkeypatch):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", Path("missing").absolute().as_uri())
    assert versions(cli("run", "0.10.0,jax=2.0", "--with", "mine==1.0")) == [("0.10.0", "2.0")]


@pytest.mark.parametrize("target", ["0.10.1", "installed"])
def test_the_targets_flax_and_jax_win_over_a_packages_pins(cli, target):
    cli.suite("import mine\n@check\ndef test_old(): return 'passed' if nnx.HOLDS else 'failed'")
    assert cli("run", target, "--with", "mine").findings == {"toy.old": "passed"}


BACKEND = """
import shutil
def build_editable(folder, *_, **__):
    import os, zipfile
    name = "flax-0.10.1-py3-none-any.whl"
    shutil.copy(name, folder)
    with zipfile.ZipFile(os.path.join(folder, name), "a") as wheel:
        wheel.writestr("flax.pth", os.getcwd())
    return name
"""
PYPROJECT = """
[project]
name = "flax"
version = "0.10.1"
dependencies = ["jax"]
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""


def test_a_wheel_a_checkout_and_a_git_url(cli, index):
    name = "flax-0.10.1-py3-none-any.whl"
    Path(name).write_bytes(index.wheels[name])
    assert versions(cli("run", name)) == [("0.10.1", "1.0")]

    checkout = Path("my flax").absolute()
    cli.write({"pyproject.toml": PYPROJECT, "backend.py": BACKEND}, into=checkout)
    with zipfile.ZipFile(name) as whole, zipfile.ZipFile(checkout / name, "w") as bare:
        for member in whole.namelist():
            if member.startswith("flax/"):
                whole.extract(member, checkout)
            else:
                bare.writestr(member, whole.read(member))

    def commit():
        git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Change"]):
            subprocess.run([*git, *words], check=True, capture_output=True)

    commit()
    targets = [checkout, f"git+{checkout.as_uri()}@main"]
    assert cli("run", *targets).status == 0
    cli.write({"flax/nnx.py": "HOLDS = False\nNAMES = ()"}, into=checkout)
    commit()
    rows = cli("run", *targets).report["findings"]
    assert [row["status"] for row in rows if row["id"] == "toy.holds"] == ["failed", "failed"]


def test_diff_of_a_saved_report_and_a_release(cli):
    cli("run", "0.10.1", "--json", "baseline.json")
    result = cli("diff", "baseline.json", "0.11.1")
    assert (result.status, result.findings) == (1, {"toy.holds": "broke", "toy.names": "changed"})
    assert "nnx.Dict is gone" in result.text
    assert "JAX differs too (1.0 -> 2.0)" in result.text
    narrowed = cli("diff", "baseline.json", "0.10.1", "--", "--nnx-law", "toy.names")
    assert (narrowed.status, narrowed.findings) == (0, {})
    assert cli("diff", "baseline.json", "0.10.1", "--json", "baseline.json").status == 2


def test_diff_of_a_suite_that_loads_on_neither_side_is_not_green(cli):
    cli.write({"toy/test_broken.py": "from flax.nnx import Gone"})
    result = cli("diff", "installed", "installed")
    assert (result.status, result.findings) == (3, {})
    assert "cannot import name 'Gone'" in result.text


def test_diff_does_not_run_old_when_new_cannot_be_installed(cli):
    result = cli("diff", "0.10.1", "0.99.0")
    assert result.status == 3
    assert "running" not in result.text


@pytest.mark.parametrize("id", ["toy.holds", "toy.names"])
def test_bisect_finds_the_first_release(cli, id):
    result = cli("bisect", id, "0.10.0", "0.11.1")
    assert f"{id} first changed in 0.11.0 (yanked)." in result.text
    assert (result.status, list(result.findings)) == (1, [id])
    assert [flax for flax, _ in versions(result)] == ["0.10.1", "0.11.0"]


def test_bisect_without_a_change_or_a_check(cli):
    assert cli("bisect", "toy.steady", "0.10.0", "0.11.1").status == 0
    assert "No check has the id" in cli("bisect", "toy.typo", "0.10.0", "0.11.1").text
    assert cli("bisect", "toy.holds", "0.11.1", "0.10.0").status == 2


def test_cache_is_shown_and_cleared(cli, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cli.root / "own cache"))
    cli.write({"environments/0.10.1-abc/file": "x"}, into=cache_folder())
    assert "0.10.1-abc" in cli("cache").text
    assert cli("cache", "clear").status == 0
    assert not list(cache_folder().iterdir())


def test_a_diff_of_subjects_hands_the_old_state_to_the_new_run(cli, monkeypatch):
    requests = []

    def check(target, request):
        requests.append(request)
        return Run(Environment("1", "1", "3"), [Finding("subjects.law[a]", "passed", "")])

    monkeypatch.setattr(sides, "check", check)
    Path("mine.py").touch()
    assert cli("diff", "installed", "installed", "--subjects", "mine.py", workers=None).status == 0
    (saving,), (loading,) = (request.pytest_args for request in requests)
    assert loading == saving.replace("--nnx-save-state=", "--nnx-load-state=") != saving
    assert {request.subjects for request in requests} == {Path("mine.py").resolve()}
