"""`bridge.Module` runs Linen-style code on NNX."""

from typing import Any

import jax
from flax import linen
from flax.nnx import bridge
from hypothesis import strategies as st

from nnx_verify.assertions import assert_close
from nnx_verify.flax_api import read, write
from nnx_verify.models.arrays import noise, on_device
from nnx_verify.models.bridges import LinenCell, LinenNet, NnxCell, NnxNet, linen_leaves
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.scalars import flags


def stack_in_linen(depth: int) -> Any:
    class Stack(linen.Module):
        depth: int

        @linen.compact
        def __call__(self, x: Any) -> Any:
            total = self.variable("batch_stats", "total", on_device, [1, 2, 3])
            total.value += x * self.param("scale", lambda _: on_device(noise((3,), self.depth)))
            return sum((Stack(depth)(total.value) for depth in range(self.depth)), total.value)

    return Stack(depth)


def stack_in_bridge(depth: int) -> Any:
    class Stack(bridge.Module):
        depth: int

        @bridge.compact
        def __call__(self, x: Any) -> Any:
            total = self.variable("batch_stats", "total", on_device, [1, 2, 3])
            scale = self.param("scale", lambda _: on_device(noise((3,), self.depth)))
            write(total, read(total) + x * read(scale))
            return sum((Stack(depth)(read(total)) for depth in range(self.depth)), read(total))

    return Stack(depth)


@law(st.integers(0, 2), examples=4, needs=["nnx.bridge.Module"])
def test_equals_linen(depth: int) -> None:
    """A compact module names, initialises and updates its variables as its Linen twin does."""
    x, results = on_device(noise((3,))), []
    for module in (stack_in_bridge(depth), stack_in_linen(depth)):
        fresh = module.init(jax.random.key(0), x)
        moved = jax.tree.map(lambda value: value + 1.0, fresh)
        output, changed = module.apply(moved, x, mutable=True)
        results.append((linen_leaves(fresh), output, linen_leaves(changed)))
    assert_close(*results)


@law(flags(), examples=3, needs=["nnx.bridge.nnx_in_bridge_mdl"])
def test_hosts_linen_and_nnx(from_linen: bool) -> None:
    """A Linen or NNX submodule keeps its variables under its name, and computes with them."""

    class Host(bridge.Module):
        @bridge.compact
        def __call__(self, x: Any) -> Any:
            if from_linen:
                return bridge.linen_in_bridge_mdl(LinenCell(LinenNet()), name="guest")(x)
            return bridge.nnx_in_bridge_mdl(lambda rngs: NnxCell(NnxNet()), name="guest")(x)

    x, scale, total = (on_device(noise((3,), seed)) for seed in (1, 2, 3))
    variables = Host().init(jax.random.key(0), x)
    assert_close(variables["params"], {"guest": {"scale": noise((3,))}})
    given = {"params": {"guest": {"scale": scale}}, "batch_stats": {"guest": {"total": total}}}
    output, changed = Host().apply(given, x, mutable=["batch_stats"])
    assert_close(changed["batch_stats"], {"guest": {"total": total + x * scale}})
    assert_close(output, x * scale + (total + x * scale))
