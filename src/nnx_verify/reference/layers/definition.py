"""What the definitions of all layers share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np

# Nested like the layer's attributes. A definition updates its running statistics in place.
Weights = dict[Any, Any]
Axes = int | tuple[int, ...]
Wobble = Callable[..., Any]  # disturbs an array by one rounding, in a dtype or the working one


def unmoved(x: Any, dtype: str | None = None) -> Any:
    return x


@dataclass(frozen=True)
class Slot:
    """A Variable that a layer holds."""

    shape: tuple[int, ...]
    dtype: str
    kind: str = "Param"
    init: Any = None  # the initialiser that the caller gave for it, or a fixed number
    metadata: Mapping[str, Any] = field(default_factory=dict)
    hooks: tuple[str, ...] = ()  # the options whose functions must be handed this array


@dataclass(kw_only=True)
class Definition:
    """The fields of a subclass are the layer's options, with their documented defaults.

    A result is NaN wherever the documentation leaves it open, as on padding.
    """

    # Initialisers, metadata and hooks, which leave the mathematics alone.
    given: Mapping[str, Any] = field(default_factory=dict)
    # Applied where an implementation may lose more than the rounding of its inputs explains.
    wobble: Wobble = unmoved

    unkept: ClassVar[tuple[str, ...]] = ()  # options that do not become attributes
    computes_in_float32: ClassVar[bool] = False

    def attributes(self) -> dict[str, Any]:
        """The options that the layer keeps under their own names, other than nested layers."""
        names = {option.name for option in fields(self)} - {"given", "wobble", *self.unkept}
        kept = {name: getattr(self, name) for name in sorted(names)}
        return {name: value for name, value in kept.items() if not isinstance(value, Definition)}

    def slots(self) -> Weights:
        return {}

    def output_dtype(self, *inputs: str, **keywords: Any) -> Any:
        """The dtype of the output, or None if the documentation leaves it open."""
        return inputs[0]


@dataclass(kw_only=True)
class Parametric(Definition):
    dtype: str | None = None
    param_dtype: str = "float32"

    def output_dtype(self, *inputs: str, **keywords: Any) -> Any:
        params = [slot.dtype for slot in flat(self.slots()).values() if slot.kind == "Param"]
        return self.dtype or promoted(*inputs, *params)

    def slot(self, shape: Any, *roles: str, hooks: tuple[str, ...] = ("promote_dtype",)) -> Slot:
        """A Param set up by the options `ROLE_init` and `ROLE_metadata`; the first given wins."""
        init, metadata = (
            next(filter(None, (self.given.get(f"{role}_{aspect}") for role in roles)), None)
            for aspect in ("init", "metadata")
        )
        return Slot(as_tuple(shape), self.param_dtype, "Param", init, metadata or {}, hooks)


def promoted(*dtypes: str) -> str:
    """The narrowest inexact type that holds them all, by JAX's rules."""
    inexact = {dtype for dtype in dtypes if "float" in dtype or "complex" in dtype}
    if len(inexact) == 1:
        return inexact.pop()
    return "complex64" if "complex64" in inexact else "float32"


def flat(nest: Weights, at: tuple[Any, ...] = ()) -> dict[tuple[Any, ...], Any]:
    found: dict[tuple[Any, ...], Any] = {}
    for key, value in nest.items():
        found |= flat(value, (*at, key)) if isinstance(value, dict) else {(*at, key): value}
    return found


def as_tuple(value: Any, rank: int = 1) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,) * rank


def positive(axes: Axes, rank: int) -> tuple[int, ...]:
    return tuple(sorted({axis % rank for axis in as_tuple(axes)}))


def spread(values: Any, axes: tuple[int, ...], shape: tuple[int, ...]) -> Any:
    """`values` laid along `axes`, ready to broadcast against an array of `shape`."""
    return np.reshape(values, [size if axis in axes else 1 for axis, size in enumerate(shape)])
