"""A Variable stands in for its value, and carries metadata."""

import builtins
import math
import operator
from contextlib import nullcontext
from typing import Any
from uuid import uuid4

import jax
import numpy as np
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_raises, assert_same, refused
from nnx_verify.flax_api import metadata, read, set_metadata, write
from nnx_verify.models.arrays import noise, on_device
from nnx_verify.models.objects.mirror import Adapter, Doubled, Holder
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import snapshot
from nnx_verify.strategies.scalars import flags, numbers

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
BITWISE = ["lshift", "rshift", "and_", "or_", "xor"]
UNARY: list[Any] = [
    operator.neg,
    operator.pos,
    abs,
    int,
    float,
    math.trunc,
    math.floor,
    math.ceil,
]
INDICES = [0, -1, (1, 0), (None,), "rows", "all"]
sides = st.sampled_from(["left", "right", "both"])
notes = st.dictionaries(
    st.sampled_from(["z", "a", "note"]), st.sampled_from([1, "b", None, (1, 2)])
)


def apply(name: str, side: str, left: Any, right: Any) -> Any:
    left = nnx.Param(left) if side in ("left", "both") else left
    right = nnx.Param(right) if side in ("right", "both") else right
    return (divmod if name == "divmod" else getattr(operator, name))(left, right)


@law(
    st.sampled_from([*ARITHMETIC, *BITWISE, "divmod"]),
    st.integers(5, 9),
    st.integers(2, 4),
    each=["left", "right", "both"],
    examples=14,
)
def test_operators_on_integers(side: str, name: str, left: int, right: int) -> None:
    """An operator on Variables, on either side, equals the operator on their values."""
    assert_same(apply(name, side, left, right), apply(name, "neither", left, right))


@law(
    st.sampled_from(ARITHMETIC),
    sides,
    st.sampled_from([(2, 1.5), (1.5, 2), (2.5, 1.5)]),
    examples=12,
)
def test_operators_on_mixed_numbers(name: str, side: str, pair: tuple[float, float]) -> None:
    """Operators on Variables promote integers and floats as Python does."""
    assert_same(apply(name, side, *pair), apply(name, "neither", *pair))


@law(st.sampled_from(["add", "matmul", "mul"]), sides, examples=9)
def test_operators_on_arrays(name: str, side: str) -> None:
    """Operators on Variables that hold JAX arrays equal those on the arrays."""
    left, right = on_device(noise((3, 3), 1)), on_device(noise((3, 3), 2))
    assert_same(apply(name, side, left, right), apply(name, "neither", left, right))


@law(numbers(), st.integers(-3, 9))
def test_conversions_equal_the_values(value: float, whole: int) -> None:
    """Signs, rounding, conversions and use as an index equal those of the value."""
    for function in UNARY:
        assert function(nnx.Variable(value)) == function(value), function
    assert round(nnx.Variable(value), 1) == round(value, 1)
    assert complex(nnx.Variable(complex(value, whole))) == complex(value, whole)
    assert (~nnx.Variable(whole), operator.index(nnx.Variable(whole))) == (~whole, whole)


@law(numbers(), pinned=[1.375], examples=8)
def test_round_needs_no_digits(value: float) -> None:
    """`round` without a number of digits gives the integer that it gives for the value."""
    assert_same(repr(round(nnx.Variable(value))), repr(round(value)))


@law(st.lists(st.integers(0, 3), min_size=1, max_size=4), st.integers(0, 3), examples=10)
def test_a_variable_proxies_its_container(items: list[int], wanted: int) -> None:
    """Length, iteration, membership, indexing, calls and attributes are those of the value."""
    variable, array = nnx.Variable(list(items)), nnx.Param(on_device(items))
    assert (len(variable), list(variable), variable[-1]) == (len(items), items, items[-1])
    assert (wanted in variable) == (wanted in items)
    assert (array.shape, array.dtype, array.ndim) == ((len(items),), np.float32, 1)
    assert nnx.Variable(sorted)(items, reverse=True) == sorted(items, reverse=True)
    assert_same(jax.numpy.asarray(array), on_device(items))


