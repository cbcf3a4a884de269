"""Laws about training and evaluation."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from nnx_verify.flax_api import optimizer_step, read_raw, write_raw
from nnx_verify.subjects.agreement import anywhere, differences, on_host, reject
from nnx_verify.subjects.contents import contents, is_inexact, path_text, variables
from nnx_verify.subjects.laws.building import layout
from nnx_verify.subjects.specimen import Arrays, Reference, Specimen
from nnx_verify.subjects.values import uniform


def call_leaves_params_alone(specimen: Specimen) -> None:
    """A call changes, adds and removes no Param."""
    model = specimen.fresh()
    before = contents(model, nnx.Param)
    for arrays in specimen.eager.calls:
        specimen.run(model, arrays)
        reject(differences(contents(model, nnx.Param), before), "after a call")


def eval_is_deterministic(specimen: Specimen) -> None:
    """In eval mode, the same inputs give the same outputs again."""
    first = Reference(specimen, [specimen.arrays], in_eval=True)
    model = specimen.in_eval(specimen.fresh())
    caches = [(cache, read_raw(cache)) for cache in variables(model, nnx.Cache).values()]
    for _ in range(3):
        first.assert_outputs(0, specimen.run_in_eval(model, specimen.arrays), "in another call")
        for cache, value in caches:  # a decoder is meant to move on
            write_raw(cache, value)


def eval_changes_no_state(specimen: Specimen) -> None:
    """In eval mode, a call changes nothing but caches, sown values and RNG counts."""
    model = specimen.in_eval(specimen.fresh())
    free = (nnx.Cache, nnx.Intermediate, nnx.RngState, getattr(nnx, "Perturbation", nnx.Cache))
    before = contents(model, without=free)
    specimen.run_in_eval(model, specimen.arrays)
    reject(differences(contents(model, without=free), before), "after a call in eval mode")


def gradients_are_finite(specimen: Specimen) -> None:
    """`nnx.grad` gives each Param a finite gradient of its own shape and dtype."""
    outputs = specimen.eager.results[0].outputs
    model = specimen.fresh()
    params = layout(nnx.state(model, nnx.Param))
    graphdef, state = nnx.split(model)
    held, structure = jax.tree.flatten(state)
    # Unequal weights, since a softmax sums to a constant; none for masked entries.
    weights = {
        path: np.asarray((uniform(x.shape, path) - 0.5) * np.isfinite(x), x.dtype)
        for path, x in zip(outputs, map(on_host, outputs.values()), strict=True)
        if is_inexact(outputs[path])
    }

    def differentiate(held: Arrays, arrays: Arrays, weights: dict[str, Any]) -> Any:
        def loss(model: Any) -> Any:
            got = specimen.run(model, arrays)
            terms = ((weights[path] * got[path]).sum().real.astype(np.float32) for path in weights)
            return sum(terms, jnp.zeros((), np.float32))

        return nnx.grad(loss)(nnx.merge(graphdef, structure.unflatten(held)))

    try:
        gradients = specimen.run_compiled("grad", differentiate, held, specimen.arrays, weights)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):  # it needs concrete values
        gradients = differentiate(held, specimen.arrays, weights)
    reject(differences(layout(gradients), params), "in the gradients")
    grads = contents(gradients)
    broken = [p for p, x in grads.items() if anywhere(lambda block: ~np.isfinite(block), x.value)]
    reject(dict.fromkeys(broken, "the gradient is not finite"))


def optimizer_step_touches_only_its_params(specimen: Specimen) -> None:
    """An optimizer step moves each Param that it was given, and nothing else."""
    model = specimen.fresh()
    params = variables(nnx.state(model, nnx.Param))
    paths = [p for p, x in params.items() if all(map(is_inexact, jax.tree.leaves(read_raw(x))))]
    for half in filter(None, [paths[::2], paths[1::2]]):
        assert_step_moves_only(model, set(half))


def assert_step_moves_only(model: Any, paths: set[str]) -> None:
    def chosen(path: tuple[Any, ...], _: Any) -> bool:
        return path_text(path) in paths

    before = contents(nnx.state(model))
    trained = contents(nnx.state(model, chosen))
    optimizer = nnx.Optimizer(model, optax.sgd(0.5), wrt=chosen)
    # With the weights as their own gradients, a step halves them.
    optimizer_step(optimizer, model, jax.tree.map(lambda x: x, nnx.state(model, chosen)))
    moved = differences(contents(nnx.state(model)), before)
    stuck = [p for p, x in trained.items() if p not in moved and anywhere(np.abs, x.value)]
    reject(dict.fromkeys(stuck, "the Param did not move"), "after a step")
    strays = {p: why for p, why in moved.items() if p not in trained or not why.startswith("value")}
    reject(strays, "after a step")
