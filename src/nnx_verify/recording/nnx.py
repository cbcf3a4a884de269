"""Puts the recorder between the program and NNX."""

import json
from functools import partial, update_wrapper, wraps
from types import FunctionType
from typing import Any
from weakref import WeakSet

import flax
import jax
import numpy as np
from flax import nnx
from jax._src.array import ArrayImpl

from nnx_verify.flax_api import object_type, read_raw, set_flax_flags, write_raw
from nnx_verify.recording import deprecations, log, names, usages
from nnx_verify.recording.calls import Function, record, recorded, visits, write_call
from nnx_verify.recording.plan import plan
from nnx_verify.recording.summaries import fingerprint, on_host, variables_in

GRAPH_MODULES = ("flax.nnx.graph", "flax.nnx.statelib", "flax.nnx.rnglib", "flax.nnx.spmd")
READS = ("__float__", "__int__", "__bool__", "__format__", "__repr__", "__str__", "item", "tolist")
watched: WeakSet[type] = WeakSet()
split, merge = nnx.split, nnx.merge


def watch(_: object) -> None:
    versions = {"flax": flax.__version__, "jax": jax.__version__, "file": flax.__file__}
    log.write("start", "", text=json.dumps(versions))
    set_flax_flags(plan().flags)
    names.probe()
    usages.watch()
    deprecations.watch()
    watch_builds()
    for name, value in list(vars(nnx).items()):
        home = (getattr(value, "__module__", "") if isinstance(value, FunctionType) else "") or ""
        if home.startswith("flax.nnx.transforms"):
            setattr(nnx, name, transforming(f"nnx.{name}", usages.with_bound_methods(value)))
        elif home.startswith(GRAPH_MODULES):
            setattr(nnx, name, recorded("function", f"nnx.{name}", unsharing(value)))
    jax.jit = transforming("jax.jit", jax.jit)
    for name in READS:
        setattr(ArrayImpl, name, reading(getattr(ArrayImpl, name)))
    names.watch()


def name_of(kind: type) -> str:
    return f"nnx.{kind.__name__}" if kind.__module__.startswith("flax.") else kind.__name__


def watch_builds() -> None:
    meta: Any = next(each for each in type(nnx.Module).__mro__ if "__call__" in vars(each))
    build = meta.__call__

    @wraps(build)
    def building(kind: type, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if kind not in watched:
            watch_methods(kind)
        built = record("build", name_of(kind), partial(build, kind), args, kwargs)
        usages.note_filled_containers(built)
        if plan().nudge:
            nudge(built)
        return built

    meta.__call__ = building


def watch_methods(kind: type) -> None:
    for base in {*kind.__mro__} - {*watched}:
        watched.add(base)
        if isinstance(base, type(object_type())):
            for name, method in list(vars(base).items()):
                if isinstance(method, FunctionType) and (name == "__call__" or name[0] != "_"):
                    setattr(base, name, recorded("method", f"{name_of(base)}.{name}", method))


def nudge(built: Any) -> None:
    for path, variable in variables_in(built).items():
        x = read_raw(variable)
        is_own = "/" not in path and isinstance(x, jax.Array)
        if is_own and x.dtype in (np.float32, np.float64):
            write_raw(variable, x * float(1 + 2 * np.finfo(x.dtype).eps))


def transforming(name: str, transform: Function) -> Function:
    """The transform, with the calls of what it returns on record."""

    @wraps(transform)
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if not log.is_outside(log.caller()):
            return transform(*args, **kwargs)
        result = record("transformed", name, transform, args, kwargs)
        if not callable(result) or isinstance(result, object_type() | type):
            return result
        if not (any(map(callable, [*args[:1], *kwargs.values()])) and hasattr(result, "__name__")):
            return transforming(name, result)  # a decorator with options
        if isinstance(result, FunctionType) or name == "jax.jit":
            return with_methods_of(result, recorded("transformed", f"{name}(...)", result))
        if (kind := type(result)) not in watched and kind.__module__.startswith("flax."):
            watched.add(kind)
            kind.__call__ = as_function(f"{name}(...)", kind.__call__)
        return result

    return stand_in


def as_function(name: str, call: Function) -> Function:
    """The object is no argument, since other releases return a function in its place."""

    @wraps(call)
    def stand_in(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return record("transformed", name, partial(call, self), args, kwargs)

    return stand_in


def with_methods_of(original: Any, stand_in: Function) -> Function:
    for name in ("lower", "trace", "eval_shape", "clear_cache", "_cache_size"):
        if hasattr(original, name):
            setattr(stand_in, name, getattr(original, name))
    return update_wrapper(stand_in, original)


def unsharing(function: Function) -> Function:
    """At the places that the plan names, the result gets Variables of its own."""

    @wraps(function)
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if f"nnx.{function.__name__} {log.places(log.stack())[0]}" not in plan().unshare:
            return result
        graphdef, state = split(result)
        return merge(graphdef, jax.tree.map(lambda x: x, state))

    return stand_in if plan().unshare else function


def reading(method: Function) -> Function:
    """What the program prints or decides on may have passed through no other recorded call."""

    @wraps(method)
    def stand_in(array: Any, *args: Any) -> Any:
        if visit := visits.next("a value"):
            with visits:
                if on_host(array) is not None:
                    write_call("read", "a value", visit, outputs={"result": fingerprint(array)})
        return method(array, *args)

    return stand_in
