"""An Optax rule that trains two weights, with NNX and without."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import optax
from flax import nnx

from nnx_verify.assertions import NothingToCheck
from nnx_verify.flax_api import optimizer_step
from nnx_verify.models.arrays import noise
from nnx_verify.models.optax_rules import optax_rule, step_arguments
from nnx_verify.models.training import Shelf
from nnx_verify.snapshots import Path, arrays_in

WEIGHTS = {"p0": noise((4, 4), 0), "p1": noise((4, 4), 1)}


@contextmanager
def without_nnx(rule: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise NothingToCheck(f"{rule} fails here with no NNX: {error!r:.200}") from error


def plain_start(rule: str, put: Callable[[Any], Any]) -> dict[str, Any]:
    weights = {name: put(x) for name, x in WEIGHTS.items()}
    with without_nnx(rule):
        return {"weights": weights, "state": optax_rule(rule).init(weights)}


def plain_step(rule: str, weights: Any, state: Any) -> dict[str, Any]:
    grads, extra = step_arguments(rule, weights)
    with without_nnx(rule):
        updates, state = optax_rule(rule).update(grads, state, weights, **extra)
        return {"weights": optax.apply_updates(weights, updates), "state": state}


def nnx_start(rule: str, param: Callable[[Any], Any]) -> tuple[Any, Any]:
    model = Shelf()
    model.p0, model.p1 = map(param, WEIGHTS.values())
    return model, nnx.Optimizer(model, optax_rule(rule), wrt=nnx.Param)


def nnx_step(rule: str, model: Any, optimizer: Any) -> None:
    grads, extra = step_arguments(rule, nnx.state(model))
    optimizer_step(optimizer, model, grads, **extra)


def held_by(model: Any, optimizer: Any) -> dict[Path, Any]:
    return arrays_in({"weights": model, "state": optimizer.opt_state})
