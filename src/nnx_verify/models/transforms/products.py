"""A product of Variables and an array, whose derivatives can be written down."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from flax import nnx

from nnx_verify.flax_api import read, write
from nnx_verify.models.transforms.programs import ModuleWith, concrete

# Powers of two and small primes: each product is exact, and no two slopes are equal.
POINT = {"weight": 3.0, "scale": 5.0, "other": 7.0, "x": 0.5, "calls": 1.0}


@dataclass(frozen=True)
class Product:
    """`f(model, other, x)`, which also counts its calls in `model.calls`."""

    tied: bool = False  # the weight has a second name, and is a factor under both
    other: str = "module"  # or a bare "param" or "stat"

    @property
    def factors(self) -> list[str]:
        return ["weight", "scale", "other", "x", *(["weight"] if self.tied else [])]

    def arguments(self, fill: Callable[[str], Any] = POINT.get) -> tuple[Any, Any, Any]:
        at = {name: concrete(fill(name)) for name in POINT}
        model = ModuleWith(
            weight=nnx.Param(at["weight"]),
            scale=nnx.BatchStat(at["scale"]),
            calls=nnx.Cache(at["calls"]),
        )
        if self.tied:
            model.weight_again = model.weight
        other = (nnx.BatchStat if self.other == "stat" else nnx.Param)(at["other"])
        return model, ModuleWith(other=other) if self.other == "module" else other, at["x"]

    def run(self, model: Any, other: Any, x: Any) -> Any:
        write(model.calls, read(model.calls) + 1)
        y = read(model.weight) * read(model.scale) * x
        y = y * read(other.other if self.other == "module" else other)
        return y * read(model.weight_again) if self.tied else y
