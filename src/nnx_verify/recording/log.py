"""Where the program is, and the file of events that all its processes append to."""

import json
import os
import sys
import sysconfig
import threading
import traceback
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any, Literal

from nnx_verify.recording.plan import Kind, plan

FRAMEWORK = {"flax", "jax", "jaxlib", "numpy", "optax", "orbax", "treescope", "_pytest", "pluggy"}
STANDARD = sysconfig.get_path("stdlib")
Owner = Literal["project", "dependency", "framework", "recorder"]
Step = tuple[FrameType, int]
told: set[tuple[str, ...]] = set()


@cache
def source(file: str, module: str) -> tuple[Owner, str]:
    """Whose code this is, and a name for its file that is the same in every run."""
    if file.startswith(os.path.dirname(__file__)):
        return "recorder", file
    if module.partition(".")[0] in FRAMEWORK:
        return "framework", file
    if module == "__main__" and file in ("<string>", "<stdin>"):
        return "project", file
    path = Path(plan().root, file)
    if not file.startswith("<") and path.is_relative_to(plan().root):
        return "project", path.relative_to(plan().root).as_posix()
    _, installed, rest = path.as_posix().rpartition("/site-packages/")
    is_standard = file.startswith(("<", STANDARD, sys.prefix)) and not installed
    if is_standard:
        return "framework", rest
    return "dependency" if installed else "project", rest


def source_of(frame: FrameType) -> tuple[Owner, str]:
    return source(frame.f_code.co_filename, str(frame.f_globals.get("__name__")))


def is_outside(frame: FrameType) -> bool:
    """Whether this is code that uses Flax."""
    return source_of(frame)[0] in ("project", "dependency")


def caller() -> FrameType:
    """The innermost frame that is not the recorder's."""
    frame = sys._getframe(1)
    while source_of(frame)[0] == "recorder" and frame.f_back:
        frame = frame.f_back
    return frame


def stack() -> Iterator[Step]:
    return traceback.walk_stack(caller())


def places(steps: Iterable[Step]) -> tuple[str, str]:
    """The innermost line outside the framework, and the innermost of the project."""
    place = ""
    for frame, number in steps:
        owner, file = source_of(frame)
        if owner == "project":
            return place or f"{file}:{number}", f"{file}:{number}"
        if owner == "dependency":
            place = place or f"{file}:{number}"
    return place, place


def current_test() -> str:
    return os.environ.get("PYTEST_CURRENT_TEST", "")


def write(kind: Kind, name: str, **fields: Any) -> None:
    lane = f"{os.getpid()} {threading.get_ident()}"
    line = json.dumps({"kind": kind, "name": name, "lane": lane, **fields})
    with open(plan().log, "ab", buffering=0) as file:  # one write, so that lines never mix
        file.write(f"{line}\n".encode())


def write_at(kind: Kind, name: str, place: str, line: str, text: str = "") -> None:
    if (kind, name, place, line) not in told:
        told.add((kind, name, place, line))
        write(kind, name, place=place, line=line, text=text)


def write_once(kind: Kind, name: str, text: str = "") -> None:
    write_at(kind, name, *places(stack()), text)


def write_error(kind: Kind, error: BaseException) -> None:
    steps = [*reversed([*traceback.walk_tb(error.__traceback__)]), *stack()]
    write_at(kind, type(error).__name__, *places(steps), one_line(error))


def one_line(said: object) -> str:
    return " ".join(str(said).split())[:300]
