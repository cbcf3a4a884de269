"""Between the reference graph and real NNX objects, by constructors and attribute access alone."""

from collections import OrderedDict
from typing import Any

import numpy as np
from flax import nnx

from nnx_verify.flax_api import (
    OpaqueModule,
    data,
    has,
    is_object,
    is_variable,
    metadata,
    read_raw,
    variable_type,
)
from nnx_verify.models.arrays import on_device
from nnx_verify.reference.graphs import Bare, Box, Cell, describe, outline
from nnx_verify.snapshots import Path, children, is_array, leaves


class Holder(nnx.Module):
    def __init__(self, **attributes: Any) -> None:
        for name, value in attributes.items():
            setattr(self, name, value)


class Adapter(nnx.Param):
    pass


class Doubled(nnx.Variable):
    def on_get_value(self, value: Any) -> Any:
        return value * 2


def variable_class(kind: str) -> Any:
    return {"Adapter": Adapter, "Doubled": Doubled}.get(kind) or getattr(nnx, kind)


def realize(node: Any, made: dict[int, Any] | None = None) -> Any:
    made = {} if made is None else made
    if id(node) in made:
        return made[id(node)]
    if isinstance(node, Cell):
        made[id(node)] = variable_class(node.kind)(on_device(node.value), **node.metadata)
        return made[id(node)]
    if not isinstance(node, Box):
        return on_device(node.value) if isinstance(node, Bare) else node
    if node.kind in ("list", "tuple", "dict", "OrderedDict"):
        items = {key: realize(child, made) for key, child in node.children.items()}
        if node.kind in ("list", "tuple"):
            return list(items.values()) if node.kind == "list" else tuple(items.values())
        if node.kind == "dict":
            return items
        # Older releases walk it as it was filled, which decides a shared Variable's path.
        keys = items if has("ordered dicts walked by key") else sorted(items)
        return OrderedDict((key, items[key]) for key in keys)
    own = {"module": Holder, "opaque": OpaqueModule}
    real = made[id(node)] = (own.get(node.kind) or getattr(nnx, node.kind))()
    for key, child in node.children.items():
        value = realize(child, made)
        if isinstance(value, list | tuple | dict) and node.kind != "opaque":
            value = data(value)
        real.append(value) if node.kind == "List" else setattr(real, key, value)
    return real


def mirror(real: Any, seen: dict[int, Any] | None = None) -> Any:
    seen = {} if seen is None else seen
    if id(real) in seen:
        return seen[id(real)]
    if is_variable(real):
        own = {k: v for k, v in metadata(real).items() if not k.startswith("on_")}
        seen[id(real)] = Cell(variable_type(real).__name__, number(read_raw(real)), own)
        return seen[id(real)]
    if not (is_object(real) or isinstance(real, list | tuple | dict)):
        return Bare(number(real)) if is_array(real) else real
    name = type(real).__name__
    box = seen[id(real)] = Box({"Holder": "module", "OpaqueModule": "opaque"}.get(name, name))
    box.children = {key: mirror(child, seen) for key, child in children(real)}
    return box


def number(value: Any) -> Any:
    return np.asarray(value).tolist() if is_array(value) else repr(value)


def outline_of(real: Any) -> dict[Path, str]:
    return outline(mirror(real))


def listing_of(state: Any) -> dict[Path, str]:
    return {path: describe(mirror(leaf)) for path, leaf in leaves(state)}


def follow(real: Any, path: Path) -> Any:
    for key in path:
        real = dict(children(real))[key]
    return real
