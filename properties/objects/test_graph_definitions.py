"""Graph definitions compare and hash by structure, and carry a module's methods."""

from typing import Any

import jax
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same
from nnx_verify.flax_api import graph_mode, has, read, write
from nnx_verify.models.arrays import on_device
from nnx_verify.models.objects.graphs import Node, Same, Var
from nnx_verify.models.objects.mirror import Holder, outline_of
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.objects import graphs, modes
from nnx_verify.strategies.scalars import numbers

VARIANTS = [
    Var(),
    Var("BatchStat"),
    *[Var(tag="x")] * has("metadata in graph definitions"),
    Same(),
    Node(),
    Node(kind="opaque"),
    1,
    2,
    "1",
    None,
]


@law(each=modes())
def test_equal_structure_equal_definition(as_graph: bool, graph: Node) -> None:
    """Builds that differ only in values, and their clones, have equal and equally hashed ones."""
    with graph_mode(as_graph):
        first = nnx.graphdef(graph.build())
        for other in (
            nnx.graphdef(graph.build(offset=100)),
            nnx.split(nnx.clone(graph.build()))[0],
        ):
            assert first == other and hash(first) == hash(other)


@law(
    graphs(depth=1),
    st.lists(st.sampled_from(VARIANTS), min_size=2, max_size=2, unique_by=repr),
    examples=30,
)
def test_other_structure_other_definition(graph: Node, variants: list[Any]) -> None:
    """A different static value, type, metadata or sharing gives a different graph definition."""
    one, other = (Node({"a": graph, "b": Var(), "c": variant}).build() for variant in variants)
    assert nnx.graphdef(one) != nnx.graphdef(other)


@law(st.permutations(["a", "b", "c"]), examples=6)
def test_assignment_order_is_no_structure(order: list[str]) -> None:
    """The order in which attributes were assigned changes neither definition nor treedef."""
    items = {"a": Var(), "b": 1, "c": Node()}
    one, other = Node(items).build(), Node({key: items[key] for key in order}).build()
    assert nnx.graphdef(one) == nnx.graphdef(other)
    assert jax.tree.structure(one) == jax.tree.structure(other)


def assert_leaves_no_trace(name: str, model: Any, untouched: Any) -> None:
    graphdef, state = nnx.split(model)
    assert_same(outline_of(nnx.merge(graphdef, state)), outline_of(untouched))
    assert_same(
        {"is equal": graphdef == nnx.graphdef(untouched), "has the name": name in repr(graphdef)},
        {"is equal": True, "has the name": False},
    )


@law(st.sampled_from([Var(), Node(), 1]), examples=6)
def test_a_deleted_attribute_leaves_no_trace(item: Any) -> None:
    """Setting an attribute and deleting it restores the graph definition."""
    model, untouched = (Holder(w=nnx.Param(on_device(1))) for _ in range(2))
    model.passing = Node({"a": item}).build().a
    del model.passing
    assert_leaves_no_trace("passing", model, untouched)


@law(numbers(), examples=3)
def test_property_setter_changes_only_its_target(value: float) -> None:
    """Assigning through a property changes what the setter changes, and not the structure."""

    class Wrapped(Holder):
        outward = property(lambda self: self.inner, lambda self, new: setattr(self, "inner", new))

    model, untouched = (Wrapped(inner=nnx.Param(on_device(start))) for start in (9, value))
    model.outward = nnx.Param(on_device(value))
    assert_leaves_no_trace("outward", model, untouched)


class Counter(nnx.Module):
    def __init__(self) -> None:
        self.total = nnx.BatchStat(on_device(0))

    def add(self, amount: float, *, times: int = 1) -> jax.Array:
        write(self.total, read(self.total) + amount * times)
        return read(self.total)


@law(numbers(), st.integers(2, 3), each=["call", "apply"], examples=4)
def test_methods_run_on_a_split_module(how: str, amount: float, times: int) -> None:
    """`nnx.call` and `GraphDef.apply` return a method's result and the state that it leaves."""
    graphdef, state = nnx.split(Holder(counter=Counter()))
    proxy = nnx.call((graphdef, state)) if how == "call" else graphdef.apply(state)
    result, after = proxy.counter.add(amount, times=times)
    assert result == read(nnx.merge(*after).counter.total) == amount * times
