"""The commits of a user's Flax clone. Only git's objects are read, so the checkout is safe."""

import os
import re
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import InvalidVersion, Version

from nnx_verify.releases.errors import TargetError, UsageError
from nnx_verify.releases.processes import output_of


@dataclass(frozen=True)
class Commit:
    id: str
    short: str = field(compare=False)
    subject: str = field(compare=False)

    def __str__(self) -> str:
        return self.short

    @property
    def title(self) -> str:
        subject = "".join(filter(str.isprintable, self.subject))
        return f'{self.short} "{subject}"'


class Clone:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.place = _git("-C", path, "rev-parse", "--absolute-git-dir").removesuffix("\n")
        except TargetError as error:
            raise UsageError(f"--repo {path} cannot be read as a git clone. {error}") from None

    def git(self, *arguments: str | Path) -> str:
        return _git("--git-dir", self.place, *arguments)

    def commit(self, ref: str) -> Commit:
        try:
            # Two steps, since a ref such as `:/text` takes no suffix.
            name = self.git("rev-parse", "--verify", "--end-of-options", ref).strip()
            id = self.git("rev-parse", "--verify", f"{name}^{{commit}}").strip()
            return next(iter(self._log("--max-count=1", id)))
        except (TargetError, StopIteration):
            raise UsageError(f"{self.path} has no branch, tag or commit {ref!r}.") from None

    def parents(self, commit: Commit) -> list[Commit]:
        return list(map(self.commit, self.git("rev-parse", f"{commit.id}^@").split()))

    def fork_point(self, one: Commit, other: Commit) -> Commit | None:
        try:
            return self.commit(self.git("merge-base", one.id, other.id).strip())
        except TargetError:
            return None

    def line(self, ancestor: Commit, tip: Commit) -> list[Commit]:
        """One path from `ancestor` to `tip`, which keeps to first parents where it can."""
        parents = self._log("--ancestry-path", f"{ancestor.id}..{tip.id}")
        on_a_path = {each.id: each for each in [ancestor, *parents]}
        line = [tip]
        while line[-1] != ancestor:
            line.append(next(on_a_path[id] for id in parents[line[-1]] if id in on_a_path))
        return line[::-1]

    def version(self, commit: Commit) -> Version | None:
        """What Flax says of itself at this commit."""
        try:
            text = self.git("cat-file", "blob", f"{commit.id}:flax/version.py")
            return Version("".join(re.findall(r"__version__ = ['\"](.+)['\"]", text)))
        except (TargetError, InvalidVersion):
            return None

    def extract(self, commit: Commit, package: Path) -> None:
        """Make `package` the commit's flax/, with nothing left of the one before."""
        shutil.rmtree(package, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix="nnx-verify-") as folder:
            archive = Path(folder, "flax.zip")
            self.git("archive", "-0", f"--output={archive}", f"{commit.id}:flax")
            shutil.unpack_archive(archive, package)

    def _log(self, *selection: str) -> dict[Commit, list[str]]:
        form = ["--no-commit-header", "--encoding=utf-8", "--format=%H%x00%h%x00%s%x00%P"]
        rows = self.git("rev-list", *form, *selection, "--").split("\n")
        fields = (row.split("\0") for row in rows if row)
        return {Commit(*names): parents.split() for *names, parents in fields}


def _git(*arguments: str | Path) -> str:
    # Inside a git hook, GIT_DIR would point every command at another repository.
    variables = {name: value for name, value in os.environ.items() if name != "GIT_DIR"}
    return output_of(["git", *arguments], failure="git says:", variables=variables)
