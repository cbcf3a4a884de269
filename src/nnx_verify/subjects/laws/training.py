"""Laws about gradients and optimizer steps."""

from typing import Any

import jax
import numpy as np
import optax
from flax import nnx

from nnx_verify.assertions import NothingToCheck, assert_same, differences, reject
from nnx_verify.flax_api import optimizer_step, read_raw
from nnx_verify.snapshots import is_inexact, path_text
from nnx_verify.subjects.checkpoints import by_path
from nnx_verify.subjects.contents import (
    anywhere,
    contents,
    values_of,
    variables,
)
from nnx_verify.subjects.gradients import gradients
from nnx_verify.subjects.laws.building import is_unusable, layout
from nnx_verify.subjects.specimen import Specimen


def gradients_are_finite(specimen: Specimen) -> None:
    """`nnx.grad` gives each Param a finite gradient of its own shape and dtype."""
    for model, when in [
        (specimen.fresh(), ""),
        (specimen.builds.initial(), "at the initial weights"),
    ]:
        grads = gradients(specimen, model)
        assert_same(layout(grads), layout(nnx.state(model, nnx.Param)), "in the gradients")
        broken = [path for path, x in by_path(grads).items() if anywhere(is_unusable, x)]
        reject(dict.fromkeys(broken, "the gradient is not finite"), when)
        del grads


def optimizer_step_touches_only_its_params(specimen: Specimen) -> None:
    """An optimizer step moves each Param that it was given, and nothing else."""
    params = variables(nnx.state(specimen.fresh(), nnx.Param))
    paths = [p for p, x in params.items() if all(map(is_inexact, jax.tree.leaves(read_raw(x))))]
    if not paths:
        raise NothingToCheck("the model has no Param.")
    for half in filter(None, [paths[::2], paths[1::2]]):
        assert_step_moves_only(specimen.fresh(), set(half))


def assert_step_moves_only(model: Any, paths: set[str]) -> None:
    def chosen(path: tuple[Any, ...], _: Any) -> bool:
        return path_text(path) in paths

    before = contents(nnx.state(model))
    trained = values_of(contents(nnx.state(model, chosen)))
    optimizer = nnx.Optimizer(model, optax.identity(), wrt=chosen)
    # With the weights as their own updates, a step doubles them.
    optimizer_step(optimizer, model, jax.tree.map(lambda x: x, nnx.state(model, chosen)))
    moved = differences(contents(nnx.state(model)), before)
    stuck = [path for path, x in trained.items() if path not in moved and anywhere(np.abs, x)]
    reject(dict.fromkeys(stuck, "the Param did not move"), "after a step")
    strays = {p: why for p, why in moved.items() if p not in trained or not why.startswith("value")}
    reject(strays, "after a step")
