"""A run's large files are links to the user's. Each becomes a copy before it is written to."""

import builtins
import io
import os
import shutil
import subprocess
from collections.abc import Callable
from functools import wraps
from typing import Any

from nnx_verify.recording.plan import plan


def make_private(links: dict[str, str], path: str, *, keep_content: bool = True) -> None:
    """Follows the path, and puts a file in the place of the link of ours that it comes to."""
    path = os.path.join(os.path.realpath(os.path.dirname(path) or "."), os.path.basename(path))
    if os.path.islink(path):
        if (target := os.readlink(path)) not in links.values():
            return make_private(links, os.path.join(os.path.dirname(path), target))
        os.unlink(path)
        if keep_content:
            shutil.copy2(target, path)
    return None


def protect_from(links: dict[str, str], words: list[str]) -> None:
    """Only Python tells what it writes to, so another program gets a copy of each file it names."""
    if not os.path.basename(words[0]).startswith(("python", "pytest")):
        text = " ".join(words)
        for script in filter(os.path.isfile, words):
            if os.path.getsize(script) < 2**20:
                with open(script, encoding="utf-8", errors="replace") as file:
                    text += file.read()
        for link in links:
            if os.path.basename(link) in text:
                make_private(links, link)


def before(function: Callable[..., Any], action: Callable[..., None]) -> Any:
    @wraps(function)
    def preceded(*args: Any, **kwargs: Any) -> Any:
        action(*args, **kwargs)
        return function(*args, **kwargs)

    return preceded


def copy_on_write() -> None:
    if not (links := plan().links):
        return

    def changing(path: Any = 0, *_: Any, keep_content: bool = True, **__: Any) -> None:
        if isinstance(path, str | bytes | os.PathLike):
            make_private(links, os.fsdecode(path), keep_content=keep_content)

    def opening(file: Any = 0, mode: str = "r", *_: Any, **__: Any) -> None:
        if {*"wa+"} & {*mode}:
            changing(file, keep_content="w" not in mode)

    def opening_raw(path: Any, flags: int, *_: Any, **__: Any) -> None:
        if flags & (os.O_WRONLY | os.O_RDWR):
            changing(path)

    def starting(*given: Any, args: Any = "", **_: Any) -> None:
        command = args or given[-1 if len(given) < 3 else 1]
        words = command if isinstance(command, list | tuple) else ["sh", *str(command).split()]
        protect_from(links, [*map(os.fsdecode, words)])

    builtins.open = io.open = before(io.open, opening)
    os.open, os.system = before(os.open, opening_raw), before(os.system, starting)
    os.truncate, os.chmod = before(os.truncate, changing), before(os.chmod, changing)
    subprocess.Popen.__init__ = before(subprocess.Popen.__init__, starting)  # type: ignore[method-assign]
