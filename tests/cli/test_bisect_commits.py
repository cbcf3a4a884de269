"""`bisect --repo` on a clone of a toy Flax."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from nnx_verify.cli import bisections

FLAX = {
    "flax/__init__.py": "from flax.version import __version__",
    "flax/version.py": "__version__ = '0.10.1'",
    "flax/nnx.py": "from flax.truth import HOLDS\nimport flax.extra\nNAMES = ()",
    "flax/truth.py": "HOLDS = True",
    "flax/extra.py": "",
}
BREAK, UNIMPORTABLE = {"flax/truth.py": "HOLDS = False"}, {"flax/extra.py": "def ("}


@pytest.fixture
def repo(cli, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)

    class Repo:
        path = cli.root / "my flax"

        def git(self, *words):
            identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
            command = ["git", "-C", self.path, *identity, *words]
            return subprocess.run(command, check=True, capture_output=True, text=True).stdout

        def commit(self, subject, files=None):
            cli.write(files or {}, into=self.path)
            self.git("add", ".")
            self.git("commit", "--allow-empty", "-m", subject)
            return f'{self.git("rev-parse", "--short", "HEAD").strip()} "{subject}"'

        def bisect(self, good="good", bad="main"):
            return cli("bisect", "toy.holds", good, bad, "--repo", self.path)

        def contents(self):
            return {path: path.read_bytes() for path in self.path.rglob("*") if path.is_file()}

    Repo.path.mkdir()
    (repo := Repo()).git("init", "-b", "main")
    repo.commit("Start", FLAX)
    repo.git("tag", "-a", "good", "-m", "A release")
    return repo


def test_it_names_a_commit_on_a_merged_branch_and_leaves_the_clone_alone(repo):
    repo.git("switch", "-c", "topic")
    guilty = repo.commit("Tidy [bold]truth", BREAK)
    repo.commit("More")
    repo.git("switch", "main")
    broken = repo.commit("Half an edit", UNIMPORTABLE)
    repo.commit("The other half", {"flax/extra.py": ""})
    repo.git("merge", "topic", "-m", "Merge topic")
    repo.commit("Prepare a release", {"flax/version.py": "__version__ = '0.10.2.dev0'"})
    (repo.path / "flax/truth.py").write_text("HOLDS = True  # staged")
    repo.git("add", ".")
    (repo.path / "flax/extra.py").write_text("not staged")
    before = repo.contents()
    result = repo.bisect()
    assert f"toy.holds first changed in {guilty}." in result.text
    assert (result.status, result.findings) == (1, {"toy.holds": "broke"})
    assert broken not in result.text  # the search had no need of it
    assert repo.contents() == before


def test_commits_that_cannot_be_imported_are_reported(repo):
    broken = repo.commit("Half an edit", UNIMPORTABLE)
    guilty = repo.commit("The other half", BREAK | {"flax/extra.py": ""})
    result = repo.bisect()
    assert f"Skipped {broken}: flax.nnx does not import" in result.text
    assert f"first changed in {guilty}, or in {broken} (could not be run)." in result.text
    assert result.status == 3


def test_a_commit_without_flax_never_borrows_that_of_the_release(repo):
    repo.git("rm", "flax/__init__.py")
    empty = repo.commit("Lose the package")
    repo.commit("Find it", FLAX | BREAK)
    assert f"Skipped {empty}" in repo.bisect().text


def test_an_interrupt_leaves_nothing_behind(repo, cli, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    repo.commit("Break", BREAK)
    (scratch := cli.root / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(bisections, "run_suite", interrupt)
    before = repo.contents()
    assert repo.bisect().status == 130
    assert repo.contents() == before
    assert not list(Path(scratch).iterdir())


def test_ends_that_agree_or_make_no_sense(repo, cli):
    repo.commit("Nothing")
    assert repo.bisect().status == 0
    for ends, words in {
        ("main", "good"): "must be older",
        ("god", "main"): "no branch, tag or commit 'god'",
        ("good", "main,jax=1.0"): "the same options",
    }.items():
        result = repo.bisect(*ends)
        assert (result.status, words in result.text) == (2, True)
    result = cli("bisect", "toy.holds", "a", "b", "--repo", cli.root / "nowhere")
    assert (result.status, "cannot be read as a git clone" in result.text) == (2, True)
