"""The cache of folders that take time to make. A folder that has its name is complete."""

__lazy_modules__ = ["filelock"]  # slow to import, and a warm cache needs no lock

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs
from filelock import FileLock

from nnx_verify.releases.errors import TargetError

UNUSED_DAYS = 30


def cache_folder() -> Path:
    return platformdirs.user_cache_path("nnx-verify")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def cached(
    name: str, make: Callable[[Path], None], usable: Callable[[Path], bool] = Path.exists
) -> Path:
    """The folder `name`, filled by `make` if need be. A second process waits for the first."""
    folder = cache_folder() / name
    try:
        if not usable(folder):
            _make_once(folder, make, usable)
    except OSError as error:
        raise TargetError(f"Cannot write to the cache at {cache_folder()}: {error}") from error
    with suppress(OSError):  # a read-only cache still serves what it has
        os.utime(folder)
    return folder


def _make_once(folder: Path, make: Callable[[Path], None], usable: Callable[[Path], bool]) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if usable(folder):
            return
        for other in folder.parent.iterdir():
            with suppress(FileNotFoundError):  # another process got there first
                unused = time.time() - other.stat().st_mtime > UNUSED_DAYS * 86400
                if other.is_dir() and (unused or other.name.startswith(f".{folder.name}.")):
                    remove(other)
        if folder.exists():
            remove(folder)
        draft = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", dir=folder.parent))
        try:
            make(draft)
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def remove(folder: Path) -> None:
    """Takes the name away first, so that an interruption leaves nothing that looks complete."""
    with tempfile.TemporaryDirectory(prefix=".removed.", dir=folder.parent) as bin:
        folder.rename(Path(bin, folder.name))
