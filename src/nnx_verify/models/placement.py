"""Where a Variable lies on a mesh, and the ways of saying so."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import jax
from flax import nnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from nnx_verify.flax_api import sharding_key, use_mesh
from nnx_verify.models.transforms.meshes import grid
from nnx_verify.snapshots import Path, arrays_in


def typed(mesh: Mesh, explicit: bool) -> Mesh:
    if not explicit:
        return mesh
    kinds = (jax.sharding.AxisType.Explicit,) * len(mesh.axis_names)
    return Mesh(mesh.devices, mesh.axis_names, axis_types=kinds)


@dataclass(frozen=True)
class Placement:
    axes: tuple[str | None, str | None] = ("rows", None)  # of the mesh, for each of the array's
    by: str = "value"  # or metadata: names, initializer, rules, mesh, spec or sharding
    explicit: bool = False  # the mesh's axes
    transposed: bool = False  # the devices lie in another order

    @property
    def mesh(self) -> Mesh:
        mesh = grid()
        return typed(
            Mesh(mesh.devices.T, mesh.axis_names) if self.transposed else mesh, self.explicit
        )

    @property
    def sharding(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec(*self.axes))

    def context(self) -> AbstractContextManager[Any]:
        """A sharding brings its own mesh."""
        return nullcontext() if self.by == "sharding" else use_mesh(self.mesh)

    def put(self, array: Any) -> jax.Array:
        return jax.device_put(array, self.sharding)

    def variable(self, kind: Any, array: Any, **metadata: Any) -> Any:
        """Make it within `context`."""
        if self.by == "value":
            return kind(self.put(array), **metadata)
        if not isinstance(array, jax.Array):  # as an initialiser leaves it under the mesh
            array = replace(self, axes=(None, None)).put(array)
        if self.by == "initializer":
            return kind(nnx.with_partitioning(lambda: array, self.axes)(), **metadata)
        logical = ("first", "second")
        names, others = {
            "names": (self.axes, {}),
            "rules": (logical, {"sharding_rules": tuple(zip(logical, self.axes, strict=True))}),
            "mesh": (self.axes, {"mesh": self.mesh}),
            "spec": (self.sharding.spec, {}),
            "sharding": (self.sharding, {}),
        }[self.by]
        return kind(array, **{sharding_key(): names}, **others, **metadata)

    @property
    def split(self) -> tuple[Any, ...]:
        return split_by(self.sharding, 2)


def split_by(sharding: Any, rank: int) -> tuple[Any, ...]:
    """The mesh axis that divides each axis of an array, however the spec is spelt."""
    if not isinstance(sharding, NamedSharding):
        return (None,) * rank if sharding is None or sharding.is_fully_replicated else (sharding,)
    names = [
        name[0] if isinstance(name, tuple) and len(name) == 1 else name for name in sharding.spec
    ]
    names = [None if sharding.mesh.shape.get(name) == 1 else name for name in names]
    return (*names, *[None] * (rank - len(names)))


def splits(node: Any) -> dict[Path, tuple[Any, ...]]:
    """How each array, real or abstract, in a model or a State is divided."""
    held = arrays_in(node).items()
    return {path: split_by(getattr(x, "sharding", None), x.ndim) for path, x in held}