@law(each=["getattr", "delattr"], examples=1)
def test_missing_attributes_are_attribute_errors(function: str) -> None:
    """Reading or deleting an attribute that a Variable lacks raises AttributeError."""
    assert_raises(AttributeError, getattr(builtins, function), nnx.Param(0), "absent")


@law(
    st.sampled_from(INDICES),
    st.sampled_from(["jax", "numpy"]),
    needs=["indexed writes"],
    examples=12,
)
def test_indexed_reads_and_writes(index: Any, library: str) -> None:
    """Reading and writing through an index equals doing so on a NumPy array."""
    index = {"rows": slice(1, None), "all": ...}.get(index, index)
    expected = noise((3, 3))
    variable = nnx.Param(on_device(expected) if library == "jax" else expected.copy())
    assert_same(variable[index], expected[index])
    variable[index] = expected[index] = np.float32(2)
    variable[index] += 1
    expected[index] += 1
    assert_same(read(variable), expected)


@law(
    st.sampled_from([((), "float32"), ((3,), "float16"), ((3,), "float32")]),
    needs=["nnx.Variable.set_value"],
    examples=4,
)
def test_full_assignment_keeps_shape_and_dtype(form: tuple[tuple[int, ...], str]) -> None:
    """`variable[...] = x` broadcasts and casts as NumPy does, while `set_value` replaces."""
    variable, new = nnx.Param(on_device([0, 0, 0])), on_device(np.ones(form[0]), form[1])
    variable[...] = new
    assert_same(read(variable), np.ones(3, np.float32))
    variable.set_value(new)
    assert_same(read(variable), new)


@law(st.sampled_from(["a", "b"]), needs=["nnx.Variable.set_value"], examples=3)
def test_item_edits_reach_a_held_dict(key: str) -> None:
    """Setting and deleting an item of a Variable edits the dict that it holds."""
    variable, expected = nnx.Variable({"a": 1, "c": 2}), {"a": 1, "c": 2}
    for holder in (variable, expected):
        holder[key] = 3
        del holder["c"]
    assert read(variable) == expected


@law(notes, notes, flags())
def test_replace_leaves_its_receiver_alone(
    old: dict[str, Any], new: dict[str, Any], revalue: bool
) -> None:
    """`replace` gives a Variable of the same type with the changes, and changes nothing itself."""
    variable = Adapter(on_device(1), **old)
    before = snapshot(variable)
    replaced = variable.replace(*[on_device(2)] * revalue, **new)
    assert_same(snapshot(replaced), snapshot(Adapter(on_device(1 + revalue), **old | new)))
    set_metadata(replaced, later=True)
    assert_same(snapshot(variable), before)


@law(notes, notes, each=["copy_from", "update_from_state"], examples=8)
def test_copying_into_a_variable(method: str, old: dict[str, Any], new: dict[str, Any]) -> None:
    """A Variable takes another's value and metadata, and stays independent of it."""
    variable, source = nnx.Param(on_device(1), **old), nnx.Param(on_device(2), **new)
    before = snapshot(source)
    getattr(variable, method)(source if method == "copy_from" else source.to_state())
    variable.copy_from(variable)
    assert_same(snapshot(variable), before)
    write(variable, on_device(3))
    set_metadata(variable, later=True)
    assert_same(snapshot(source), before)
    assert_raises(ValueError, variable.copy_from, nnx.BatchStat(on_device(0)))


