"""The tools for writing a new transform: `to_tree`, `from_tree` and their contexts."""

from typing import Any

import jax
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same, refused
from nnx_verify.models.transforms.calls import Transform
from nnx_verify.models.transforms.outlines import assert_alike
from nnx_verify.models.transforms.programs import ModuleWith, Program, concrete, held, on_host
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import is_array
from nnx_verify.strategies.transforms import STRUCTURE_EDITS, programs

INNER = "nnx.from_tree(is_inner)"


@law(programs(under=[Transform("jit")]), st.sampled_from([None, 0, (1, 1, None)]), examples=12)
def test_to_tree_and_from_tree_round_trip(program: Program, prefix: Any) -> None:
    """`to_tree` leaves only arrays as leaves, and `from_tree` rebuilds the same graph."""
    options = {} if prefix is None else {"prefix": prefix}
    leaves, structure = jax.tree.flatten(nnx.to_tree(program.arguments(), **options))
    assert all(map(is_array, leaves))
    rebuilt = nnx.from_tree(jax.tree.unflatten(structure, leaves), **options)
    assert_alike(rebuilt, program.arguments(on_host))


@law(
    programs(under=[Transform("jit")], edits=STRUCTURE_EDITS),
    st.booleans(),
    examples=10,
    needs=[INNER],
)
def test_a_transform_made_of_them_equals_plain_python(program: Program, prefixed: bool) -> None:
    """Within an update context, two round trips carry every change back to the caller."""
    tagged: dict[str, Any] = {"ctxtag": "own"} | ({"prefix": 0} if prefixed else {})

    def lifted(*args: Any) -> Any:
        with nnx.update_context("own"):
            inner = nnx.from_tree(nnx.to_tree(args, **tagged), is_inner=True, **tagged)
            assert held(inner[0]) is not held(args[0])
            pure = nnx.to_tree((inner, program.run(*inner)), **tagged)
            return nnx.from_tree(pure, is_inner=False, **tagged)[1]

    assert_alike(program.effects_of(lifted), program.effects_of(program.run, on_host))


@law(st.booleans(), st.sampled_from([None, ("p", "q")]), examples=8)
def test_callbacks_get_each_node_with_its_prefix(everything: bool, prefix: Any) -> None:
    """`split_fn` and `merge_fn` see graph nodes, and other leaves only on request."""
    seen = []

    def note(_: Any, path: Any, given: Any, leaf: Any) -> Any:
        seen.append((is_array(leaf), given if prefix else None))
        return leaf

    options = ({"prefix": prefix} if prefix else {}) | (
        {"map_non_graph_nodes": True} if everything else {}
    )
    tree = ModuleWith(held=nnx.Param(concrete(1))), concrete(2)
    nnx.to_tree(tree, split_fn=note, **options)
    nnx.from_tree(nnx.to_tree(tree), merge_fn=note, **options)
    assert_same(
        seen, 2 * list(zip([False, True], prefix or [None, None], strict=True))[: 1 + everything]
    )


@law()
def test_to_tree_checks_aliases_unless_told_not_to() -> None:
    """Two prefixes for one Variable are an error, unless `check_aliasing` is off."""
    pair = Program(shared="variable").arguments()[:2]
    with refused(ValueError, r"(?i)aliasing"):
        nnx.to_tree(pair, prefix=(0, 1))
    assert_alike(nnx.from_tree(nnx.to_tree(pair, prefix=(0, 1), check_aliasing=False)), pair)
