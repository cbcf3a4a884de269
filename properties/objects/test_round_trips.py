"""Taking a graph apart and putting it together keeps every value at its path."""

import pickle

import jax
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same, unless_refused
from nnx_verify.flax_api import has, read_raw, replace_by_pure_dict, state_function, to_pure_dict
from nnx_verify.models.arrays import on_device
from nnx_verify.models.objects.filters import Rule
from nnx_verify.models.objects.graphs import Node, Var
from nnx_verify.models.objects.mirror import Holder, follow, listing_of, number, outline_of
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.graphs import listing, state_of
from nnx_verify.snapshots import snapshot
from nnx_verify.strategies.objects import filters, graphs, trees, variables
from nnx_verify.strategies.scalars import flags

LONG = Node({"a": Node((Var(),) * 12, "Sequential")})


@law(graphs(), pinned=[LONG], examples=40)
def test_state_lists_each_leaf_once(graph: Node) -> None:
    """The state holds every Variable and array, a shared one only under its first path."""
    assert_same(listing_of(nnx.state(graph.build())), listing(state_of(graph.model())))


@law(graphs(), filters(), pinned=[(LONG, Rule("key", 1))], examples=30)
def test_split_merge_roundtrip(graph: Node, rule: Rule) -> None:
    """Merging what `split` returns, whole or in parts in any order, rebuilds the graph."""
    real = graph.build()
    assert_same(outline_of(nnx.merge(*nnx.split(real))), graph.outline())
    graphdef, chosen, rest = nnx.split(real, rule.build(), ...)
    assert_same(outline_of(nnx.merge(graphdef, rest, chosen)), graph.outline())


@law(graphs(), examples=15)
def test_merge_takes_values_from_the_state(graph: Node) -> None:
    """A graph definition merged with another build's state has that build's values."""
    merged = nnx.merge(nnx.graphdef(graph.build()), nnx.state(graph.build(offset=100)))
    assert_same(outline_of(merged), graph.outline(offset=100))


@law(graphs(), flags(), needs=["nnx.flatten"], pinned=[(LONG, True)])
def test_flatten_roundtrip(graph: Node, with_paths: bool) -> None:
    """`unflatten` and `merge` invert `flatten`, with or without paths."""
    graphdef, flat = nnx.flatten(graph.build(), with_paths=with_paths)
    assert_same(outline_of(nnx.unflatten(graphdef, flat)), graph.outline())
    assert_same(outline_of(nnx.merge(graphdef, flat)), graph.outline())
    assert_same(outline_of(nnx.unflatten(graphdef, nnx.state(graph.build()))), graph.outline())


@law(graphs(), pinned=[LONG])
def test_pure_dict_roundtrip(graph: Node) -> None:
    """A pure dict loaded into another build's state restores every value."""
    pure, (graphdef, state) = to_pure_dict(nnx.state(graph.build())), nnx.split(graph.build(100))
    replace_by_pure_dict(state, pure)
    assert_same(outline_of(nnx.merge(graphdef, state)), graph.outline())


@law(graphs(), pinned=[LONG], needs=["merge of pure dicts"])
def test_merge_accepts_a_pure_dict(graph: Node) -> None:
    """Merging a pure dict rebuilds the Variables, with their types and metadata."""
    graphdef, state = nnx.split(graph.build())
    assert_same(outline_of(nnx.merge(graphdef, to_pure_dict(state))), graph.outline())


@law(graphs(), pinned=[LONG])
def test_flat_state_roundtrip(graph: Node) -> None:
    """A flat state pairs each path with its leaf, and nests back into the same state."""
    expected = listing(state_of(graph.model()))
    flat = state_function("to_flat_state")(nnx.state(graph.build()))
    assert_same({path: listing_of(leaf)[()] for path, leaf in dict(flat).items()}, expected)
    assert_same(listing_of(state_function("from_flat_state")(flat)), expected)


@law(graphs(), pinned=[LONG])
def test_state_pytree_roundtrip(graph: Node) -> None:
    """A graph definition and its state pass through JAX's tree utilities unchanged."""
    leaves, structure = jax.tree.flatten(nnx.split(graph.build()))
    assert_same(outline_of(nnx.merge(*structure.unflatten(leaves))), graph.outline())


@law(trees(), pinned=[LONG], needs=["pytree modules"], examples=30)
def test_module_pytree_roundtrip(graph: Node) -> None:
    """A module's JAX leaves are its values, under their paths, and they rebuild it."""
    real = graph.build()
    keyed, structure = jax.tree_util.tree_flatten_with_path(real)
    assert structure == jax.tree.structure(real)
    arrays = [number(leaf) for _, leaf in keyed if isinstance(leaf, jax.Array)]
    assert sorted(arrays) == sorted(leaf.value for leaf in state_of(graph.model()).values())
    assert_same(outline_of(structure.unflatten(jax.tree.leaves(real))), graph.outline())
    assert_same(outline_of(structure.unflatten(leaf for _, leaf in keyed)), graph.outline())


