"""What a value is to a transcript: ours or Flax's, worth a name, and which."""

import inspect
from collections.abc import Iterator
from itertools import count
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.flax_api import is_variable, read_raw
from nnx_verify.snapshots import is_array, is_key
from nnx_verify.transcripts.rewriting import is_our_file
from nnx_verify.transcripts.spelling import (
    is_plain,
    public_names,
)

NOUNS = {
    nnx.Rngs: "rngs",
    nnx.Optimizer: "optimizer",
    nnx.Metric: "metric",
    nnx.Module: "model",
    nnx.Variable: "variable",
    nnx.State: "state",
    nnx.GraphDef: "graphdef",
}


def is_shared(x: Any) -> bool:
    """Whether one object serves wherever this value is needed, so that its id says nothing."""
    is_simple = is_plain(x) or (type(x) is tuple and all(map(is_plain, x)))
    return is_simple or isinstance(x, type | np.dtype) or id(x) in public_names()


def parameters_of(function: Any) -> Iterator[str]:
    """Its own names, since a transform's options may refer to them."""
    parameters = inspect.signature(function).parameters.values()
    yield from (each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)
    yield from (f"arg{number}" for number in count())


def is_array_access(name: str, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if kwargs or name not in ("get_value", "get_raw_value", "set_value") or not is_variable(owner):
        return False
    types = {
        (x.shape, x.dtype) if isinstance(x, jax.Array) else None for x in (read_raw(owner), *args)
    }
    return len(types) == 1 and None not in types


def is_ours(function: Any) -> bool:
    function = function.__func__ if inspect.ismethod(function) else function
    return inspect.isfunction(function) and is_our_file(function.__code__.co_filename)


def is_our_class(kind: type) -> bool:
    is_nnx = issubclass(kind, nnx.Module | nnx.Variable)
    return is_nnx and not kind.__module__.startswith("flax.")


def noun_for(x: Any) -> str:
    usual = "key" if is_key(x) else "x" if is_array(x) else "f" if callable(x) else "result"
    return next((noun for kind, noun in NOUNS.items() if isinstance(x, kind)), usual)
