"""The contexts that carry identity across a boundary, as a transform's author uses them."""

from typing import Any

import jax
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_raises, assert_same
from nnx_verify.flax_api import has, read, read_raw, write
from nnx_verify.models.arrays import on_device
from nnx_verify.models.objects.filters import Rule
from nnx_verify.models.objects.graphs import Node
from nnx_verify.models.objects.mirror import Holder, follow, number, outline_of
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.graphs import has_identity, nodes, state_of
from nnx_verify.strategies.objects import filters, graphs
from nnx_verify.strategies.scalars import flags


def take_apart(context: Any, flat: bool, node: Any, rule: Rule) -> Any:
    parts = (context.flatten if flat else context.split)(node, rule.build(), ...)
    return jax.tree.map(lambda x: x, parts)  # as crossing a JAX boundary would


def put_together(context: Any, flat: bool, parts: Any) -> Any:
    return (context.unflatten if flat else context.merge)(*parts)


def cross(node: Any, flat: bool, rule: Rule, inward: bool) -> Any:
    with nnx.split_context("law") as context:
        parts = take_apart(context, flat, node, rule)
    with nnx.merge_context(ctxtag="law", inner=inward) as context:
        return put_together(context, flat, parts)


@law(graphs(), filters(), flags(), needs=["nnx.cached_partial"], examples=12)
def test_one_context_keeps_sharing_between_splits(graph: Node, rule: Rule, flat: bool) -> None:
    """Nodes split in one context and merged in another still share what they shared."""
    real = graph.build()
    pieces = [real, Holder(same=real), real]
    with nnx.split_context() as context:
        parts = [take_apart(context, flat, piece, rule) for piece in pieces]
    with nnx.merge_context() as context:
        rebuilt = [put_together(context, flat, part) for part in parts]
    assert_same(outline_of(rebuilt), outline_of(pieces))


@law(graphs(arrays=False), filters(), flags(), needs=["nnx.cached_partial"], examples=12)
def test_update_context_writes_back_in_place(graph: Node, rule: Rule, flat: bool) -> None:
    """Through an update context, changes to the inner copy reach the outer objects themselves."""
    real, kept = graph.build(), [p for p, x in nodes(graph.model()).items() if has_identity(x)]
    before = [follow(real, path) for path in kept]
    with nnx.update_context("law"):
        inner = cross(real, flat, rule, inward=True)
        for path in state_of(graph.model()):
            write(follow(inner, path), read_raw(follow(inner, path)) + 100)
        inner.added = 1
        assert_same(outline_of(real), graph.outline())
        assert cross(inner, flat, rule, inward=False) is real
    assert_same(outline_of(real), graph.outline(offset=100) | {("added",): "1"})
    assert all(follow(real, path) is old for path, old in zip(kept, before, strict=True))
    assert_raises(ValueError, nnx.current_update_context, "law")


@law(flags(), needs=["nnx.Variable(ref)"], examples=2)
def test_update_context_keeps_references(flat: bool) -> None:
    """A reference Variable that goes in and out of an update context has the reference it had."""
    real = Holder(w=nnx.Param(on_device(1), ref=True))
    reference, rule = read_raw(real.w), Rule("type", "Param")
    with nnx.update_context("law"):
        cross(cross(real, flat, rule, inward=True), flat, rule, inward=False)
    assert_same([read_raw(real.w) is reference, read(real.w)], [True, 1])


@law(
    st.sampled_from([False, *[True] * has("nnx.Variable(ref)")]),
    needs=["nnx.cached_partial"],
    examples=2,
)
def test_cached_and_passed_arguments_are_updated(ref: bool) -> None:
    """Through `cached_partial`, writes reach a cached module and one passed later, in place."""

    def bump(cached: Any, passed: Any) -> Any:
        write(cached.w, read(cached.w) + 1)
        write(passed.w, read(passed.w) + 2)
        return passed

    options = {"ref": True} if ref else {}
    cached, passed = Holder(w=nnx.Param(on_device(0), **options)), Holder(w=nnx.Param(on_device(0)))
    assert nnx.cached_partial(nnx.jit(bump), cached)(passed) is passed
    assert_same([number(read(cached.w)), number(read(passed.w))], [1, 2])
