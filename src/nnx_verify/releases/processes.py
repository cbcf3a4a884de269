"""Child processes that end when we do."""

__lazy_modules__ = ["psutil"]

import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from nnx_verify.releases.credentials import redact
from nnx_verify.releases.errors import TargetError


@contextmanager
def child(command: Sequence[str | Path], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    try:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, encoding="utf-8", errors="replace", **options
        )
    except OSError as error:
        raise TargetError(f"Cannot start {command[0]}: {error.strerror}.") from error
    with process:
        try:
            yield process
        finally:
            if process.poll() is None:
                parent = psutil.Process(process.pid)
                for each in [parent, *parent.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        each.kill()


def output_of(
    command: Sequence[str | Path], *, failure: str, variables: Mapping[str, str] | None = None
) -> str:
    """What the command prints. If it fails, a TargetError with `failure` and its own words."""
    with child(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=variables) as process:
        output, errors = process.communicate()
    if process.returncode:
        words = redact(_abridged(errors), source=" ".join(map(str, command)))
        raise TargetError(f"{failure}\n{words or f'Exit status {process.returncode}.'}")
    return output


def _abridged(text: str) -> str:
    """uv names the kind of failure first and its conclusion last, with pages between."""
    lines = text.strip().splitlines()
    headings = [line for line in lines[:-20] if line.startswith("error")]
    return "\n".join([*headings, *lines[-20:]])


def tail(text: str, lines: int = 20) -> str:
    return "\n".join(text.strip().splitlines()[-lines:])
