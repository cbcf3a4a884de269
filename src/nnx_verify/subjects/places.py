"""Where in the user's own code a fault lies."""

import inspect
import linecache
import os
import re
import sysconfig
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flax
import jax
import numpy as np

from nnx_verify.assertions import Mismatch, differences
from nnx_verify.dataflow import Node
from nnx_verify.rounding import unmeasured
from nnx_verify.subjects.contents import hidden_parts, is_under, is_users, numbers_in, reachable
from nnx_verify.subjects.programs import submodule_of
from nnx_verify.subjects.watching import watching

LIBRARIES = ("flax", "jax", "jaxlib", "numpy", "optax", "orbax", "hypothesis", "_pytest", "pluggy")
HOMES = (Path(flax.__file__).parent, Path(jax.__file__).parent, Path(__file__).parents[1])


@dataclass(frozen=True)
class Line:
    file: str
    number: int

    def __str__(self) -> str:
        is_here = Path(self.file).is_relative_to(Path.cwd())
        name = os.path.relpath(self.file) if is_here else self.file
        return f"{name}:{self.number}: {linecache.getline(self.file, self.number).strip()}"


class Fault(Mismatch):
    """A mismatch that was traced to a line."""

    def __init__(self, problems: dict[str, str], when: str, line: Line | None) -> None:
        super().__init__(problems, when)
        self.line = line


def fault_at(node: Node, problem: str, when: str = "") -> Fault:
    return Fault({submodule_of(node) or "": problem}, when, line_of(node))


def is_users_file(file: str) -> bool:
    path = Path(file)
    if "site-packages" in path.parts:
        is_library = path.parts[path.parts.index("site-packages") + 1] in LIBRARIES
    else:
        is_library = path.is_relative_to(sysconfig.get_path("stdlib"))
    return not (is_library or file.startswith("<frozen") or any(map(path.is_relative_to, HOMES)))


def first_of_users(lines: Iterable[Line]) -> Line | None:
    return next((line for line in lines if is_users_file(line.file)), None)


def line_of(node: Node) -> Line | None:
    """The user's line that computed a value."""
    frames = node.operation.frames if node.operation else []
    ours = str(Path(__file__).with_name("specimen.py"))
    inside = frames[: next((i for i, each in enumerate(frames) if each.file_name == ours), None)]
    return first_of_users(Line(each.file_name, each.line_num) for each in inside)


def line_that_raised(error: BaseException) -> Line | None:
    frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    return first_of_users(Line(frame.f_code.co_filename, number) for frame, number in frames)


def line_that_defines(function: Any) -> Line | None:
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    return first_of_users([Line(code.co_filename, code.co_firstlineno)]) if code else None


def line_that_sets(model: Any, path: str) -> Line | None:
    """Where the innermost of the user's classes on a path assigns the next step of it."""
    owners = [(at, x) for at, x in reachable(model, hidden_parts) if not at or is_under(path, at)]
    for at, owner in reversed(owners):
        name = re.split(r"[/\[]", path.removeprefix(at).lstrip("/"))[0]
        for kind in filter(is_users, type(owner).__mro__ if name else ()):
            for method in filter(inspect.isfunction, vars(kind).values()):
                with suppress(OSError):  # it has no source
                    lines, start = inspect.getsourcelines(method)
                    for number, text in enumerate(lines, start):
                        if re.search(rf"self\.{re.escape(name)}\b[^=(]*=(?!=)", text):
                            return Line(inspect.unwrap(method).__code__.co_filename, number)
    return None


def first_to_part(
    make: Callable[[], Any], one: Callable[[Any], Any], other: Callable[[Any], Any]
) -> tuple[str, Line | None] | None:
    """The first submodule that returns something else when a model is run in two ways."""

    def returns(run: Callable[[Any], Any]) -> list[tuple[str, Any, dict[str, Any]]]:
        log: list[tuple[str, Any, dict[str, Any]]] = []

        def watch(path: str, module: Any, method: Any, call: Callable[[], Any]) -> Any:
            def note(values: dict[str, Any]) -> None:
                log.append((path, method, jax.tree.map(np.asarray, values)))

            jax.debug.callback(note, numbers_in(result := call()), ordered=True)
            return result

        with watching(model := make(), watch):
            run(model)
            jax.effects_barrier()
        return log

    for (path, method, expected), (*_, got) in zip(returns(one), returns(other), strict=False):
        if differences(got, jax.tree.map(unmeasured, expected)):
            return path, line_that_defines(method)
    return None
