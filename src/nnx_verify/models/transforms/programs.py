"""A function of two stateful arguments and an array. Untransformed, it is its own oracle."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.flax_api import data, read, set_metadata, write
from nnx_verify.models.arrays import on_device
from nnx_verify.snapshots import is_array, leaves


class ModuleWith(nnx.Module):
    """A module with the given attributes."""

    def __init__(self, **attributes: Any) -> None:
        for name, value in attributes.items():
            setattr(self, name, value)


def on_host(values: Any) -> np.ndarray:
    """The twin of `on_device` for the plain meaning, which so needs no compilation."""
    return np.asarray(values, np.float32)


def concrete(values: Any) -> jax.Array:
    """`on_device`, and no tracer even while JAX is tracing."""
    with jax.ensure_compile_time_eval():
        return on_device(values)


def hold(kind: str, variable: Any, array: Callable[[Any], Any] = concrete) -> Any:
    """One Variable, in one of the things that can be passed to a transform."""
    match kind:
        case "module":
            return ModuleWith(held=variable, label="old")
        case "nested":
            return ModuleWith(held=ModuleWith(held=variable), label="old")
        case "buffered":
            return ModuleWith(held=variable, buffer=array([0.5, 4.0]), label="old")
        case "list":
            return [ModuleWith(held=variable)]
        case "dict":
            return {"held": variable}
    return variable


def held(holder: Any) -> Any:
    return next(leaf for _, leaf in leaves(holder) if not is_array(leaf))


@dataclass(frozen=True)
class Program:
    first: str = "module"  # see `hold`
    second: str = "module"
    shared: str = "nothing"  # or both arguments hold one "variable", or are one "holder"
    writes: tuple[str, ...] = ("second",)
    edits: tuple[str, ...] = ()  # see `edit`
    returns: str = "array"  # see `result`

    def arguments(self, array: Callable[[Any], Any] = concrete) -> tuple[Any, Any, Any]:
        weight = nnx.Param(array([2.0, -3.0]), note="weight")
        total = weight if self.shared != "nothing" else nnx.BatchStat(array([1.0, 5.0]))
        a = hold(self.first, weight, array)
        return a, a if self.shared == "holder" else hold(self.second, total, array), array([7, 1])

    def run(self, a: Any, b: Any, x: Any) -> Any:
        """Each read follows a write, so an alias that was lost changes the result."""
        weight, total = held(a), held(b)
        if "second" in self.writes:
            write(total, read(total) + x)
        y = x * read(weight)
        if "first" in self.writes:
            write(weight, y)
        y = y + read(total)
        if self.first == "buffered":
            y = y + a.buffer
        for name in self.edits:
            edit(name, a, b, weight, total, y)
        return result(self.returns, a, weight, y)

    def function(self) -> Callable[..., Any]:
        """`run` as a new function, of which no transform has a trace in its cache."""
        return lambda a, b, x: self.run(a, b, x)

    def effects_of(
        self, f: Callable[..., Any], array: Callable[[Any], Any] = concrete, times: int = 1
    ) -> dict[str, Any]:
        """All that the caller of `f` can reach afterwards, with the Variables that it had."""
        a, b, x = self.arguments(array)
        had = [held(a), held(b)]
        out = [f(a, b, x) for _ in range(times)]
        # Flax updates what the arguments and the result hold, not what was removed from them.
        attached = {id(leaf) for _, leaf in leaves((a, b, out))}
        kept = [variable if id(variable) in attached else None for variable in had]
        return {"a": a, "b": b, "kept": kept, "out": out}


def edit(name: str, a: Any, b: Any, weight: Any, total: Any, y: Any) -> None:
    """Change something other than a Variable's value."""
    match name:
        case "change metadata":
            set_metadata(weight, note="changed")
        case "add metadata":
            set_metadata(total, added=1)
        case "add variable":
            a.extra = nnx.Cache(y, note="extra")
        case "add module":
            a.child = ModuleWith(held=nnx.Param(y))
        case "add array":
            a.buffer = y
        case "change static":
            a.label = "new"
        case "replace":
            a.held = nnx.Cache(y)
        case "tie":
            a.held = total
        case "link":
            a.other = data(b)
        case "cycle":
            a.child = ModuleWith(parent=a)
        case "delete" if hasattr(a, "held"):
            del a.held


def result(kind: str, a: Any, weight: Any, y: Any) -> Any:
    new = nnx.Param(y, note="new")
    match kind:
        case "module":
            return {"y": y, "model": ModuleWith(held=new, label="made")}
        case "variable":
            return new
        case "tied":
            return ModuleWith(one=new), ModuleWith(other=new)
        case "argument":
            return a
        case "adopter":
            return ModuleWith(adopted=weight)
    return y
