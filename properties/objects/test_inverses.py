"""An edit and its inverse leave no trace, on a model or on its copy."""

from copy import deepcopy
from typing import Any

from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same
from nnx_verify.models.objects.inverses import INVERSES, editable
from nnx_verify.models.objects.mirror import outline_of
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.rows import Row

COPIES = {
    "clone": nnx.clone,
    "deepcopy": deepcopy,
    "merge": lambda model: nnx.merge(*deepcopy(nnx.split(model))),
    "jit": lambda model: nnx.jit(lambda inner: nnx.clone(inner))(model),
}
NEEDS = {"perturb and pop": ["nnx.Module.perturb"], "annotate": ["nnx.Variable.del_metadata"]}
SETTINGS = [(how, side) for how in COPIES for side in ("original", "copy")]


def assert_untouched(model: Any, when: str) -> None:
    graphdef, state = nnx.split(model)
    assert_same(outline_of(nnx.merge(graphdef, state)), outline_of(editable()), when)
    is_equal = graphdef == nnx.graphdef(editable())
    assert_same({f"graphdef {when}": is_equal}, {f"graphdef {when}": True})


@law(
    st.sampled_from(SETTINGS),
    each={name: Row(st.just(name), needs=NEEDS.get(name, [])) for name in INVERSES},
    examples=len(SETTINGS),
)
def test_an_undone_edit_leaves_no_trace(edit: str, setting: tuple[str, str]) -> None:
    """An edit of a model or of its copy never reaches the other, and its inverse undoes it."""
    (do, undo), (how, side) = INVERSES[edit], setting
    pair = [model := editable(), COPIES[how](model)]
    edited, other = pair if side == "original" else pair[::-1]
    do(edited)
    assert_untouched(other, "in the other")
    undo(edited)
    assert_untouched(edited, "after the inverse")
    assert_untouched(other, "in the other, after the inverse")
