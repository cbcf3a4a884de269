"""Sequences of edits to lists and dictionaries."""

from hypothesis import strategies as st

from nnx_verify.flax_api import has
from nnx_verify.models.objects.containers import Edit

ITEM_OPS = ["__getitem__", "set", "__delitem__"]


def list_edits(*, max_size: int = 5) -> st.SearchStrategy[list[Edit]]:
    """Edits by index and by slice, within bounds, at them and beyond."""
    index = st.sampled_from([0, 1, 2, 3, -1, -2, -3, -4, 10, 11, 12, 13, -12, -14])
    bound = st.sampled_from([None, 0, 1, 3, -2, 11])
    ops = [*ITEM_OPS, "insert", "insert", "pop", "append", "extend", "reverse"]
    edit = st.one_of(
        st.builds(Edit, st.sampled_from(ops), index),
        st.builds(Edit, st.sampled_from(ops[:5]), index),
        st.builds(
            Edit, st.sampled_from(ITEM_OPS), st.tuples(bound, bound, st.sampled_from([1, 2, -1]))
        ),
    )
    return st.lists(edit, min_size=1, max_size=max_size)


def dict_edits(*, max_size: int = 4) -> st.SearchStrategy[list[Edit]]:
    """Edits under ordinary and awkward keys, one of them the name of a method."""
    ops = ["__getitem__", "set", "__contains__", "get"]
    if has("nnx.Dict as a MutableMapping"):
        ops = [*ITEM_OPS, "__contains__", "get", "pop", "setdefault", "update", "clear"]
    keys = ["a", "b", "c", "_hidden", "0", "a/b", "B", "train"]
    return st.lists(st.builds(Edit, st.sampled_from(ops), st.sampled_from(keys)), max_size=max_size)
