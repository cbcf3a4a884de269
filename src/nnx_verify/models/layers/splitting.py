"""The weights and inputs of a case, divided among devices."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from nnx_verify.models.placement import typed

AXIS = "devices"


def line_of(devices: int, explicit: bool) -> Mesh:
    return typed(Mesh(np.array(jax.devices("cpu")[:devices]), (AXIS,)), explicit)


def parts_of(size: int) -> int:
    """Into how many equal parts the simulated devices can divide an axis.

    Never four: the compiler may then choose two by two, which some JAX releases cannot express.
    """
    return max(parts for parts in (1, 2, 3) if size % parts == 0)


def divisible_axes(arrays: Any) -> list[tuple[int, int, int]]:
    """The number of each array, an axis of it, and how many parts that has."""
    return [
        (number, axis, parts_of(size))
        for number, x in enumerate(jax.tree.leaves(arrays))
        for axis, size in enumerate(x.shape)
        if parts_of(size) > 1
    ]


def divided(arrays: Any, mesh: Mesh, axes: dict[int, int]) -> Any:
    """On the mesh: the arrays with these numbers divided along an axis each, the others whole."""
    found, structure = jax.tree.flatten(arrays)
    specs = [[*[None] * axes[at], AXIS] if at in axes else [] for at in range(len(found))]
    shardings = [NamedSharding(mesh, PartitionSpec(*spec)) for spec in specs]
    return structure.unflatten(jax.device_put(found, shardings))
