"""Each part of a value, with the expression that reaches it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nnx_verify.flax_api import attributes, is_object, is_variable, read_raw
from nnx_verify.snapshots import is_array

DEEPEST = 6


def parts_of(x: Any, text: str, depth: int = DEEPEST) -> Iterator[tuple[str, Any]]:
    yield text, x
    for step, part in steps_from(x) if depth else ():
        yield from parts_of(part, text + step, depth - 1)


def steps_from(x: Any) -> list[tuple[str, Any]]:
    if is_variable(x):
        value = read_raw(x)
        return [("[...]" if is_array(value) and hasattr(value, "__getitem__") else ".value", value)]
    if isinstance(x, Mapping):
        return [(f"[{key!r}]", x[key]) for key in x if isinstance(key, str | int | tuple)]
    if isinstance(x, Sequence) and not isinstance(x, str | bytes):
        return [(f"[{index}]", item) for index, item in enumerate(x)]
    fields = attributes(x) if is_object(x) else {}
    return [
        (f".{name}", part)
        for name, part in fields.items()
        if str(name).isidentifier() and name[0] != "_"
    ]
