"""Meshes over however many devices there are: four on the CPU, often one on an accelerator."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def devices() -> list[Any]:
    """One, two or four devices, so that an axis of length four always divides among them."""
    found = jax.devices()
    return found[: 4 if len(found) >= 4 else min(2, len(found))]


def grid() -> Mesh:
    """The devices on the axes "rows" and "cols"."""
    return Mesh(np.array(devices()).reshape(min(2, len(devices())), -1), ("rows", "cols"))


def on_grid(*names: str | None) -> NamedSharding:
    return NamedSharding(grid(), PartitionSpec(*names))
