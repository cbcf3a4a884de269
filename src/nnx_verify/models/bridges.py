"""A small stateful network, written in Linen and in NNX, to carry over the bridges."""

from dataclasses import dataclass
from typing import Any

import jax
from flax import linen, nnx, struct
from flax.core import meta

from nnx_verify.flax_api import data, module_list, read, sharding_key, write
from nnx_verify.models.arrays import noise, on_device


def sample(seed: int = 0) -> Any:
    return on_device(noise((3,), seed))


class LabelBox(struct.PyTreeNode, meta.AxisMetadata):
    """A user's own metadata box, with just the methods that Linen asks for."""

    value: Any
    label: str = struct.field(pytree_node=False, default="")

    def unbox(self) -> Any:
        return self.value

    def replace_boxed(self, val: Any) -> Any:
        return self.replace(value=val)

    def add_axis(self, index: int, params: Any) -> Any:
        return self

    def remove_axis(self, index: int, params: Any) -> Any:
        return self


@dataclass(frozen=True)
class LinenNet:
    """Nested Linen modules. Each scales its input by a parameter and adds a running total."""

    depth: int = 0
    collection: str = "batch_stats"  # of the running total
    late: bool = False  # the total is made by the first call after `init`, as caches are
    box: str = "none"  # around the parameter: none, partitioned, logical or custom

    def options(self, call: str) -> dict[str, Any]:
        """The keywords of a call that may change the total, everything or nothing."""
        mutable = {"mutable": [self.collection], "all": True, "frozen": False}[call]
        return {"mutable": mutable} if mutable else {}

    def boxed(self, value: Any) -> Any:
        if self.box == "partitioned":
            return linen.Partitioned(value, ("columns",))
        if self.box == "logical":
            return linen.LogicallyPartitioned(value, ("embed",), rules=(("embed", "columns"),))
        return LabelBox(value, "mine") if self.box == "custom" else value


class LinenCell(linen.Module):
    net: LinenNet
    level: int = 0

    @linen.compact
    def __call__(self, x: Any, shift: float = 0.0) -> Any:
        net = self.net
        x = x * self.param("scale", lambda _: net.boxed(sample(self.level))) + shift
        writable = self.is_mutable_collection(net.collection) and not self.is_initializing()
        if writable or not net.late or self.has_variable(net.collection, "total"):
            total = self.variable(net.collection, "total", on_device, [1, 2, 3])
            if writable:
                total.value = total.value + x
            x = x + total.value
        return LinenCell(net, self.level + 1, name="inner")(x) if self.level < net.depth else x

    def twice(self, x: Any) -> Any:
        return 2 * self(x)


def linen_call(net: LinenNet, variables: Any, step: int, call: str) -> tuple[Any, Any]:
    """The output of one call in plain Linen, and all the variables after it."""
    result = LinenCell(net).apply(variables, sample(step), shift=0.5, **net.options(call))
    output, changes = result if net.options(call) else (result, {})
    return output, variables | changes


class LinenKeys(linen.Module):
    """Shows the random keys that it gets."""

    @linen.compact
    def __call__(self, *streams: str) -> Any:
        made = self.param("made", jax.random.key_data)
        return made, [jax.random.key_data(self.make_rng(stream)) for stream in streams]


@dataclass(frozen=True)
class NnxNet:
    """The same in NNX. The total is a Variable of the type `kind`."""

    depth: int = 0
    kind: str = "BatchStat"
    holder: str = "attribute"  # of each inner module: attribute, list or dict
    note: str | None = None  # metadata of the parameter
    sharded: bool = False

    def annotations(self) -> dict[str, Any]:
        names = {sharding_key(): ("columns",)} if self.sharded else {}
        return names | ({"note": self.note} if self.note else {})


class NnxCell(nnx.Module):
    def __init__(self, net: NnxNet, *, level: int = 0, rngs: Any = None) -> None:
        self.holder = net.holder if level < net.depth else None
        self.scale = nnx.Param(sample(level), **net.annotations())
        self.total = getattr(nnx, net.kind)(on_device([1, 2, 3]))
        if self.holder == "list":
            self.inner = module_list([NnxCell(net, level=level + 1)])
        elif self.holder:
            inner = NnxCell(net, level=level + 1)
            self.inner = data({0: inner}) if self.holder == "dict" else inner

    def __call__(self, x: Any, shift: float = 0.0) -> Any:
        x = x * read(self.scale) + shift
        write(self.total, read(self.total) + x)
        x = x + read(self.total)
        if self.holder is None:
            return x
        return (self.inner if self.holder == "attribute" else self.inner[0])(x)

    def twice(self, x: Any) -> Any:
        return 2 * self(x)


class NnxKeys(nnx.Module):
    """Shows the random keys that it gets."""

    def __init__(self, *, rngs: Any) -> None:
        self.made = nnx.Param(jax.random.key_data(rngs.params()))
        self.rngs = rngs

    def __call__(self, *streams: str) -> Any:
        return read(self.made), [jax.random.key_data(self.rngs[stream]()) for stream in streams]


def linen_leaves(variables: Any) -> dict[tuple[Any, ...], Any]:
    """Linen variables under (collection, *path), each still in its box."""
    kept = {name: tree for name, tree in variables.items() if name in COLLECTIONS.values()}
    found = jax.tree_util.tree_leaves_with_path(kept, is_leaf=meta.is_axis_metadata)
    return {tuple(step.key for step in path): leaf for path, leaf in found}


COLLECTIONS = {"Param": "params", "BatchStat": "batch_stats", "Cache": "cache"}
