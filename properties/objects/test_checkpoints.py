"""Saving and loading: msgpack, Orbax, abstract models, and indices that came back as strings."""

from tempfile import TemporaryDirectory
from typing import Any

from flax import nnx, serialization
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same, refused, unless_refused
from nnx_verify.flax_api import replace_by_pure_dict, to_pure_dict
from nnx_verify.models.arrays import on_device
from nnx_verify.models.objects.graphs import Node, Same, Var
from nnx_verify.models.objects.mirror import outline_of
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.graphs import state_of
from nnx_verify.snapshots import values
from nnx_verify.strategies.objects import KINDS, PLAIN_KEYS, graphs, variables

# A checkpoint holds values only; what hooks do to those is a law about pure dicts.
stored = variables(kinds=KINDS[:4])
LONG = Node({"a": Node((Var(),) * 12, "Sequential")})


def with_string_keys(tree: Any) -> Any:
    """What JSON, Orbax and the like make of integer keys."""
    if not isinstance(tree, dict):
        return tree
    return {str(key): with_string_keys(child) for key, child in tree.items()}


@law(graphs(variable=stored), pinned=[LONG], examples=15)
def test_msgpack_roundtrip(graph: Node) -> None:
    """`msgpack_restore` inverts `msgpack_serialize` on a model's pure dict."""
    pure = to_pure_dict(nnx.state(graph.build()))
    restored = serialization.msgpack_restore(serialization.msgpack_serialize(pure))
    assert_same(values(restored), values(pure))


@law(graphs(variable=stored), pinned=[LONG], examples=15)
def test_bytes_roundtrip(graph: Node) -> None:
    """`to_bytes` of a pure dict, read back with `from_bytes` into another build, restores it."""
    saved = serialization.to_bytes(to_pure_dict(nnx.state(graph.build())))
    graphdef, state = nnx.split(graph.build(offset=100))
    replace_by_pure_dict(state, serialization.from_bytes(to_pure_dict(state), saved))
    assert_same(outline_of(nnx.merge(graphdef, state)), graph.outline())


@law(graphs(variable=stored, keys=PLAIN_KEYS), pinned=[LONG], examples=15)
def test_string_indices_load_back(graph: Node) -> None:
    """`replace_by_pure_dict` loads a pure dict whose indices became strings."""
    graphdef, state = nnx.split(graph.build(offset=100))
    replace_by_pure_dict(state, with_string_keys(to_pure_dict(nnx.state(graph.build()))))
    assert_same(outline_of(nnx.merge(graphdef, state)), graph.outline())


@law(graphs(keys=PLAIN_KEYS), pinned=[LONG], needs=["nnx.restore_int_paths"], examples=10)
def test_restore_int_paths_undoes_string_indices(graph: Node) -> None:
    """`restore_int_paths` turns string indices back into the integers that they were."""
    pure = to_pure_dict(nnx.state(graph.build()))
    assert_same(nnx.restore_int_paths(with_string_keys(pure)), pure)


@law(graphs(variable=stored), pinned=[LONG], needs=["merge of pure dicts"], examples=15)
def test_merge_with_string_indices_loads_or_raises(graph: Node) -> None:
    """`merge` given string indices puts each value at its own path, or raises."""
    graphdef, state = nnx.split(graph.build())
    with unless_refused(ValueError, "Unknown keys|Expected key"):
        merged = nnx.merge(graphdef, with_string_keys(to_pure_dict(state)))
        assert_same(outline_of(merged), graph.outline())


@law(graphs(arrays=False), pinned=[LONG], examples=15)
def test_update_with_string_indices_loads_or_raises(graph: Node) -> None:
    """`update` given string indices loads the values, or raises; it never skips them."""
    real, expected = graph.build(offset=100), graph.outline()
    saved = nnx.State(with_string_keys(nnx.state(graph.build()).raw_mapping))
    with unless_refused((ValueError, KeyError, TypeError), r"(set|Invalid) key|indices must be"):
        nnx.update(real, saved)
        assert_same({path: x for path, x in outline_of(real).items() if path in expected}, expected)


@law(graphs(), examples=8)
def test_a_state_that_does_not_fit_is_refused(graph: Node) -> None:
    """A state with a leaf too many does not merge, and a pure dict with one does not load."""
    graphdef, state = nnx.split(graph.build())
    surplus = {"surplus": on_device(0)}
    with refused(ValueError, "surplus"):
        replace_by_pure_dict(state, surplus)
    with refused(ValueError, "leaves|surplus"):
        nnx.merge(graphdef, state, nnx.State(surplus))


@law(graphs(variable=stored), pinned=[LONG], examples=15)
def test_restores_into_an_abstract_model(graph: Node) -> None:
    """The abstract model from `eval_shape` has the real one's paths, so a pure dict restores it."""
    graphdef, state = nnx.split(nnx.eval_shape(graph.build))
    replace_by_pure_dict(state, to_pure_dict(nnx.state(graph.build())))
    assert_same(dict.fromkeys(values(state)), dict.fromkeys(state_of(graph.model())))
    assert_same(outline_of(nnx.merge(graphdef, state)), graph.outline())


def with_a_variable(graph: Node) -> Node:
    return Node({"first": Var(), "rest": graph})  # Orbax saves no empty tree


@law(
    st.sampled_from(["concrete", "abstract", "no target"]),
    graphs(variable=stored, keys=PLAIN_KEYS).map(with_a_variable),
    pinned=[("no target", Node({"a": LONG, "b": Same()}))],
    examples=3,
)
def test_orbax_roundtrip(target: str, graph: Node) -> None:
    """An Orbax checkpoint on disk restores into a concrete or abstract model, or as a pure dict."""
    from orbax.checkpoint import StandardCheckpointer

    graphdef, state = nnx.split(graph.build(offset=100))
    if target == "abstract":
        graphdef, state = nnx.split(nnx.eval_shape(graph.build))
    with TemporaryDirectory() as folder, StandardCheckpointer() as checkpointer:
        saved = nnx.state(graph.build())
        checkpointer.save(
            f"{folder}/state", to_pure_dict(saved) if target == "no target" else saved
        )
        checkpointer.wait_until_finished()
        if target == "no target":
            replace_by_pure_dict(state, checkpointer.restore(f"{folder}/state"))
        else:
            state = checkpointer.restore(f"{folder}/state", state)
    assert_same(outline_of(nnx.merge(graphdef, state)), graph.outline())
