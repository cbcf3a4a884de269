"""A whole case as one function of its arrays, so that it costs one compilation, or only a trace."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np
from flax import nnx

from nnx_verify.flax_api import is_variable, read_raw, write
from nnx_verify.models.layers.case import LayerCase, Sightings
from nnx_verify.models.layers.oracle import weights_for
from nnx_verify.reference.layers.definition import Weights
from nnx_verify.snapshots import leaves, path_text

Result = TypeVar("Result")


def load(node: Any, weights: Weights) -> Any:
    for key, value in weights.items():
        child = node[key] if isinstance(key, tuple) else getattr(node, key)
        if isinstance(value, dict):
            load(child, value)
        elif is_variable(child):
            write(child, value)
        else:
            node[key] = value
    return node


def run(
    case: LayerCase, weights: Weights, arrays: Any, seen: Sightings | None = None
) -> dict[str, Any]:
    """The output, and the statistics and intermediates that the layer holds after the call."""
    layer = load(case.build(seen=seen), weights)
    output = case.call(layer, arrays, seen)
    kept = (nnx.BatchStat, nnx.Intermediate)
    return {
        "output": output,
        "state": {path: read_raw(x) for path, x in leaves(layer) if isinstance(x, kept)},
    }


def equations(jaxpr: Any) -> Iterator[Any]:
    """Each operation of a traced program, however deep."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in jax.tree.leaves(list(equation.params.values())):
            if hasattr(inner, "eqns"):
                yield from equations(inner)


def computed(case: LayerCase, weights: Weights, arrays: Any) -> dict[str, Any]:
    return jax.jit(partial(run, case))(weights, arrays)


def traced(case: LayerCase, seen: Sightings | None = None) -> tuple[Any, dict[str, Any]]:
    """The program of a case, and the shapes and dtypes of its results."""
    trace = jax.make_jaxpr(partial(run, case, seen=seen), return_shape=True)
    return trace(weights_for(case), case.arrays())


def decoded(layer: Any, tokens: Any, mask: Any = None, **keywords: Any) -> np.ndarray:
    """The outputs of an attention layer that is fed one token at a time, in one compilation."""
    graphdef, state = nnx.split(layer)

    @jax.jit
    def step(state: Any, token: Any, row: Any) -> Any:
        layer = nnx.merge(graphdef, state)
        return layer(token, mask=row, **keywords), nnx.state(layer)

    outputs = []
    for time in range(tokens.shape[-2]):
        now = (..., slice(time, time + 1), slice(None))
        output, state = step(state, tokens[now], None if mask is None else mask[now])
        outputs.append(np.asarray(output))
    return np.concatenate(outputs, -2)


def param_dtypes(case: LayerCase) -> dict[str, str]:
    """Of a layer with its own initialisers, lowered since only then some refuse a dtype."""

    def params() -> dict[str, Any]:
        held = leaves(case.build(blank=False))
        return {path_text(path): read_raw(x) for path, x in held if isinstance(x, nnx.Param)}

    built = jax.jit(params).lower().out_info
    return {path: str(param.dtype) for path, param in built.items() if param is not None}


def abstractly(action: Callable[[], Result]) -> Result:
    """Run `action` in a trace, where JAX compiles nothing. Its result must hold no traced value."""
    results = []
    jax.eval_shape(lambda: results.append(action()))
    return results[0]
