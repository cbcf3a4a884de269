"""Which attributes are data and which are static, and the errors that guard the difference."""

import dataclasses
from typing import Any

import jax
import numpy as np
from flax import errors, nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_raises, assert_same, refused
from nnx_verify.flax_api import read, write
from nnx_verify.models.arrays import on_device
from nnx_verify.models.objects.graphs import Arr, Node, Var
from nnx_verify.models.objects.mirror import Holder
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.scalars import flags

CHECKED = ["checked attributes"]
data_items = st.sampled_from([Var(), Arr(), Node({"w": Var()})])
plain_values = st.sampled_from([1.5, 3, "text", (1, 2), [1.5], {"a": 1}])
wrappers = st.sampled_from(["list", "tuple", "dict"])


def built(spec: Any) -> Any:
    return Node({"a": spec}).build().a


def wrapped(kind: str, value: Any) -> Any:
    return {"list": [value], "tuple": (1, [value]), "dict": {"a": value}}[kind]


def leaf_counts(model: Any) -> list[int]:
    """As JAX, JAX with paths, and NNX see them."""
    with_paths = jax.tree_util.tree_leaves_with_path(model)
    return [len(jax.tree.leaves(model)), len(with_paths), len(jax.tree.leaves(nnx.state(model)))]


@law(st.sampled_from([1.5, 3, "text", True]), needs=["nnx.data"], examples=5)
def test_marked_data_is_state(value: Any) -> None:
    """A value marked with `nnx.data` is a leaf to JAX and to `nnx.state`; unmarked, to neither."""
    assert leaf_counts(Holder(a=value)) == [0, 0, 0]
    assert_same(leaf_counts(Holder(a=nnx.data(value))), [1, 1, 1])
    assert nnx.clone(Holder(a=nnx.data(value))).a == value


@law(data_items, plain_values, needs=CHECKED, examples=8)
def test_status_changes_only_when_asked(spec: Any, plain: Any) -> None:
    """An attribute stays data or static when reassigned, until it is marked otherwise."""
    model = Holder(a=plain)
    with refused(ValueError, "static attribute"):
        model.a = built(spec)
    model.a = nnx.data(built(spec))
    model.a = [built(spec), built(spec)]
    assert leaf_counts(model) == [2, 2, 2]
    model.a = nnx.static(plain)
    assert leaf_counts(model) == [0, 0, 0] and model.a == plain


@law(data_items, wrappers, needs=CHECKED, examples=9)
def test_data_in_a_static_attribute_is_refused(spec: Any, kind: str) -> None:
    """A plain container with data in it cannot be assigned to a new attribute without a mark."""
    with refused(ValueError, "static attribute"):
        Holder().a = wrapped(kind, built(spec))


@law(data_items, wrappers, needs=CHECKED, examples=9)
def test_data_cannot_hide_in_a_static_attribute(spec: Any, kind: str) -> None:
    """Data marked static, or a nested mark, raises at once; appended data at the next check."""
    model = Holder(items=[])
    for value in (nnx.static(built(spec)), wrapped(kind, nnx.data(1))):
        assert_raises(ValueError, setattr, model, "a", value)
    nnx.check_pytree(model)
    model.items.append(built(spec))
    assert_raises(ValueError, nnx.check_pytree, model)

    class Appending(nnx.Module):
        def __init__(self) -> None:
            self.items = []
            self.items.append(built(spec))

    assert_raises(ValueError, Appending)


@law(data_items, wrappers, needs=["nnx.has_data"], examples=9)
def test_is_data_and_has_data(spec: Any, kind: str) -> None:
    """Arrays, Variables and modules are data; `has_data` finds them in any container."""
    value = built(spec)
    assert nnx.is_data(value) and nnx.is_data(np.ones(1))
    assert not nnx.is_data(wrapped(kind, value)) and not nnx.has_data(wrapped(kind, 1))
    looped = [wrapped(kind, value)]
    looped.append(looped)
    assert [id(x) for x in nnx.has_data(looped)] == [id(value)]
    assert Holder(a=nnx.data(looped)).a is looped


@law(needs=["nnx.register_data_type"])
def test_registered_types_are_data() -> None:
    """Once a type is registered as data, an attribute of that type needs no mark."""

    @dataclasses.dataclass(frozen=True)
    class Setting:
        pass

    assert jax.tree.leaves(Holder(a=Setting())) == []
    nnx.register_data_type(Setting)
    assert jax.tree.leaves(Holder(a=Setting())) == [Setting()]


