"""Programs over `nnx.Rngs`, and the keys that they issue."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.flax_api import graph_mode, read
from nnx_verify.snapshots import to_numpy

STREAMS = ("default", "dropout")


def bits(key: Any) -> tuple[int, ...]:
    return tuple(to_numpy(key).ravel().tolist())


def repeats(keys: list[Any]) -> list[tuple[int, int]]:
    """For each key that came before, where it came first and where it comes again."""
    return [(keys.index(key), at) for at, key in enumerate(keys) if keys.index(key) < at]


def two_streams(seed: int = 0) -> nnx.Rngs:
    return nnx.Rngs(seed, dropout=seed + 1)


def shapes(rngs: nnx.Rngs) -> dict[str, tuple[int, ...]]:
    """Each stream's shape, which its key and its count must agree on."""
    found = {name: (read(rngs[name].key).shape, read(rngs[name].count).shape) for name in STREAMS}
    assert all(key == count for key, count in found.values()), found
    return {name: key for name, (key, _) in found.items()}


def next_keys(stream: Any) -> list[tuple[int, ...]]:
    """One draw from each lane of a stream, as `vmap` would make them."""
    keys, counts = to_numpy(read(stream.key)), np.asarray(read(stream.count))
    if not counts.shape:
        return [bits(stream())]
    lanes = [nnx.Rngs(jax.device_put(keys[index])) for index in np.ndindex(counts.shape)]
    return [bits(lane()) for lane in lanes]


@dataclass(frozen=True)
class Move:
    """One step of a program, on one of the `Rngs` made so far."""

    op: str
    on: int = 0
    only: str | None = None

    def run(self, pool: list[nnx.Rngs]) -> list[tuple[int, ...]]:
        """The keys that it issues."""
        rngs, chosen = pool[self.on % len(pool)], [self.only] if self.only else list(STREAMS)
        if self.op == "draw":
            return [bits(rngs[name]()) for name in chosen]
        if self.op == "fork":
            pool.append(rngs.fork())
            return []
        if self.op in ("split_rngs", "fork_rngs"):
            options = {"splits": 2, "only": self.only or ...} if self.op == "split_rngs" else {}
            backups = getattr(nnx, self.op)(rngs, **options)
            issued = [key for name in chosen for key in next_keys(rngs[name])]
            nnx.restore_rngs(backups)
            return issued
        if self.op == "with_rngs":
            with graph_mode(updates=False):
                made = nnx.with_rngs(rngs, split={self.only or ...: 2})
        else:
            sizes = {self.only: 2} if self.only else 2
            made = rngs.split(sizes) if self.op == "split" else rngs.fork(split=sizes)
        return [key for name in STREAMS for key in next_keys(made[name])]
