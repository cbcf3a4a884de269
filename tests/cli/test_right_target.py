"""A project's settings choose the index and nothing else, and wheels choose the Python."""

import shutil
import sys
from pathlib import Path

import pytest

from nnx_verify.cli.checking import on_one_python
from nnx_verify.releases import index as package_index
from nnx_verify.releases import installer, pythons
from nnx_verify.releases.environments import interpreter
from nnx_verify.releases.invocation import Request
from nnx_verify.releases.packages import Packages
from nnx_verify.releases.targets import parse_target
from nnx_verify.report.model import Environment, Run

OWN = sys.version_info.minor
needs_an_older_python = pytest.mark.skipif(OWN == 11, reason="3.11 is the oldest")
PROJECT = """
override-dependencies = ["flax==0.10.1"]
constraint-dependencies = ["jax>2"]
exclude-dependencies = ["jax"]
exclude-newer = "2020-01-01"
index = [{{ url = "{url}", default = true }}]
pip = {{ no-deps = true, target = "elsewhere" }}
"""


@pytest.fixture
def project(cli, monkeypatch):
    """Settings come from files, and nothing is cached yet."""
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(cli.root))
    monkeypatch.setenv("XDG_CACHE_HOME", str(cli.root / "cache"))


@pytest.mark.parametrize("file", ["work/uv.toml", "pyproject.toml", "uv/uv.toml"])
def test_a_projects_index_applies_and_its_overrides_do_not(cli, project, index, monkeypatch, file):
    heading = "[tool.uv]" * (file == "pyproject.toml")
    cli.write({file: heading + PROJECT.format(url=index.url), "pins": "flax==0.10.1"}, cli.root)
    monkeypatch.setenv("UV_OVERRIDE", str(cli.root / "pins"))
    monkeypatch.setenv("UV_RESOLUTION", "lowest")
    (environment,) = cli("run", "0.11.1").report["environments"]
    assert (environment["flax"], environment["jax"]) == ("0.11.1", "2.0")


@pytest.mark.parametrize(
    ("strategy", "releases"),
    [("first-index", ["0.10.0"]), ("unsafe-best-match", ["0.10.0", "0.10.1"])],
)
def test_flat_relative_indexes_and_strategies_are_uvs(cli, project, index, strategy, releases):
    name = "flax-0.10.0-py3-none-any.whl"
    settings = f"""
        index-strategy = "{strategy}"
        index = [{{ url = "./wheels", format = "flat" }}, {{ url = "{index.url}", default = true }}]
    """
    cli.write({"uv.toml": settings, f"wheels/{name}": ""}, cli.root)
    (cli.root / "wheels" / name).write_bytes(index.wheels[name])
    assert list(map(str, package_index.offered("<0.11"))) == releases


def test_an_environment_whose_flax_was_replaced_is_built_again(cli):
    python = interpreter(parse_target("0.10.1"))
    installer.install(python.parents[1], ["flax==0.11.1"], what="another Flax")
    assert cli("run", "0.10.1").report["environments"][0]["flax"] == "0.10.1"


@pytest.mark.parametrize("workers", [0, 1])
def test_no_law_runs_on_another_flax(cli, workers):
    cli.suite("@check\ndef test_ran(): open('ran', 'w')")
    result = cli("run", "0.10.1", "--with", "impostor==1.0", workers=workers)
    assert (result.status, result.findings, Path("ran").exists()) == (3, {}, False)
    assert "The Flax that gets imported is 0.9" in result.text


def test_a_flax_from_another_folder_is_not_the_target(cli):
    shutil.copytree(cli.installed / "flax", "vendored/flax")
    cli.write({"toy/conftest.py": "import sys; sys.path.insert(0, 'vendored')"})
    result = cli("run", "0.10.1")
    assert (result.status, result.findings) == (3, {})
    assert "vendored" in result.text


@needs_an_older_python
def test_a_dependency_moves_to_its_nearest_wheel_and_is_never_built(cli):
    cli.suite("import store\n@check\ndef test_store(): return {'version': store.VERSION}")
    for words, expected in [(["0.12.5"], 2), (["0.10.1", "--with", "store"], 3)]:
        report = cli("run", *words).report
        assert report["findings"][0]["observed"][""] == {"version": expected}
        assert report["environments"][0]["python"].startswith(f"3.{OWN}.")


@pytest.fixture
def older_python(cli):
    if OWN - 1 not in installer.installed_minors():
        pytest.skip(f"needs Python 3.{OWN - 1}")


@needs_an_older_python
def test_the_sides_share_a_python_or_are_told_first(cli, older_python):
    def minor(*sides):
        sides = [parse_target(each) if isinstance(each, str) else each for each in sides]
        python = on_one_python(Request(), sides).python
        return python and python.minor

    assert pythons.serving([Packages(parse_target("0.12.6"))]).minor == OWN - 1  # JAX stays
    assert minor("0.10.1", "0.11.1") == minor("installed", "0.10.1") == OWN
    assert minor("0.10.1", "0.12.6") == minor("0.10.1", f"0.11.1,python=3.{OWN - 1}") == OWN - 1
    assert minor(Run(Environment("1", "1", f"3.{OWN - 1}.2"), []), "0.10.1") == OWN - 1
    assert not cli.capsys.readouterr().err
    assert minor("0.12.6", "0.12.7") is minor("installed", "0.12.6") is None
    assert "No Python here serves every side" in cli.capsys.readouterr().err
