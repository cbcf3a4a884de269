"""The copy of the project's folder that a run works in."""

import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from nnx_verify.releases.errors import UsageError

MOST_FILES = 200_000
LARGE, MOST_COPIED = 16 * 2**20, 256 * 2**20  # bytes of one file, and of all
# Libraries write these from C, where the recorder cannot step in before a link is followed.
WRITTEN_FROM_C = {".ckpt", ".db", ".h5", ".hdf5", ".keras", ".nc", ".pt", ".pth", ".safetensors",
                  ".sqlite", ".sqlite3"}  # fmt: skip
NEVER_NEEDED = {"__pycache__", "node_modules", ".mypy_cache", ".ruff_cache", ".tox", ".nox"}


class Workspace:
    def __init__(self, project: Path, root: Path) -> None:
        self.project, self.root = project, root
        self.entries = list(self.walk())
        files = {path: each for path, each in self.entries if stat.S_ISREG(each.st_mode)}
        self.linked: dict[Path, os.stat_result] = {}
        copied = 0
        for path in sorted(files, key=lambda path: files[path].st_size):
            size = files[path].st_size
            copied += size
            # Python finds a script's neighbours from where the file really is.
            if (size > LARGE or copied > MOST_COPIED) and path.suffix not in {
                *WRITTEN_FROM_C,
                ".py",
            }:
                self.linked[path] = files[path]

    def walk(self) -> Iterator[tuple[Path, os.stat_result]]:
        count = 0
        for folder, folders, files in os.walk(self.project):
            folders[:] = [name for name in folders if self.is_needed(Path(folder, name))]
            if (count := count + len(files)) > MOST_FILES:
                raise UsageError(
                    f"{self.project} holds more than {MOST_FILES:,} files, too many to copy for "
                    "each run. Run from the project's own folder, and keep data sets outside it."
                )
            for path in (Path(folder, name) for name in [*folders, *files]):
                yield path.relative_to(self.project), path.lstat()

    def is_needed(self, folder: Path) -> bool:
        is_environment = any(os.path.exists(folder / name) for name in ("pyvenv.cfg", "conda-meta"))
        return not (folder.name in NEVER_NEEDED or is_environment or folder == self.root.parent)

    @property
    def links(self) -> dict[str, str]:
        return {str(self.root / path): str(self.project / path) for path in self.linked}

    def moved(self, text: str) -> str:
        """A path or an argument, with the copy in the place of the project."""
        if text.endswith(str(self.project)):
            return text.removesuffix(str(self.project)) + str(self.root)
        return text.replace(f"{self.project}{os.sep}", f"{self.root}{os.sep}")

    def renew(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)
        self.root.mkdir()
        for path, status in self.entries:
            original, copy = self.project / path, self.root / path
            if stat.S_ISLNK(status.st_mode):
                copy.symlink_to(self.moved(os.path.realpath(original)))
            elif stat.S_ISDIR(status.st_mode):
                copy.mkdir()
            elif path in self.linked:
                copy.symlink_to(original)
            elif stat.S_ISREG(status.st_mode) and os.access(original, os.R_OK):
                shutil.copy2(original, copy)

    def written(self) -> Iterator[Path]:
        """The files that a run made or changed."""
        times = {self.root / path: status.st_mtime_ns for path, status in self.entries}
        for folder, folders, files in os.walk(self.root):
            folders[:] = [name for name in folders if name not in NEVER_NEEDED]
            for path in (Path(folder, name) for name in files):
                status = path.lstat()
                if stat.S_ISREG(status.st_mode) and status.st_mtime_ns != times.get(path):
                    yield path

    def require_originals_unchanged(self) -> None:
        for path, status in self.linked.items():
            if (self.project / path).stat().st_mtime_ns != status.st_mtime_ns:
                raise UsageError(
                    f"{path} was written to during the run, so no more runs were made. It is too "
                    "large to copy, and only writes from Python are kept away from it."
                )
