"""Release spellings for training and the Linen bridges."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import flax

from nnx_verify.flax_api import ARRIVALS, since

ARRIVALS.update(
    {
        "nnx.Optimizer.update(**kwargs)": "0.10.2",
        "nnx.bridge.Module": "0.10.4",
        "nnx.bridge.ToNNX.__getattr__": "0.10.7",
        "nnx.bridge.ToNNX(rngs=key)": "0.12.0",
        "nnx.Optimizer.update() -> updates": "0.12.7",
        "nnx.Param(optimizer_sharding)": "0.12.7",
    }
)


def graph_option(graph: bool | None) -> dict[str, Any]:
    """The `graph` argument of Optimizer and EMA, or nothing for the ambient mode."""
    return {} if graph is None else {"graph": graph}


@contextmanager
def sharding_as_metadata() -> Iterator[None]:
    """Let Variables carry sharding names with no mesh, as they could before 0.12."""
    flags = {"flax_always_shard_variable": False} if since("0.12.0") else {}
    before = {name: getattr(flax.config, name) for name in flags}
    try:
        for name, value in flags.items():
            flax.config.update(name, value)
        yield
    finally:
        for name, value in before.items():
            flax.config.update(name, value)
