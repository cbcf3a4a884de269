"""Warm-starting a longer stack of Linear layers from a shorter one."""

from dataclasses import dataclass
from typing import Any, Literal

import jax
import optax
from flax import nnx

from nnx_verify.flax_api import assign, module_list, optimizer_step, read
from nnx_verify.models.arrays import on_device, scramble
from nnx_verify.models.founding.arguments import LARGEST_SEED, input_array, whole_number

SEED_OFFSET = 1000


class LinearStack(nnx.Module):
    """Linear layers with no activations. The first maps the input width to `features`."""

    def __init__(self, inputs: int, features: int, depth: int, *, rngs: nnx.Rngs) -> None:
        widths = [inputs] + [features] * (depth - 1)
        self.layers = module_list(nnx.Linear(width, features, rngs=rngs) for width in widths)

    def __call__(self, x: jax.Array) -> jax.Array:
        for layer in self.layers:
            x = layer(x)
        return x


def copy_layers(
    source: LinearStack, target: LinearStack, names: tuple[str, ...] = ("kernel", "bias")
) -> None:
    """Copy each of the source's layers, by value, into the target's layer at the same index."""
    for old, new in zip(source.layers, target.layers, strict=False):
        for name in names:
            assign(getattr(new, name), read(getattr(old, name)))


def add_layer_warm_start(
    seed: float, x: Any, num_old_layers: float, num_extra_layers: float, features: float
) -> jax.Array:
    """Copy a stack built from `seed` into a longer one built from `seed + 1000`; apply it to `x`.

    Scalars may be floats.

    Raises:
        ValueError: naming the argument that is outside its domain.
    """
    x = input_array("x", x)
    case = WarmStart(
        seed=whole_number("seed", seed, least=0, most=LARGEST_SEED),
        x=(0.0,) * x.shape[-1],
        old=whole_number("num_old_layers", num_old_layers, least=1),
        extra=whole_number("num_extra_layers", num_extra_layers, least=0),
        features=whole_number("features", features, least=1),
    )
    source, target = case.build()
    copy_layers(source, target)
    return target(x)


@dataclass(frozen=True)
class WarmStart:
    seed: int = 0
    x: tuple[float, ...] = (0.0,)
    old: int = 1
    extra: int = 0
    features: int = 1

    @property
    def input(self) -> jax.Array:
        return on_device(self.x)

    def stack(self, depth: int, seed: int) -> LinearStack:
        return LinearStack(len(self.x), self.features, depth, rngs=nnx.Rngs(seed))

    def build(self) -> tuple[LinearStack, LinearStack]:
        """The small stack and the long one, both fresh."""
        long = self.stack(self.old + self.extra, self.seed + SEED_OFFSET)
        return self.stack(self.old, self.seed), long

    def build_trained(self) -> tuple[LinearStack, LinearStack]:
        """As `build`, but the small stack's biases are not zero, so a forgotten one shows."""
        source, target = self.build()
        scramble(source, self.seed)
        return source, target


REFERENCE_START = WarmStart(seed=0, x=(1.0, 2.0, 3.0), old=2, extra=1, features=4)


@dataclass(frozen=True)
class Write:
    """A change to every Param of a stack."""

    how: Literal["assignment", "optimizer", "jit"] = "assignment"

    def apply(self, stack: LinearStack) -> None:
        if self.how == "optimizer":
            grads = jax.tree.map(lambda x: x * 0 + 1, nnx.state(stack, nnx.Param))
            optimizer_step(nnx.Optimizer(stack, optax.sgd(1.0), wrt=nnx.Param), stack, grads)
        else:
            for layer in stack.layers:
                (jitted_increment if self.how == "jit" else increment)(layer)


def increment(layer: nnx.Linear) -> None:
    assign(layer.kernel, read(layer.kernel) + 1)
    assign(layer.bias, read(layer.bias) + 1)


def jitted_increment(layer: nnx.Linear) -> None:
    nnx.jit(increment)(layer)
