"""A model with a layer that exists only when a flag is set."""

from dataclasses import dataclass
from typing import Any

import jax
from flax import nnx

from nnx_verify.models.arrays import on_device
from nnx_verify.models.founding.arguments import (
    LARGEST_SEED,
    finite_number,
    input_array,
    whole_number,
)


class OptionalLayerModel(nnx.Module):
    """`linear1`, then `extra` if asked for, then `linear2`, built in that order."""

    def __init__(self, inputs: int, hidden: int, use_extra: bool, *, rngs: nnx.Rngs) -> None:
        self.linear1 = nnx.Linear(inputs, hidden, rngs=rngs)
        if use_extra:
            self.extra = nnx.Linear(hidden, hidden, rngs=rngs)
        self.linear2 = nnx.Linear(hidden, hidden, rngs=rngs)
        self.use_extra = use_extra

    def __call__(self, x: jax.Array, use_extra: Any = None) -> jax.Array:
        x = nnx.relu(self.linear1(x))
        if self.use_extra if use_extra is None else use_extra:
            x = nnx.relu(self.extra(x))
        return self.linear2(x)


def conditional_forward(seed: float, x: Any, hidden: float, use_extra: float) -> jax.Array:
    """Build an `OptionalLayerModel` from `seed` and apply it to `x`.

    Scalars may be floats; the extra layer is on when `use_extra >= 0.5`.

    Raises:
        ValueError: naming the argument that is outside its domain.
    """
    rngs = nnx.Rngs(whole_number("seed", seed, least=0, most=LARGEST_SEED))
    x = input_array("x", x)
    width = whole_number("hidden", hidden, least=1)
    flag = finite_number("use_extra", use_extra) >= 0.5
    return OptionalLayerModel(x.shape[-1], width, flag, rngs=rngs)(x)


@dataclass(frozen=True)
class OptionalLayer:
    seed: int = 0
    x: tuple[float, ...] = (0.0,)
    hidden: int = 1
    use_extra: bool = False

    @property
    def input(self) -> jax.Array:
        return on_device(self.x)

    def build(self, use_extra: Any = None) -> OptionalLayerModel:
        flag = self.use_extra if use_extra is None else use_extra
        return OptionalLayerModel(len(self.x), self.hidden, flag, rngs=nnx.Rngs(self.seed))

    def build_in_order(self, *names: str) -> dict[str, nnx.Linear]:
        """The named layers, from one `Rngs`. The first takes the input."""
        rngs, widths = nnx.Rngs(self.seed), [len(self.x)] + [self.hidden] * len(names)
        return {n: nnx.Linear(widths[i], self.hidden, rngs=rngs) for i, n in enumerate(names)}
