"""Runs each operation on real NNX objects and on the reference, then compares all that is live."""

import copy
from dataclasses import dataclass, field
from typing import Any

import jax
from flax import nnx

from nnx_verify.assertions import assert_same
from nnx_verify.flax_api import data, set_metadata, write
from nnx_verify.models.arrays import on_device
from nnx_verify.models.objects.graphs import Node, Var
from nnx_verify.models.objects.mirror import follow, listing_of, outline_of, realize, variable_class
from nnx_verify.reference import graphs as reference
from nnx_verify.reference.graphs import Box, Cell

KEYED = ("module", "opaque", "Dict", "dict")


@dataclass(frozen=True)
class Step:
    op: str
    at: int = 0  # which of the objects that fit the operation
    key: str = "a"
    index: int = 0  # a list position, or which object to share
    new: Any = field(default=Var())


class Lockstep:
    """Nothing is ever dropped: what an operation detaches or creates stays live."""

    def __init__(self, graph: Node) -> None:
        self.models: list[Any] = [graph.model()]
        self.reals: list[Any] = [graph.build()]
        self.clock = 0.0

    def apply(self, step: Step) -> None:
        self.clock += 100
        if found := self.pick(step.at, fits=getattr(self, f"can_{step.op}", self.is_module)):
            getattr(self, step.op)(*found, step)
        assert_same(outline_of(self.reals), reference.outline(self.world()))
        for model, real in zip(self.models, self.reals, strict=True):
            if isinstance(model, Box):
                expected = reference.listing(reference.state_of(model))
                assert_same(listing_of(nnx.state(real)), expected)

    def world(self) -> Box:
        return Box("list", dict(enumerate(self.models)))

    def pick(self, number: int, fits: Any) -> tuple[Any, Any] | None:
        found = [(p, node) for p, node in reference.nodes(self.world()).items() if p and fits(node)]
        if not found:
            return None
        path, model = found[number % len(found)]
        return model, follow(self.reals, path)

    def keep(self, model: Any, real: Any) -> None:
        if reference.has_identity(model):
            self.models.append(model)
            self.reals.append(real)

    def fresh(self, step: Step) -> tuple[Any, Any]:
        model = Node({"new": step.new}).model(self.clock).children["new"]
        return model, realize(model)

    def store(self, box: Box, real: Any, key: str, pair: tuple[Any, Any]) -> None:
        if key in box.children:
            self.keep(box.children[key], follow(real, (key,)))
        box.children[key] = pair[0]
        if box.kind == "dict":
            real[key] = pair[1]
        else:
            setattr(real, key, pair[1] if box.kind == "opaque" else data(pair[1]))

    def is_module(self, node: Any) -> bool:
        return isinstance(node, Box) and reference.has_identity(node)

    def can_set(self, node: Any) -> bool:
        keyed = isinstance(node, Box) and node.kind in KEYED
        return keyed and all(isinstance(key, str) for key in node.children)

    def set(self, box: Box, real: Any, step: Step) -> None:
        self.store(box, real, step.key, self.fresh(step))

    can_share = can_set

    def share(self, box: Box, real: Any, step: Step) -> None:
        if shared := self.pick(step.index, fits=reference.has_identity):
            self.store(box, real, step.key, shared)

    def can_delete(self, node: Any) -> bool:
        return self.can_set(node) and bool(node.children)

    def delete(self, box: Box, real: Any, step: Step) -> None:
        key = sorted(box.children)[step.index % len(box.children)]
        self.keep(box.children.pop(key), follow(real, (key,)))
        real.__delitem__(key) if box.kind == "dict" else delattr(real, key)

    def can_write(self, node: Any) -> bool:
        return isinstance(node, Cell)

    def write(self, cell: Cell, real: Any, step: Step) -> None:
        cell.value = self.clock
        write(real, on_device(self.clock))

    can_tag = can_write

    def tag(self, cell: Cell, real: Any, step: Step) -> None:
        cell.metadata["tag"] = step.key
        set_metadata(real, tag=step.key)

    def clone(self, box: Box, real: Any, step: Step) -> None:
        self.keep(reference.duplicate(box), nnx.clone(real))

    def deepcopy(self, box: Box, real: Any, step: Step) -> None:
        self.keep(reference.duplicate(box), copy.deepcopy(real))

    def can_copy(self, node: Any) -> bool:
        return isinstance(node, Box) and node.kind in ("module", "opaque")

    def copy(self, box: Box, real: Any, step: Step) -> None:
        self.keep(Box(box.kind, dict(box.children)), copy.copy(real))

    def split_and_merge(self, box: Box, real: Any, step: Step) -> None:
        # Whether `merge` shares a state's Variables is left open, so it gets new ones.
        graphdef, *states = nnx.split(real, nnx.Param, ...)
        self.keep(reference.duplicate(box), nnx.merge(graphdef, *jax.tree.map(lambda x: x, states)))

    def update(self, box: Box, real: Any, step: Step) -> None:
        for leaf in reference.state_of(box).values():
            leaf.value += self.clock * reference.is_a(leaf, "Param")
        nnx.update(real, jax.tree.map(lambda x: x + self.clock, nnx.state(real, nnx.Param)))

    def can_pop(self, node: Any) -> bool:
        """Popping from a sequence, or what is held twice, has laws of its own."""
        places = reference.holders(node, "BatchStat") if self.is_module(node) else []
        cells = {id(box.children[key]) for box, key in places if box.kind in KEYED[:3]}
        return 0 < len(cells) == len(places)

    def pop(self, box: Box, real: Any, step: Step) -> None:
        cells = {p: x for p, x in reference.state_of(box).items() if reference.is_a(x, "BatchStat")}
        for path, cell in cells.items():
            self.keep(cell, follow(real, path))
        for holder, key in reference.holders(box, "BatchStat"):
            del holder.children[key]
        popped = nnx.pop(real, variable_class("BatchStat"))
        assert_same(listing_of(popped), reference.listing(cells))

    def can_insert(self, node: Any) -> bool:
        """Moving static items has a law of its own."""
        is_list = isinstance(node, Box) and node.kind in ("List", "list")
        return is_list and all(map(reference.has_identity, node.children.values()))

    def insert(self, box: Box, real: Any, step: Step) -> None:
        items, cell = list(box.children.values()), Cell("Param", self.clock)
        items.insert(step.index, cell)
        box.children = dict(enumerate(items))
        real.insert(step.index, realize(cell))

    def can_remove(self, node: Any) -> bool:
        return self.can_insert(node) and bool(node.children)

    def remove(self, box: Box, real: Any, step: Step) -> None:
        items = list(box.children.values())
        index = step.index % len(items)
        real[index:] = [*real[index + 1 :], real[index]]  # deleting inside a list has its own laws
        self.keep(items.pop(index), real.pop())
        box.children = dict(enumerate(items))
