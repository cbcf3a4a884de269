"""Release spellings that the any-module laws need."""

from typing import Any

from flax import nnx

from nnx_verify.flax_api import since


def is_node(x: Any) -> bool:
    """Whether `x` is a Module, an Rngs or another NNX object with attributes."""
    return isinstance(x, nnx.Pytree if since("0.11.1") else nnx.Object)


def write_raw(variable: Any, value: Any) -> None:
    """Store a value, past any hook."""
    if since("0.12.1"):
        variable.set_raw_value(value)
    else:
        variable.raw_value = value
