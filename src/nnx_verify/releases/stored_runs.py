"""Finished runs, kept as JSON reports. A damaged or read-only store only costs time."""

import errno
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from nnx_verify.releases.cache import cache_folder, digest
from nnx_verify.report.model import ReportError, Run
from nnx_verify.report.storage import load, to_json, write_atomically

MOST_BYTES = 200_000_000
# A check takes such an error for a finding, though it speaks of the machine and not of Flax.
SHORTAGES = (
    "MemoryError",
    "RESOURCE_EXHAUSTED",
    *map(os.strerror, [errno.ENOMEM, errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.EAGAIN]),
)


def runs_folder() -> Path:
    return cache_folder() / "runs"


def recall(key: str) -> tuple[Run, datetime] | None:
    """The run, and when it finished."""
    with suppress(OSError, ValueError, ReportError):
        (file,) = _files(key)  # of two that ran at once and disagree, neither is believed
        if file == _place(key, file.read_text("utf-8")):
            return load(file)[0], datetime.fromtimestamp(file.stat().st_mtime)
    return None


def forget(key: str) -> None:
    with suppress(OSError):
        for file in _files(key):
            file.unlink(missing_ok=True)


def store(key: str, run: Run) -> None:
    """Keeps the run if each of its checks reached a verdict."""
    text = to_json([run])
    is_whole = run.findings and not (run.environment.problem or run.environment.no_verdict)
    if is_whole and not any(shortage in text for shortage in SHORTAGES):
        with suppress(OSError, ReportError):
            runs_folder().mkdir(parents=True, exist_ok=True)
            write_atomically(_place(key, text), text)
            _drop_oldest()


def _files(key: str) -> list[Path]:
    return list(runs_folder().glob(f"{key}.*.json"))


def _place(key: str, text: str) -> Path:
    """With a checksum, since a report that lost a line is still a report."""
    return runs_folder() / f"{key}.{digest(text)}.json"


def _drop_oldest() -> None:
    room = MOST_BYTES
    for file in sorted(runs_folder().iterdir(), key=os.path.getmtime, reverse=True):
        room -= file.stat().st_size
        if room < 0:
            file.unlink(missing_ok=True)
