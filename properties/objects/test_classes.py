"""Classes of NNX objects follow Python's rules: construction, subclassing and dataclasses."""

import dataclasses
import inspect
from functools import partial
from typing import Any

import jax
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_raises, assert_same
from nnx_verify.flax_api import has, object_type
from nnx_verify.models.arrays import on_device
from nnx_verify.models.objects.mirror import Holder, listing_of, outline_of
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.scalars import flags

DATACLASS = ["nnx.dataclass(weakref_slot)"]
bases = st.sampled_from(["Module", "Object", *["Pytree"] * has("nnx.Pytree")])
OPTIONS = ["init", "eq", "order", "unsafe_hash", "match_args", "kw_only", "slots", "weakref_slot"]
FIELD_OPTIONS = {"init": False, "repr": False, "hash": True, "compare": False, "kw_only": True}


@law(bases, examples=3)
def test_arguments_reach_pythons_hooks(base: str) -> None:
    """Class keywords reach `__init_subclass__`, and a call's reach `__new__` and `__init__`."""
    seen, keywords = list[Any](), {"label": "a"} if has("class keywords") else {}

    class Registered:
        def __init_subclass__(cls, **options: Any) -> None:
            seen.append(options)

    class Made(getattr(nnx, base), Registered, **keywords):  # type: ignore[misc]
        def __new__(cls, *args: Any, **kwargs: Any) -> Any:
            seen.append((args, kwargs))
            return object.__new__(cls)

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            seen.append((args, kwargs))

    Made(1, size=2)
    assert_same(seen, [keywords, *[((1,), {"size": 2})] * 2])


@law(bases, flags(), examples=6)
def test_any_base_makes_a_graph_node(base: str, frozen: bool) -> None:
    """A subclass of any base holds state, even if assigned as a frozen dataclass assigns it."""

    def init(self: Any, **attributes: Any) -> None:
        for name, value in attributes.items():
            (object.__setattr__ if frozen else setattr)(self, name, value)

    attributes = {"w": nnx.Param(on_device(1)), "child": Holder(w=nnx.Param(on_device(2))), "n": 3}
    real = type("Own", (getattr(nnx, base),), {"__init__": init})(**attributes)
    assert_same(listing_of(nnx.state(real)), listing_of(nnx.state(Holder(**attributes))))
    clone = nnx.clone(real)
    assert type(clone) is type(real) and isinstance(real, object_type())
    assert_same(outline_of(clone.child), outline_of(real.child))
    assert clone.n == 3 and clone.w is not real.w


@law(st.sampled_from([0, "unset", None, len]), examples=4)
def test_class_defaults_are_shadowed(default: Any) -> None:
    """An attribute that shadows a default of its class is state, as any other is."""
    real, plain = type("Holder", (Holder,), {"w": default})(), Holder()
    real.w = plain.w = nnx.Param(on_device(1))
    assert_same(listing_of(nnx.state(real)), listing_of(nnx.state(plain)))
    assert len(jax.tree.leaves(real)) == len(jax.tree.leaves(plain))


@law(needs=["nnx.Object is no pytree"])
def test_objects_are_no_pytrees() -> None:
    """A subclass of `nnx.Object` is one leaf to JAX, needs no marks, and cannot be a pytree."""
    real = type("Own", (nnx.Object,), {})()
    assert_same({"is a leaf": jax.tree.leaves(real) == [real]}, {"is a leaf": True})
    real.items = [nnx.Param(on_device(1))]
    assert list(nnx.state(real)) == ["items"]
    assert_raises(ValueError, type(nnx.Object), "Own", (nnx.Object,), {}, pytree=True)


def made_by(decorate: Any, base: type, **options: bool) -> Any:
    """What a dataclass decorator adds to a class, or its error."""
    try:
        kind = decorate(**options)(type("Point", (base,), {"__annotations__": {"x": int}}))
    except (TypeError, ValueError) as error:
        return type(error).__name__
    added = {name: value is None for name, value in vars(kind).items()}
    return added, str(inspect.signature(kind.__init__))


@law(
    st.dictionaries(st.sampled_from(OPTIONS), flags()),
    flags(),
    pinned=[({option: on}, False) for option in OPTIONS for on in (False, True)],
    needs=DATACLASS,
    examples=10,
)
def test_dataclass_options_are_pythons(options: dict[str, bool], module: bool) -> None:
    """Each option of `nnx.dataclass` acts as in `dataclasses.dataclass`, and `repr` is kept."""
    makers = [
        nnx.dataclass,
        partial(dataclasses.dataclass, repr=not has("dataclasses keep their repr")),
    ]
    base = nnx.Module if module else object
    assert_same(*(made_by(maker, base, **options) for maker in makers))


@law(st.sampled_from(list(FIELD_OPTIONS)), each=["data", "static"], needs=DATACLASS, examples=5)
def test_field_options_are_pythons(mark: str, option: str) -> None:
    """`data` and `static` take a field's options as `dataclasses.field` does, or else a value."""
    options: dict[str, Any] = {option: FIELD_OPTIONS[option], "default": 1}
    fields = getattr(nnx, mark)(**options), dataclasses.field(**options)
    got, expected = ({name: getattr(x, name) is True for name in FIELD_OPTIONS} for x in fields)
    assert_same(got, expected)
    assert_raises(TypeError, getattr(nnx, mark), 1, **options)
    assert_raises(ValueError, getattr(nnx, mark), metadata={"static": True})
