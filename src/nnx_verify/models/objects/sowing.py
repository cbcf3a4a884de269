"""Layers that record their input, nested in each kind of container."""

from dataclasses import dataclass
from typing import Any

from flax import nnx

from nnx_verify.flax_api import data, read
from nnx_verify.models.arrays import on_device
from nnx_verify.models.objects.mirror import Holder
from nnx_verify.snapshots import children


class Sower(nnx.Module):
    """Doubles its input. It sows a constant, which no transform batches."""

    def __init__(self, expects: float, perturb: bool) -> None:
        self.expects, self.perturbs = nnx.Param(on_device(expects)), perturb

    def __call__(self, x: Any) -> Any:
        self.sow(nnx.Intermediate, "seen", read(self.expects))
        return 2 * (self.perturb("spot", x) if self.perturbs else x)


class Chain(nnx.Module):
    def __init__(self, held: Any) -> None:
        self.held = held

    def __call__(self, x: Any) -> Any:
        if isinstance(self.held, nnx.Sequential):
            return self.held(x)
        for _, layer in children(self.held):
            x = layer(x) if isinstance(layer, Sower) else x
        return x


@dataclass(frozen=True)
class Nesting:
    container: str = "attribute"
    length: int = 1

    def build(self, perturb: bool = False) -> Chain:
        layers = [Sower(2**index, perturb) for index in range(self.length)]
        if self.container in ("attribute", "Dict"):
            held = nnx.Dict() if self.container == "Dict" else Holder()
            for index, layer in enumerate(layers):
                setattr(held, f"layer{index}", layer)
            return Chain(held)
        if self.container == "Sequential":
            return Chain(nnx.Sequential(*layers))
        return Chain(nnx.List(layers) if self.container == "List" else data(layers))

    def inputs_seen(self) -> dict[tuple[Any, ...], tuple[float]]:
        """What each layer sows when the chain is given 1."""
        named = self.container in ("attribute", "Dict")
        above = ("held", "layers") if self.container == "Sequential" else ("held",)
        return {
            (*above, f"layer{index}" if named else index, "seen"): (2.0**index,)
            for index in range(self.length)
        }
