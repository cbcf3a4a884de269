"""A State is a nested mapping with set operations."""

import jax
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same
from nnx_verify.flax_api import as_pure, read_raw, state_function
from nnx_verify.models.objects.filters import Rule
from nnx_verify.models.objects.graphs import Node
from nnx_verify.models.objects.mirror import follow, listing_of, number
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.graphs import listing, partition, state_of
from nnx_verify.snapshots import leaves
from nnx_verify.strategies.objects import PLAIN_KEYS, filters, graphs
from nnx_verify.strategies.rows import Row

edits = st.lists(
    st.tuples(
        st.sampled_from(["item", "attribute", "nested", "inner", "delete"]),
        st.sampled_from(PLAIN_KEYS[:3]),
    ),
    max_size=6,
)
MAPPINGS = {
    "State": Row(st.just("state")),
    "GraphState": Row(st.just("unpack"), needs=["nnx.unpack"]),
}


@law(edits, each=MAPPINGS)
def test_behaves_like_a_nested_dict(source: str, changes: list[tuple[str, str]]) -> None:
    """Items and attributes of a state read, write and delete as a nested dict's items do."""
    state, expected = getattr(nnx, source)(Node().build()), dict[str, object]()
    for value, (op, key) in enumerate(changes):
        if op == "delete":
            assert state.pop(key, None) is not None or key not in expected
            expected.pop(key, None)
        elif op == "inner" and isinstance(inner := expected.get(key), dict):
            state[key]["x"] = inner["x"] = value
        elif op == "nested":
            state[key], expected[key] = nnx.State({"y": value}), {"y": value}
        else:
            setattr(state, key, value) if op == "attribute" else state.update({key: value})
            expected[key] = value
        assert_same({key: getattr(state, key) for key in state}, expected)
        assert (len(state), key in state, hasattr(state, key)) == (
            len(expected),
            *[key in expected] * 2,
        )


@law(graphs(), filters(), filters())
def test_union_prefers_the_right(graph: Node, left: Rule, right: Rule) -> None:
    """`|` and `merge_state` hold the paths of both sides, and the right side's values."""
    one, other = nnx.state(graph.build(), left.build()), nnx.state(graph.build(100), right.build())
    expected = partition(graph.model(), [left])[0] | partition(graph.model(100), [right])[0]
    assert_same(listing_of(one | other), expected)
    assert_same(listing_of(state_function("merge_state")(one, other)), expected)
    assert_same(listing_of(state_function("merge_state")(one)), partition(graph.model(), [left])[0])


@law(graphs(), filters(), filters())
def test_difference_removes_paths(graph: Node, left: Rule, right: Rule) -> None:
    """`a - b` holds what `a` has at the paths that `b` lacks."""
    one, other = nnx.state(graph.build(), left.build()), nnx.state(graph.build(100), right.build())
    assert_same(listing_of(one - other), partition(graph.model(), [right, left])[1])


@law(graphs(), examples=12)
def test_map_state_sees_each_path_and_leaf(graph: Node) -> None:
    """`map_state` calls its function with each path and leaf, and nests the results alike."""
    mapped = state_function("map_state")(
        lambda p, x: (p, listing_of(x)[()]), nnx.state(graph.build())
    )
    for path, text in listing(state_of(graph.model())).items():
        assert follow(mapped, path) == (path, text)


@law(graphs(arrays=False), needs=["nnx.to_pure_dict"], examples=10)
def test_pure_dict_functions_are_used(graph: Node) -> None:
    """`to_pure_dict` and `replace_by_pure_dict` apply the functions given, as methods too."""
    state, expected = nnx.state(graph.build()), listing(state_of(graph.model(offset=100)))
    pure = nnx.to_pure_dict(state, lambda variable: read_raw(variable) + 50)
    assert_same(state.to_pure_dict(lambda variable: read_raw(variable) + 50), pure)
    for load in (nnx.replace_by_pure_dict, nnx.State.replace_by_pure_dict):
        state = nnx.state(graph.build())
        load(state, pure, lambda variable, value: variable.replace(value + 50))
        assert_same(listing_of(state), expected)


@law(graphs(), needs=["nnx.as_pure"], examples=10)
def test_as_pure_unwraps_every_variable(graph: Node) -> None:
    """`as_pure` puts each Variable's stored value in its place."""
    found = {path: number(x) for path, x in leaves(as_pure(nnx.state(graph.build())))}
    assert_same(found, {path: leaf.value for path, leaf in state_of(graph.model()).items()})


@law(graphs(), st.integers(-3, 3), needs=["nnx.to_flat_state"], examples=10)
def test_flat_state_is_a_sorted_sequence(graph: Node, cut: int) -> None:
    """A flat state is the sequence of paths and leaves in sorted order, and a pytree."""
    state = nnx.state(graph.build())
    flat = nnx.to_flat_state(nnx.State(dict(reversed(state.raw_mapping.items()))))
    paths = sorted(state_of(graph.model()))
    assert [flat[i][0] for i in range(len(flat))] == list(flat.paths) == paths
    assert [path for path, _ in flat[cut::-1]] == paths[cut::-1]
    assert all(leaf is follow(state, path) for path, leaf in zip(paths, flat.leaves, strict=True))
    assert_same(listing_of(jax.tree.map(lambda x: x, flat).to_nested_state()), listing_of(state))


ROUTES = st.sampled_from(["mapped", "nested", "merged alone", "merged"])


@law(ROUTES, graphs(), needs=["nnx.merge_state"], examples=12)
def test_subclasses_stay_what_they_are(route: str, graph: Node) -> None:
    """A State subclass keeps its type when mapped by JAX, nested or merged into."""

    class Custom(nnx.State):
        pass

    state = nnx.state(Node({"inner": graph}).build())
    result = {
        "mapped": lambda: jax.tree.map(lambda x: x, Custom(state.raw_mapping)),
        "nested": lambda: Custom.from_flat_path(nnx.to_flat_state(state)),
        "merged alone": lambda: nnx.merge_state(state, cls=Custom),
        "merged": lambda: nnx.merge_state(state, state, cls=Custom),
    }[route]()
    assert type(result) is Custom
    assert_same(listing_of(result), listing_of(state))
