"""How releases spell transforms and sharding differently."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import flax
import jax

from nnx_verify.flax_api import ARRIVALS, since

# Abilities that came without a new name. They belong in flax_arrivals.toml.
ARRIVALS.update(
    {
        "nnx.jit.lower": "0.10.7",
        "further entries in transform_metadata": "0.10.5",
        "Variables as arguments": "0.10.5",
        "arrays as attributes": "0.10.5",
        "refusal of bound methods": "0.12.1",
        "nnx.scan without updates": "0.12.6",
        "refusal of shared tangents": "0.12.6",
        "refusal of wrong prefixes": "0.12.7",
        "nnx.custom_vjp without updates": "0.12.8",
        "refusal of captured Variables": "0.12.8",
        "reuse of traced branches": "0.12.11",
    }
)


def mode_keywords(graph: bool, updates: bool) -> dict[str, bool]:
    """The keywords that ask a transform for a mode, as far as this release has them."""
    if since("0.12.6"):
        return {"graph": graph, "graph_updates": updates}
    return {"graph": graph} if since("0.12.5") else {}


def use_mesh(mesh: Any) -> AbstractContextManager[Any]:
    """Make `mesh` the current one, in the way that this release looks for it."""
    return jax.set_mesh(mesh) if since("0.11.2") else mesh


@contextmanager
def eager_sharding(on: bool) -> Iterator[None]:
    """Whether new Variables act on their sharding names. Before 0.12.0 they never did."""
    if not since("0.12.0"):
        yield
        return
    before = flax.config.flax_always_shard_variable
    flax.config.update("flax_always_shard_variable", on)
    try:
        yield
    finally:
        flax.config.update("flax_always_shard_variable", before)


def replication_check(on: bool) -> dict[str, bool]:
    """The keyword of `nnx.shard_map` that checks its `out_specs`."""
    return {"check_vma" if since("0.12.1") else "check_rep": on}