@law(graphs(), pinned=[LONG], examples=15)
def test_pickle_roundtrip(graph: Node) -> None:
    """A pickled graph, and a pickled graph definition and state, load as the same graph."""
    loaded = pickle.loads(pickle.dumps(graph.build()))
    assert_same(outline_of(loaded), graph.outline())
    assert_same(
        listing_of(pickle.loads(pickle.dumps(nnx.state(loaded)))), listing_of(nnx.state(loaded))
    )


@law(graphs(), filters(), needs=["nnx.unpack"], examples=15)
def test_unpack_roundtrip(graph: Node, rule: Rule) -> None:
    """What `unpack` returns reads as the state, is a pytree, and merges into the graph."""
    whole, parts = nnx.unpack(graph.build()), nnx.unpack(graph.build(), rule.build(), ...)
    assert_same(listing_of(whole), listing(state_of(graph.model())))
    assert_same(outline_of(nnx.merge(jax.tree.map(lambda x: x, whole))), graph.outline())
    assert_same(
        outline_of(nnx.merge(*jax.tree.map_with_path(lambda _, x: x, parts))), graph.outline()
    )


raw_or_not = flags() if has("merge of pure dicts") else st.just(False)


@law(graphs(arrays=False), filters(), raw_or_not, pinned=[(LONG, Rule("key", 1), False)])
def test_update_writes_in_place(graph: Node, rule: Rule, raw: bool) -> None:
    """`update` with Variables or raw values, in parts, sets each value on the Variable it had."""
    real, paths = graph.build(), list(state_of(graph.model()))
    before = [follow(real, path) for path in paths]
    parts = nnx.state(graph.build(offset=100), rule.build(), ...)
    if raw:
        parts = [state_function("map_state")(lambda _, v: read_raw(v), part) for part in parts]
    nnx.update(real, *parts)
    assert_same(outline_of(real), graph.outline(offset=100))
    assert all(follow(real, path) is old for path, old in zip(paths, before, strict=True))


@law(st.sampled_from(["float32", "int32"]), raw_or_not, examples=4)
def test_update_stores_what_it_is_given(dtype: str, raw: bool) -> None:
    """`update` gives a Variable the new value as it is, in its own shape and dtype."""
    real, value = Holder(w=nnx.Param(on_device([1, 2]))), on_device(3, dtype)
    nnx.update(real, {"w": value} if raw else nnx.state(Holder(w=nnx.Param(value))))
    assert_same(read_raw(real.w), value)


@law(graphs(), needs=["array attributes"], examples=30)
def test_update_replaces_bare_arrays(graph: Node) -> None:
    """`update` replaces bare arrays too, unless it refuses because their container is immutable."""
    real = graph.build()
    with unless_refused(ValueError, "immutable node of type (tuple|OrderedDict)"):
        nnx.update(real, nnx.state(graph.build(offset=100)))
        assert_same(outline_of(real), graph.outline(offset=100))


@law(variables(), flags(), needs=["stand-alone Variables"], examples=8)
def test_a_variable_alone_is_a_graph(variable: Var, in_parts: bool) -> None:
    """`split`, `merge` and `update` take a Variable on its own."""
    graph = Node({"a": variable})
    real, other, rules = graph.build(), graph.build(offset=100), [nnx.Param, ...] * in_parts
    graphdef, *states = nnx.split(other.a, *rules)
    assert_same(listing_of(nnx.merge(graphdef, *states)), listing_of(other.a))
    nnx.update(real.a, *states)
    assert_same(outline_of(real), graph.outline(offset=100))


@law(flags(), needs=["an array as a root"], examples=2)
def test_an_array_alone_is_one_leaf(as_graph: bool) -> None:
    """In either mode an array on its own flattens to itself, at the empty path, and back."""
    graphdef, flat = nnx.flatten(array := on_device(1), graph=as_graph)
    assert_same(list(flat), [((), array)])
    assert nnx.unflatten(graphdef, flat) is array


@law(st.sampled_from(["tuple", "list", "dict"]), each=["merge", "update", "pure_dict"], examples=4)
def test_nested_values_roundtrip(route: str, container: str) -> None:
    """A Variable that holds a container of arrays comes back whole by each route."""

    def holding(value: float) -> Holder:
        pair = (on_device(value), on_device(-value))
        nests = {"tuple": pair, "list": list(pair), "dict": {"b": pair[0], "a": pair[1]}}
        return Holder(w=nnx.Param(nests[container]))

    (graphdef, state), target = nnx.split(holding(1)), holding(2)
    if route == "pure_dict":
        state = nnx.state(holding(3))
        replace_by_pure_dict(state, to_pure_dict(nnx.state(holding(1))))
    nnx.update(target, state)
    loaded = nnx.merge(graphdef, state) if route == "merge" else target
    assert_same(snapshot(loaded), snapshot(holding(1)))
