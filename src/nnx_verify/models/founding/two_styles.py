"""One MLP, in both Linen styles and in NNX."""

from dataclasses import dataclass
from typing import Any

import jax
from flax import linen, nnx

from nnx_verify.flax_api import write
from nnx_verify.models.arrays import noise, on_device


class SetupMLP(linen.Module):
    hidden: int
    outputs: int

    def setup(self) -> None:
        self.HiddenLayer = linen.Dense(self.hidden)
        self.OutputLayer = linen.Dense(self.outputs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return linen.sigmoid(self.OutputLayer(linen.sigmoid(self.HiddenLayer(x))))


class CompactMLP(linen.Module):
    hidden: int
    outputs: int

    @linen.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = linen.sigmoid(linen.Dense(self.hidden, name="HiddenLayer")(x))
        return linen.sigmoid(linen.Dense(self.outputs, name="OutputLayer")(x))


class NnxMLP(nnx.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int, *, rngs: nnx.Rngs) -> None:
        self.HiddenLayer = nnx.Linear(inputs, hidden, rngs=rngs)
        self.OutputLayer = nnx.Linear(hidden, outputs, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return nnx.sigmoid(self.OutputLayer(nnx.sigmoid(self.HiddenLayer(x))))


def load_params(model: Any, params: dict[str, dict[str, Any]]) -> None:
    """Write a Linen parameter tree into a model with the same names."""
    for layer, entries in params.items():
        for name, value in entries.items():
            holder = getattr(model, layer)
            write(holder[name] if isinstance(holder, dict) else getattr(holder, name), value)


@dataclass(frozen=True)
class TwoStyles:
    seed: int = 0
    rows: tuple[tuple[float, ...], ...] = ((0.0,),)
    hidden: int = 1
    outputs: int = 1

    @property
    def input(self) -> jax.Array:
        return on_device(self.rows)

    def model(self, style: str = "compact") -> Any:
        return (CompactMLP if style == "compact" else SetupMLP)(self.hidden, self.outputs)

    def init(self, style: str = "compact") -> dict[str, Any]:
        return self.model(style).init(jax.random.key(self.seed), self.input)

    def trained_params(self) -> dict[str, dict[str, Any]]:
        """A parameter tree of noise, with biases that are not zero."""
        shapes = {
            "HiddenLayer": (len(self.rows[0]), self.hidden),
            "OutputLayer": (self.hidden, self.outputs),
        }
        return {
            name: {
                "kernel": on_device(noise(shape, self.seed + index)),
                "bias": on_device(noise(shape[1:], self.seed + index + 2)),
            }
            for index, (name, shape) in enumerate(shapes.items())
        }


XOR = TwoStyles(seed=42, rows=((0.0, 0.0), (0.0, 1.0), (1.0, 0.0), (1.0, 1.0)), hidden=3)
