"""Edits that apply alike to Python's containers and to NNX's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from flax import nnx

from nnx_verify.flax_api import is_variable, read
from nnx_verify.models.arrays import on_device


@dataclass(frozen=True)
class Edit:
    op: str
    at: Any = 0  # an index, a key, or the bounds of a slice


def item(number: int, static: bool = False) -> Any:
    """A Param, or something static as a function is. Either can be told by its number."""
    return f"function {number}" if static else nnx.Param(on_device(number))


def items(length: int, mixed: bool = False, start: int = 0) -> list[Any]:
    """Params, or if `mixed` Params and static items in turn."""
    return [item(i, static=mixed and i % 2 == 1) for i in range(start, start + length)]


def label(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return [label(part) for part in x]
    if is_variable(x):
        return f"Param {read(x)}"
    return "a method" if callable(x) else x


def history(container: Any, edits: list[Edit], mixed: bool = False) -> list[dict[str, Any]]:
    """Make the edits, and give the container's length and contents before them and after each."""

    def seen(result: Any) -> dict[str, Any]:
        held = container.items() if isinstance(container, Mapping) else container
        return {"result": result, "length": len(container), "contents": label(list(held))}

    steps = zip(edits, items(len(edits), mixed, start=100), strict=True)
    return [seen(None), *(seen(result_of(edit, container, new)) for edit, new in steps)]


def result_of(edit: Edit, container: Any, new: Any) -> Any:
    """What the edit returns, or the lookup error that it raises."""
    at = slice(*edit.at) if isinstance(edit.at, tuple) else edit.at
    try:
        match edit.op:
            case "append":
                return container.append(new)
            case "extend":
                return container.extend([new])
            case "update":
                return container.update({at: new})
            case "reverse" | "clear":
                return getattr(container, edit.op)()
            case "set" if isinstance(at, slice):
                return container.__setitem__(at, [*container[at], new][1:])
            case "set":
                return container.__setitem__(at, new)
            case "insert" | "setdefault" | "get":
                return label(getattr(container, edit.op)(at, new))
        return label(getattr(container, edit.op)(at))
    except LookupError as error:
        return type(error).__name__
