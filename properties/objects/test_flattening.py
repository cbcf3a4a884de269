"""Flattening nested mappings, in `flax.traverse_util` and in `nnx.traversals`."""

from typing import Any

from flax import traverse_util
from flax.nnx import traversals
from hypothesis import strategies as st

from nnx_verify.engine.observation import outcome
from nnx_verify.plugin.declarations import law, observation

LIBRARIES = ["traverse_util", "traversals"]
Tree = dict[str, Any]


def nests(*keys: str, min_size: int = 0) -> st.SearchStrategy[Tree]:
    child: Any = st.integers(0, 9)
    for _ in range(3):
        tree = st.dictionaries(st.sampled_from(keys), child, min_size=min_size, max_size=3)
        child = st.integers(0, 9) | tree
    return tree


def functions(library: str) -> tuple[Any, Any]:
    if library == "traversals":
        return traversals.flatten_mapping, traversals.unflatten_mapping
    return traverse_util.flatten_dict, traverse_util.unflatten_dict


def by_path(tree: Any, depth: int = -1, path: tuple[str, ...] = ()) -> dict[Any, Any]:
    if not isinstance(tree, dict) or len(path) == depth:
        return {path: tree}
    return {p: v for key in tree for p, v in by_path(tree[key], depth, (*path, key)).items()}


@law(nests("a", "b", "a.b"), st.sampled_from([None, "/", "::"]), each=LIBRARIES)
def test_flatten_lists_each_leaf(library: str, tree: Tree, sep: str | None) -> None:
    """Flattening gives each leaf under its path, joined if asked, and drops empty mappings."""
    expected = {sep.join(path) if sep else path: leaf for path, leaf in by_path(tree).items()}
    assert functions(library)[0](tree, sep=sep) == expected


@law(nests("a", "b", "", "a/b"), st.sampled_from([None, "."]), each=LIBRARIES, examples=30)
def test_unflatten_inverts_flatten(library: str, tree: Tree, sep: str | None) -> None:
    """Unflattening inverts flattening with empty nodes kept, if no key holds the separator."""
    flatten, unflatten = functions(library)
    assert unflatten(flatten(tree, keep_empty_nodes=True, sep=sep), sep=sep) == tree


@law(nests("a", "b", min_size=1), st.sampled_from([1, 2, 0]), each=LIBRARIES, examples=12)
def test_is_leaf_stops_the_descent(library: str, tree: Tree, depth: int) -> None:
    """What `is_leaf` selects stays whole, and below the root it still unflattens to the tree."""
    flatten, unflatten = functions(library)
    flat = flatten(tree, is_leaf=lambda path, _: len(path) == depth)
    assert flat == by_path(tree, depth)
    assert depth == 0 or unflatten(flat) == tree


@law(nests("a", "b", min_size=1), st.integers(1, 3), needs=["nnx.to_flat_state"], examples=10)
def test_sequence_form_equals_the_mapping(tree: Tree, depth: int) -> None:
    """`flatten_to_sequence` gives the same pairs in order, and they unflatten to the tree."""
    pairs = traversals.flatten_to_sequence(tree, is_leaf=lambda path, _: len(path) == depth)
    assert pairs == list(by_path(tree, depth).items())
    assert traversals.unflatten_mapping(pairs) == tree


@law(nests("a", "b"), examples=10)
def test_path_aware_map_keeps_the_structure(tree: Tree) -> None:
    """`path_aware_map` replaces each leaf by the function of its path and value."""
    mapped = traverse_util.path_aware_map(lambda path, leaf: (path, leaf), tree)
    assert by_path(mapped) == {path: (path, leaf) for path, leaf in by_path(tree).items()}
    assert traverse_util.path_aware_map(lambda _, leaf: leaf, tree) == tree


@observation(LIBRARIES)
def test_ambiguous_round_trips(library: str) -> dict[str, Any]:
    """What unflattening gives back if a key holds the separator, or the root is a leaf."""
    flatten, unflatten = functions(library)

    def back(tree: Tree, sep: str | None = None, **options: Any) -> Any:
        return outcome(lambda: str(unflatten(flatten(tree, sep=sep, **options), sep=sep)))

    return {
        "separator in a key": back({"a/b": 1}, "/"),
        "separator in a key, beside its first part": back({"a": 1, "a/b": 2}, "/"),
        "root as a leaf": back({"a": 1}, is_leaf=lambda path, _: True),
    }