@law(flags(), flags(), needs=["nnx.dataclass(weakref_slot)"], examples=6)
def test_dataclass_fields_say_what_is_data(kw_only: bool, inherit: bool) -> None:
    """In a dataclass, `data()` and `static()` fields have that status, defaults and metadata."""

    @nnx.dataclass(kw_only=kw_only, order=True)
    class Base(nnx.Module):
        first: Any
        rate: float = nnx.data(default=1.5, metadata={"unit": "Hz"})
        size: int = nnx.static(default=3, metadata={"unit": "m"})

    kind = type("Child", (Base,), {}) if inherit else Base
    model = kind(first=on_device(7))
    assert_same(jax.tree.leaves(model), [on_device(7), 1.5])
    assert nnx.clone(model).size == 3 and kind(first=1) < kind(first=2) == kind(first=2)
    assert [f.metadata.get("unit") for f in dataclasses.fields(model)] == [None, "Hz", "m"]
    assert_raises(TypeError, kind, 1) if kw_only else kind(1)


@law(needs=["nnx.dataclass(weakref_slot)"])
def test_dataclass_defaults_are_pythons() -> None:
    """Without options, `nnx.dataclass` does what `dataclasses.dataclass` does."""

    def behaviour(decorate: Any) -> list[Any]:
        kind = decorate(type("Point", (nnx.Module,), {"__annotations__": {"x": int}}))
        own = {name for name in ("__lt__", "__slots__", "__match_args__") if name in vars(kind)}
        return [kind(1) == kind(1), kind.__hash__, own]

    assert behaviour(nnx.dataclass) == behaviour(dataclasses.dataclass)


@law(flags(), needs=["nnx.dataclass(weakref_slot)"], examples=3)
def test_annotations_say_what_is_data(as_text: bool) -> None:
    """`nnx.Data` and `nnx.Static` annotations set an attribute's status, also as strings."""
    hints: dict[str, Any] = {"a": nnx.Data[float], "b": nnx.Static[Any]}
    if as_text:
        hints = {"a": "nnx.Data[Later]", "b": "nnx.Static[Later]"}
    kind = type("Annotated", (Holder,), {"__annotations__": hints})
    assert jax.tree.leaves(kind(a=1.5, b=2.5)) == [1.5]
    assert_raises(ValueError, kind, b=on_device(1))


@law(data_items, wrappers, needs=["nnx.Pytree"], examples=5)
def test_non_pytrees_need_no_marks(spec: Any, kind: str) -> None:
    """With `pytree=False`, containers are state without a mark, and JAX sees one leaf."""

    class Opaque(Holder, pytree=False):  # type: ignore[call-arg]
        pass

    model = Opaque(a=wrapped(kind, built(spec)))
    assert jax.tree.leaves(model) == [model] and leaf_counts(model)[2] == 1


MUTATIONS = {
    "attribute": lambda model: setattr(model, "size", 2),
    "value": lambda model: write(model.w, on_device(2)),
    "draw": lambda model: model.rngs(),
}


@law(each=list(MUTATIONS), examples=2)
def test_mutation_from_another_trace_is_refused(what: str) -> None:
    """Changing a captured object inside a JAX transform raises, and changes nothing."""
    model = Holder(w=nnx.Param(on_device(1)), size=1, rngs=nnx.Rngs(0))
    with refused(errors.TraceContextError, "trace level"):
        jax.eval_shape(lambda: MUTATIONS[what](model))
    assert_same([read(model.w), model.size, read(model.rngs.default.count)], [1, 1, 0])
    MUTATIONS[what](model)


@law(
    st.sampled_from(["set_metadata", "del_metadata", "set_raw_value", "__delattr__"]),
    needs=["nnx.Variable.del_metadata"],
    examples=4,
)
def test_variable_methods_refuse_another_trace(method: str) -> None:
    """Every method that changes a captured Variable raises inside a JAX transform."""
    variable = nnx.Param(on_device(1), note="a")
    arguments = ["note", "b"][: 2 if method == "set_metadata" else 1]
    with refused(errors.TraceContextError, "trace level"):
        jax.eval_shape(lambda: getattr(variable, method)(*arguments))
    assert (read(variable), variable.note) == (1, "a")
