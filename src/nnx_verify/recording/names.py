"""The names and arguments that the program uses, and which of them this release lacks."""

import inspect
import warnings
from functools import reduce
from types import ModuleType
from typing import Any

import flax
from flax import nnx

from nnx_verify.recording import log
from nnx_verify.recording.plan import plan


class Watched(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if name[0] != "_" and log.is_outside(log.caller()):
            log.write_once("name", f"nnx.{name}")
        return value


def watch() -> None:
    nnx.__class__ = Watched


def probe() -> None:
    for name, place, line, arguments in plan().probe:
        if problem := problem_with(name, *arguments):
            log.write("missing", name, place=place, line=line, text=problem)


def problem_with(name: str, positional: int | None = None, *keywords: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            value: Any = reduce(getattr, name.split(".")[1:], nnx)
    except AttributeError:
        is_exported = positional is None or hasattr(nnx, name.split(".")[1])
        return f"Flax {flax.__version__} has no `{name}`." if is_exported else ""
    if positional is not None:
        function, own = (value.__init__, 1) if inspect.isclass(value) else (value, 0)
        try:
            inspect.signature(function).bind(*range(own + positional), **dict.fromkeys(keywords))
        except TypeError as error:
            return f"`{name}` no longer takes these arguments: {error}."
    return ""
