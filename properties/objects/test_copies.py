"""Copies are independent and keep their inner sharing; reading changes nothing."""

import copy
import pickle
from typing import Any

import jax
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same, refused
from nnx_verify.flax_api import (
    data,
    is_object,
    is_variable,
    read_raw,
    set_metadata,
    to_pure_dict,
    write,
)
from nnx_verify.models.arrays import on_device
from nnx_verify.models.objects.cycles import ring
from nnx_verify.models.objects.graphs import Node, Var
from nnx_verify.models.objects.mirror import Holder, follow, listing_of, outline_of
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.graphs import Box, duplicate, nodes, outline, state_of
from nnx_verify.strategies.objects import KINDS, graphs, rings, variables
from nnx_verify.strategies.rows import Row


def copy_of(how: str, real: Any) -> Any:
    if how == "pure merge":
        return nnx.merge(nnx.graphdef(real), to_pure_dict(nnx.state(real)))
    if how == "copying merge":
        return nnx.merge(*nnx.split(real), copy=True)
    return nnx.clone(real) if how == "clone" else copy.deepcopy(real)


COPIES = {
    "clone": Row(st.just("clone")),
    "deepcopy": Row(st.just("deepcopy")),
    "pure_merge": Row(st.just("pure merge"), needs=["merge of pure dicts"]),
    "copying_merge": Row(st.just("copying merge"), needs=["nnx.merge(copy)"]),
}


@law(graphs(variable=variables(kinds=KINDS[:4])), each=COPIES, examples=12)
def test_copies_are_alike_and_independent(how: str, graph: Node) -> None:
    """A copy has the same values and sharing, and no edit to it reaches the original or a twin."""
    real = graph.build()
    edited, twin = copy_of(how, real), copy_of(how, real)
    for path in nodes(graph.model()):
        if is_variable(node := follow(edited, path)):
            write(node, on_device(-1))
            set_metadata(node, tag="edited")
        elif is_object(node):
            node.edited = True
    assert_same(outline_of(real), graph.outline())
    assert_same(outline_of(twin), graph.outline())


@law(variables(), each=["copy", "deepcopy", "pickle"], examples=5)
def test_a_copied_variable_is_a_variable(how: str, variable: Var) -> None:
    """Python's ways to copy give a Variable of the same type, value and metadata, with its own."""
    original = Node({"a": variable}).build().a
    before = listing_of(original)
    copied = (
        pickle.loads(pickle.dumps(original)) if how == "pickle" else getattr(copy, how)(original)
    )
    assert_same(listing_of(copied), before)
    write(original, on_device(-1))
    assert_same(listing_of(copied), before)


@law(graphs(), each=["clone", "deepcopy"], examples=12)
def test_sharing_between_modules_survives(how: str, graph: Node) -> None:
    """Copying a list of modules keeps what they share with one another."""
    model, real = graph.model(), graph.build()
    parts = Box("list", {i: Box("module", {"a": x}) for i, x in enumerate(model.children.values())})
    copied = copy_of(how, [Holder(a=data(getattr(real, name))) for name in model.children])
    assert_same(outline_of(copied), outline(duplicate(parts)))


@law(graphs(arrays=False), needs=["nnx.clone(variables)"], examples=10)
def test_shallow_clone_shares_only_variables(graph: Node) -> None:
    """`clone(variables=False)` makes new modules around the very same Variables."""
    real = graph.build()
    clone = nnx.clone(real, variables=False)
    assert_same(outline_of(clone), graph.outline())
    for path in nodes(graph.model()):
        old, new = follow(real, path), follow(clone, path)
        assert old is new if is_variable(old) else old is not new or not is_object(old), path


@law(graphs(arrays=False), needs=["nnx.clone(arrays)"], examples=8)
def test_array_clone_survives_deletion(graph: Node) -> None:
    """`clone(arrays=True)` has buffers of its own, so deleting the original's leaves it whole."""
    real = graph.build()
    with refused(ValueError, "variables"):
        nnx.clone(real, variables=False, arrays=True)
    clone = nnx.clone(real, arrays=True)
    for path in state_of(graph.model()):
        read_raw(follow(real, path)).delete()
    assert_same(outline_of(clone), graph.outline())


@law(graphs(), examples=12)
def test_reading_changes_nothing(graph: Node) -> None:
    """Splitting, listing, cloning and mapping over a state leave a graph as it was."""
    real = graph.build()
    graphdef, state = nnx.split(real)
    nnx.split(real, nnx.Param, ...), list(nnx.iter_graph(real)), nnx.clone(real)
    to_pure_dict(state), jax.tree.map(lambda _: 0, state), nnx.merge(graphdef, state)
    assert_same(outline_of(real), graph.outline())
    assert nnx.graphdef(real) == graphdef


@law(graphs(), examples=12)
def test_introspection_works(graph: Node) -> None:
    """`dir`, `hasattr` and `repr` work on everything in a graph, and change nothing."""
    real = graph.build()
    for path in nodes(graph.model()):
        node = follow(real, path)
        assert dir(node) and not hasattr(node, "no_such_name"), path
    assert all(map(repr, nnx.split(real)))
    assert "cycle" in graph.traits or repr(real)  # the next law prints cycles, and stops in time
    assert_same(outline_of(real), graph.outline())


@law(rings(), examples=30)
def test_repr_ends_on_a_cycle(kinds: tuple[str, ...]) -> None:
    """`repr` shows what a cycle of modules and containers holds, and does not keep going round."""
    assert "milestone" in repr(ring(kinds))
