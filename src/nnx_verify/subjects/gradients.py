"""The gradient of a loss that depends on every output, compiled once for all laws."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from nnx_verify.snapshots import is_inexact, on_host
from nnx_verify.subjects.calls import Arrays
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.values import uniform


def loss_weights(outputs: dict[str, Any]) -> dict[str, Any]:
    """Unequal, since a softmax sums to a constant; none for entries that are masked by infinity."""
    return {
        path: np.asarray((uniform(x.shape, path) - 0.5) * np.isfinite(on_host(x)), x.dtype)
        for path, x in outputs.items()
        if is_inexact(x)
    }


def loss_of(outputs: dict[str, Any], weights: dict[str, Any]) -> Any:
    terms = (
        jnp.where(weight != 0, weight * outputs[path], 0).real.astype(float).sum()
        for path, weight in weights.items()
    )
    return sum(terms, jnp.zeros(()))


def gradients(specimen: Specimen, model: Any, arrays: Arrays | None = None) -> Any:
    """What `nnx.grad` gives for a model of this specimen."""
    graphdef, state = nnx.split(model)
    held, structure = jax.tree.flatten(state)

    def differentiate(held: Arrays, arrays: Arrays, weights: dict[str, Any]) -> Any:
        inner = nnx.merge(graphdef, structure.unflatten(held))
        return nnx.grad(lambda model: loss_of(specimen.run(model, arrays), weights))(inner)

    arguments = held, arrays or specimen.arrays, loss_weights(specimen.eager.results[0].outputs)
    try:
        return specimen.run_compiled("grad", differentiate, *arguments)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):  # it needs concrete values
        return differentiate(*arguments)
