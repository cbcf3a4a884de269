"""How releases spell transforms and sharding differently."""

from contextlib import AbstractContextManager
from typing import Any

import jax

from nnx_verify.flax_api import since


def use_mesh(mesh: Any) -> AbstractContextManager[Any]:
    """Make `mesh` the current one, in the way that this release looks for it."""
    return jax.set_mesh(mesh) if since("0.11.2") else mesh
