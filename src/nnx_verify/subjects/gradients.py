"""The gradient of a loss that depends on every output, compiled once for all laws."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from nnx_verify.snapshots import is_inexact, on_host
from nnx_verify.subjects.calls import Arrays
from nnx_verify.subjects.checkpoints import by_path
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.values import is_continuous, uniform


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


def slopes(
    specimen: Specimen, weights: dict[str, Any], model: Any, arrays: Arrays
) -> dict[str, Any]:
    """The gradients of the Params and of the continuous inputs, by path."""
    free = {n: arrays[n] for n, x in enumerate(specimen.arrays) if is_continuous(x)}

    def loss(model: Any, free: dict[int, Any]) -> Any:
        return loss_of(specimen.run(model, [free.get(n, x) for n, x in enumerate(arrays)]), weights)

    of_params, of_inputs = nnx.grad(loss, argnums=(0, 1))(model, free)
    return by_path(of_params) | {f"input/{n}": x for n, x in of_inputs.items()}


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
