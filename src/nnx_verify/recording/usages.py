"""Usages that a listed change refuses.

The old run notes each. The new one tries it, and where it is refused, applies the remedy and goes
on, so that one pass finds every line.
"""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import jax
from flax import nnx

from nnx_verify.flax_api import (
    check_attributes,
    eager_sharding,
    is_object,
    is_variable,
    object_type,
    set_metadata,
)
from nnx_verify.recording import log
from nnx_verify.recording.calls import Function
from nnx_verify.recording.plan import HELD_MODEL, plan
from nnx_verify.recording.summaries import leaves

PLAIN = (list, tuple, dict)
SHARDING = {"sharding", "sharding_names", "out_sharding"}
still_empty: dict[tuple[int, str], tuple[str, str]] = {}  # containers, by owner and name


def guarded(
    function: Function, change: str, applies: Callable[..., object], remedy: Function
) -> Any:
    """`remedy` takes the function before the arguments."""

    @wraps(function)
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if not applies(*args, **kwargs):
            return function(*args, **kwargs)
        log.write_once("usage", change)
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if not is_planned(change):
                raise
            log.write_once("refusal", change, f"{type(error).__name__}: {log.one_line(error)}")
        return remedy(function, *args, **kwargs)

    return stand_in if change in plan().watch else function


def guard(owner: type, name: str, change: str, applies: Any, remedy: Function) -> None:
    if change in plan().watch:
        setattr(owner, name, guarded(getattr(owner, name), change, applies, remedy))


def is_planned(change: str) -> bool:
    return bool(plan().repair) and f"{change} {log.places(log.stack())[0]}" in plan().repair


def is_direct() -> bool:
    return log.is_outside(log.caller())


def watch() -> None:
    watch_attributes()
    watch_variables()
    watch_optimizers()


def is_data(x: Any) -> bool:
    if type(x) in PLAIN:
        return any(map(is_data, x.values() if type(x) is dict else x))
    return is_object(x) or is_variable(x) or any(leaves(x))


def watch_attributes() -> None:
    def as_data(assign: Function, owner: Any, name: str, value: Any) -> None:
        assign(owner, name, nnx.data(value))

    def is_plain(owner: Any, name: str, value: Any) -> bool:
        return is_direct() and is_container(value) and is_data(value)

    def was_static(owner: Any, name: str, value: Any) -> bool:
        is_known = is_direct() and name in vars(owner) and not is_container(value)
        return is_known and is_data(value) and not is_data(vars(owner)[name])

    guard(object_type(), "__setattr__", "data-in-static-attribute", was_static, as_data)
    unchecked = object_type().__setattr__

    def checked(owner: Any, name: str, value: Any) -> None:
        unchecked(owner, name, value)
        if is_planned("plain-containers"):
            check_attributes(owner)

    assign = guarded(checked, "plain-containers", is_plain, as_data)

    def assigning(owner: Any, name: str, value: Any) -> None:
        __tracebackhide__ = True
        if type(value) in PLAIN and is_direct() and not is_data(value):
            if is_planned("plain-containers"):  # it will be filled, so try what it will hold
                assign(owner, name, [nnx.Param(jax.device_put(0.0))])
            elif log.caller().f_code.co_name in ("__init__", "__post_init__"):
                still_empty[id(owner), name] = log.places(log.stack())
        assign(owner, name, value)

    if "plain-containers" in plan().watch:
        object_type().__setattr__ = assigning


def is_container(x: Any) -> bool:
    return isinstance(x, PLAIN) or not (
        is_object(x) or jax.tree_util.all_leaves([x]) or is_variable(x) or x is None
    )


def note_filled_containers(built: Any) -> None:
    for name, value in vars(built).items() if still_empty else ():
        if (where := still_empty.pop((id(built), name), None)) and is_data(value):
            log.write_at("usage", "plain-containers", *where)


def watch_variables() -> None:
    def is_annotated(variable: Any, value: Any = None, **entries: Any) -> bool:
        entries = entries | (value.metadata if isinstance(value, nnx.VariableMetadata) else {})
        return any(map(entries.get, SHARDING)) and not isinstance(variable, nnx.OptState)

    def unsharded(make: Function, *args: Any, **kwargs: Any) -> None:
        with eager_sharding(False):
            make(*args, **kwargs)

    def is_metadata(variable: Any, name: str, value: Any) -> bool:
        return name not in ("value", "raw_value") and name[0] != "_" and is_direct()

    def as_metadata(_: Function, variable: Any, name: str, value: Any) -> None:
        set_metadata(variable, **{name: value})

    if any(each.startswith("eager-sharding") for each in plan().repair):
        # An optimizer's state takes on the annotations, and needs no edit of its own.
        make = nnx.Variable.__init__
        nnx.OptState.__init__ = lambda *args, **kwargs: unsharded(make, *args, **kwargs)
    guard(nnx.Variable, "__init__", "eager-sharding", is_annotated, unsharded)
    guard(nnx.Variable, "__setattr__", "metadata-assignment", is_metadata, as_metadata)


def watch_optimizers() -> None:
    make = nnx.Optimizer.__init__

    @wraps(make)
    def making(optimizer: Any, model: Any, *args: Any, **kwargs: Any) -> None:
        make(optimizer, model, *args, **kwargs)
        setattr(optimizer, HELD_MODEL, nnx.data(model))

    def with_wrt(make: Function, optimizer: Any, model: Any, tx: Any, wrt: Any = nnx.Param) -> None:
        make(optimizer, model, tx, wrt=wrt)

    def with_model(update: Function, optimizer: Any, grads: Any, **kwargs: Any) -> None:
        update(optimizer, getattr(optimizer, HELD_MODEL), grads, **kwargs)

    def lacks_wrt(*_: Any, **named: Any) -> bool:
        return "wrt" not in named

    def lacks_model(*args: Any, **_: Any) -> bool:
        return len(args) < 3

    def is_model(_: Any, name: str) -> bool:
        return name == "model" and is_direct()

    def held_model(get: Function, optimizer: Any, _: str) -> Any:
        return get(optimizer, HELD_MODEL)

    if any(each.startswith(("optimizer-update", "optimizer-model")) for each in plan().repair):
        nnx.Optimizer.__init__ = making
    guard(nnx.Optimizer, "__init__", "optimizer-needs-wrt", lacks_wrt, with_wrt)
    guard(nnx.Optimizer, "update", "optimizer-update-takes-model", lacks_model, with_model)
    guard(nnx.Optimizer, "__getattribute__", "optimizer-model-removed", is_model, held_model)


def with_bound_methods(transform: Function) -> Function:
    def is_bound(function: Any = None, *_: Any, **__: Any) -> bool:
        function = function.func if isinstance(function, partial) else function
        return inspect.ismethod(function) and is_object(function.__self__)

    def closed_over(transform: Function, method: Function, *args: Any, **kwargs: Any) -> Any:
        return transform(lambda *args, **kwargs: method(*args, **kwargs), *args, **kwargs)

    return guarded(transform, "bound-methods-refused", is_bound, closed_over)
