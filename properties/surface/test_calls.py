"""Short calls, as users write them, whose results have differed between releases."""

import dataclasses
import tomllib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from flax import linen, nnx
from jax.sharding import Mesh

from nnx_verify.engine.observation import outcome
from nnx_verify.flax_api import optimizer_step
from nnx_verify.models.arrays import on_device
from nnx_verify.models.objects.mirror import Holder
from nnx_verify.models.placement import typed
from nnx_verify.plugin.declarations import observation

CALLS = tomllib.loads(Path(__file__).with_name("calls.toml").read_text("utf-8"))


def with_mesh(action: Callable[[], Any]) -> Any:
    with jax.set_mesh(typed(Mesh(np.array(jax.devices()[:1]), ("x",)), explicit=True)):
        return action()


def result_of(call: str) -> Any:
    names = {"dataclasses": dataclasses, "jax": jax, "linen": linen, "nnx": nnx, "optax": optax}
    names |= {"Mapping": Mapping, "Module": Holder, "step": optimizer_step, "rngs": nnx.Rngs(0)}
    names |= {"x": on_device([1, 2]), "layer": nnx.Linear(2, 2, rngs=nnx.Rngs(1))}
    names |= {"with_mesh": with_mesh}
    statements, _, expression = call.rpartition("; ")
    exec(statements, names)
    return eval(expression, names)


@observation(list(CALLS))
def test_results(topic: str) -> dict[str, Any]:
    """What each of some short calls gives or raises."""
    return {call: outcome(partial(result_of, call)) for call in CALLS[topic]}