@law(
    notes,
    st.lists(
        st.tuples(st.sampled_from(["keywords", "pair", "whole", "delete"]), notes), max_size=3
    ),
    needs=["nnx.Variable.del_metadata"],
)
def test_metadata_behaves_like_a_dict(
    start: dict[str, Any], edits: list[tuple[str, dict[str, Any]]]
) -> None:
    """Metadata is set, replaced, deleted and read as the items of a dict are."""
    variable, expected = nnx.Param(on_device(1), **start), dict(start)
    for how, entries in edits:
        if how == "whole":
            variable.set_metadata(entries)
            expected = dict(entries)
        for name, value in entries.items():
            if how == "delete" and name in expected:
                variable.del_metadata(name), expected.pop(name)
            elif how in ("keywords", "pair"):
                variable.set_metadata(name, value) if how == "pair" else variable.set_metadata(
                    **{name: value}
                )
                expected[name] = value
    assert variable.get_metadata(exclude_required=True) == metadata(variable) == expected
    for name in ("z", "a", "note"):
        found = [variable.get_metadata(name, "none"), getattr(variable, name, "none")]
        assert found == [expected.get(name, "none")] * 2
        assert variable.has_metadata(name) == (name in expected)


@law(notes, examples=12)
def test_metadata_order_is_no_structure(entries: dict[str, Any]) -> None:
    """Every way to flatten a Variable gives one treedef, whatever the order of its metadata."""
    orders = [entries, dict(reversed(entries.items()))]
    states = [nnx.state(Holder(w=nnx.Param(on_device(1), **order))) for order in orders]
    structures = [jax.tree.structure(state) for state in states]
    structures += [jax.tree_util.tree_flatten_with_path(state)[1] for state in states]
    assert_same([structures.index(structure) for structure in structures], [0, 0, 0, 0])


@law(notes, notes, examples=8)
def test_initialisers_can_carry_metadata(carried: dict[str, Any], given: dict[str, Any]) -> None:
    """`with_metadata` passes its arguments on, and its metadata joins the constructor's."""
    own = {name: value for name, value in given.items() if name not in carried}
    variable = nnx.Param(nnx.with_metadata(on_device, **carried)(3), **own)
    assert_same(snapshot(variable), snapshot(nnx.Param(on_device(3), **carried, **own)))


@law(needs=["nnx.register_variable_name"])
def test_names_and_types_correspond() -> None:
    """Collection names and Variable types map one to one, and are registered only when asked."""
    built_in = {"params": nnx.Param, "batch_stats": nnx.BatchStat, "cache": nnx.Cache}
    for name, kind in (built_in | {"intermediates": nnx.Intermediate}).items():
        assert (nnx.variable_type_from_name(name), nnx.variable_name_from_type(kind)) == (
            kind,
            name,
        )
    name = f"Custom{uuid4().hex}"
    kind = type(name, (nnx.Variable,), {})
    assert_raises(ValueError, nnx.variable_name_from_type, kind)
    assert_raises(ValueError, nnx.variable_type_from_name, name)
    assert nnx.variable_name_from_type(kind, allow_register=True) == name
    assert nnx.variable_type_from_name(name) is kind
    made = nnx.variable_type_from_name(f"{name}2", base=nnx.Param, allow_register=True)
    assert issubclass(made, nnx.Param) and nnx.variable_name_from_type(made) == f"{name}2"
    assert_raises(ValueError, nnx.register_variable_name, name, made)
    nnx.register_variable_name(name, made, overwrite=True)
    assert nnx.variable_type_from_name(name) is made


@law(flags(), needs=["nnx.register_variable_name"], examples=2)
def test_names_register_by_decorator(overwrite: bool) -> None:
    """As a decorator, `register_variable_name` names a class, and takes a used name if told to."""
    name = f"Custom{uuid4().hex}"
    first, second = (type(name, (nnx.Variable,), {}) for _ in range(2))
    assert nnx.register_variable_name(name)(first) is first
    with nullcontext() if overwrite else refused(ValueError, "already"):
        nnx.register_variable_name(name, overwrite=overwrite)(second)
    assert nnx.variable_type_from_name(name) is (second if overwrite else first)


@law(numbers(), examples=2)
def test_raw_value_passes_hooks_by(value: float) -> None:
    """`raw_value` reads and writes what is stored, where `value` runs the hooks."""
    variable = Doubled(0)
    variable.raw_value = value
    assert_same([variable.raw_value, variable.value], [value, 2 * value])
