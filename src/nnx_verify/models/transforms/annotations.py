"""A Variable with sharding names, and the rules that translate them."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from flax import nnx

from nnx_verify.flax_api import sharding_key
from nnx_verify.models.transforms.programs import ModuleWith


@dataclass(frozen=True)
class Annotation:
    axes: tuple[str | None, str | None] = ("rows", None)  # of the mesh, for each of the array's
    # Where each is said: as "itself", or by a logical name with a "local" or a "context" rule.
    sources: tuple[str, str] = ("itself", "itself")
    by_initializer: bool = False

    def rules_from(self, source: str) -> tuple[tuple[str, str | None], ...]:
        pairs = enumerate(zip(self.axes, self.sources, strict=True))
        return tuple((f"logical{index}", axis) for index, (axis, said) in pairs if said == source)

    def rules(self) -> AbstractContextManager[Any]:
        rules = self.rules_from("context")
        return nnx.logical_axis_rules(rules) if rules else nullcontext()

    def build(self) -> Any:
        pairs = enumerate(zip(self.axes, self.sources, strict=True))
        names = tuple(axis if said == "itself" else f"logical{i}" for i, (axis, said) in pairs)
        extra = {"sharding_rules": rules} if (rules := self.rules_from("local")) else {}
        if self.by_initializer:
            named = nnx.Param(nnx.with_partitioning(jnp.ones, names, **extra)((4, 4)))
        else:
            named = nnx.Param(jnp.ones((4, 4)), **{sharding_key(): names}, **extra)
        return ModuleWith(named=named, plain=nnx.BatchStat(jnp.ones((4, 4))))
