"""Real releases, with the real suite and the configured package index."""

import json
from importlib.metadata import version
from platform import python_version

import pytest

from nnx_verify.cli import main


@pytest.mark.index
def test_the_renamed_sharding_key_is_found(tmp_path):
    report = tmp_path / "diff.json"
    selection = ["--nnx-law", "sharding_observations.*", "-n0"]
    assert main(["diff", "0.12.3", "0.12.4", "--json", str(report), "--", *selection]) == 1
    details = [finding["detail"] for finding in json.loads(report.read_text())["findings"]]
    assert any("sharding_names -> out_sharding" in detail for detail in details)


@pytest.mark.index
def test_the_tested_release_runs_on_this_python_without_a_compiler(tmp_path):
    report = tmp_path / "run.json"
    selection = ["--nnx-law", "paper_network.worked_figures", "-n0"]
    assert main(["run", version("flax"), "--json", str(report), "--", *selection]) == 0
    assert json.loads(report.read_text())["environments"][0]["python"] == python_version()


@pytest.mark.index
@pytest.mark.parametrize("release", ["0.11.2", "0.12.2", "0.12.3"])
def test_a_release_gets_a_python_that_it_imports_on(release):
    assert main(["run", release, "--", "--nnx-law", "paper_network.worked_figures", "-n0"]) == 0
