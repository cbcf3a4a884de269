"""`relu(x W1 + b1) W2 + b2`: a network small enough to work out on paper."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
from flax import nnx

from nnx_verify.flax_api import write
from nnx_verify.models.arrays import on_device

Params = dict[str, dict[str, Any]]
Matrix = tuple[tuple[float, ...], ...]
Activation = Callable[[jax.Array], jax.Array]


def hidden_values(params: Params, x: jax.Array) -> jax.Array:
    return x @ params["hidden"]["kernel"] + params["hidden"]["bias"]


def predict(params: Params, x: jax.Array, activation: Activation = jax.nn.relu) -> jax.Array:
    """The network as a pure function."""
    output = params["output"]
    return activation(hidden_values(params, x)) @ output["kernel"] + output["bias"]


class PaperNetwork(nnx.Module):
    """The network as an NNX module, holding the values of a parameter tree."""

    def __init__(self, params: Params, activation: Activation = nnx.relu) -> None:
        self.hidden = linear_holding(**params["hidden"])
        self.output = linear_holding(**params["output"])
        self.activation = activation

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.output(self.activation(self.hidden(x)))


def linear_holding(kernel: jax.Array, bias: jax.Array) -> nnx.Linear:
    layer = nnx.Linear(*kernel.shape, kernel_init=nnx.initializers.zeros, rngs=nnx.Rngs(0))
    write(layer.kernel, kernel)
    write(layer.bias, bias)
    return layer


@dataclass(frozen=True)
class Paper:
    """The defaults are the worked example."""

    rows: Matrix = ((1.0, 0.0), (0.0, 1.0), (1.0, 1.0))
    w1: Matrix = ((1.0, 0.5), (0.5, 1.0))
    b1: tuple[float, ...] = (0.0, 0.0)
    w2: Matrix = ((1.0,), (1.0,))
    b2: tuple[float, ...] = (0.0,)

    @property
    def input(self) -> jax.Array:
        return on_device(self.rows)

    def params(self) -> Params:
        """A fresh parameter tree."""
        return {
            "hidden": {"kernel": on_device(self.w1), "bias": on_device(self.b1)},
            "output": {"kernel": on_device(self.w2), "bias": on_device(self.b2)},
        }

    def build(self) -> PaperNetwork:
        return PaperNetwork(self.params())
