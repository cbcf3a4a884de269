"""`sow`, `perturb` and `capture`."""

from typing import Any
from uuid import uuid4

import jax
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_raises, assert_same
from nnx_verify.flax_api import attributes, read, write
from nnx_verify.models.arrays import on_device
from nnx_verify.models.objects.mirror import Holder, outline_of
from nnx_verify.models.objects.sowing import Nesting, Sower
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import values
from nnx_verify.strategies.scalars import flags, numbers

CAPTURE = ["nnx.capture"]
histories = st.lists(numbers(), min_size=1, max_size=3)
nestings = st.builds(
    Nesting, st.sampled_from(["attribute", "Sequential", "List", "Dict", "list"]), st.integers(1, 2)
)


@law(histories, flags(), examples=8)
def test_sow_folds_its_values(history: list[float], summed: bool) -> None:
    """`sow` keeps a tuple of the values in order, or folds them with the functions given."""
    model = Holder(w=nnx.Param(0), size=1)
    fold = {"reduce_fn": lambda total, x: 2 * total + x, "init_fn": lambda: 1} if summed else {}
    for value in history:
        model.sow(nnx.Intermediate, "seen", value, **fold)
    total = sum(x * 2**i for i, x in enumerate([*reversed(history), 1]))
    assert (type(model.seen), read(model.seen)) == (
        nnx.Intermediate,
        total if summed else tuple(history),
    )
    for taken in ("w", "size"):
        assert_raises(ValueError, model.sow, nnx.Intermediate, taken, 0)


@law(numbers(), numbers(), needs=["nnx.Module.perturb"], examples=4)
def test_perturb_adds_a_stored_offset(x: float, offset: float) -> None:
    """`perturb` first stores zero and returns its input, and from then on adds what is stored."""
    model = Holder()
    assert model.perturb("spot", on_device(x)) == x
    assert (type(model.spot), read(model.spot)) == (nnx.Perturbation, 0)
    write(model.spot, on_device(offset))
    assert model.perturb("spot", on_device(x)) == x + offset
    model.perturb("other", on_device(x), nnx.Cache)
    assert type(model.other) is nnx.Cache


@law(flags(), each=["sow", "perturb"], needs=["collections by name"], examples=2)
def test_collection_names_stand_for_types(method: str, is_new: bool) -> None:
    """A collection's name, known or new, stores under the Variable type that has that name."""
    model, name = Holder(), f"notes{uuid4().hex}" if is_new else "cache"
    model.sow(name, "spot", 1.0) if method == "sow" else model.perturb("spot", on_device(1), name)
    assert_same(nnx.variable_name_from_type(type(model.spot)) == name, True)


@law(
    nestings,
    st.sampled_from(["module", "method", "function", "decorator"]),
    needs=CAPTURE,
    examples=12,
)
def test_capture_returns_what_is_sown(nesting: Nesting, form: str) -> None:
    """`capture` returns the result and each sown value under its path, and leaves no trace."""
    model, x = nesting.build(), on_device(1)
    before = outline_of(model)
    if form in ("module", "method"):
        y, sown = nnx.capture(model if form == "module" else model.__call__, nnx.Intermediate)(x=x)
    elif form == "function":
        y, sown = nnx.capture(type(model).__call__, nnx.Intermediate)(model, x)
    else:
        y, sown = nnx.capture(nnx.Intermediate)(type(model).__call__)(model, x)
    assert_same([y, values(sown)], [2.0**nesting.length, nesting.inputs_seen()])
    assert_same(outline_of(model), before)


@law(nestings, needs=CAPTURE, examples=2)
def test_a_failed_capture_leaves_no_trace(nesting: Nesting) -> None:
    """An error inside `capture` reaches the caller, and leaves the model as it was."""
    model, method = nesting.build(), Sower.__call__
    captured = nnx.capture(lambda _: 1 / 0, nnx.Cache, method_outputs=nnx.Cache)
    assert_raises(ZeroDivisionError, captured, model)
    assert Sower.__call__ is method
    assert_same(sorted(attributes(model)), sorted(attributes(nesting.build())))


@law(nestings, each=["jit", "vmap"], needs=CAPTURE, examples=5)
def test_capture_works_around_transforms(transform: str, nesting: Nesting) -> None:
    """Values sown inside a transform are captured, whatever container the layers sit in."""

    def run(model: Any, _: Any) -> Any:
        return model(on_device(1))

    transformed = nnx.jit(run) if transform == "jit" else nnx.vmap(run, in_axes=(None, 0))
    _, sown = nnx.capture(transformed, nnx.Intermediate)(nesting.build(), on_device([0, 0]))
    assert_same(values(sown), nesting.inputs_seen())


@law(nestings, flags(), needs=CAPTURE, examples=5)
def test_capture_records_method_outputs(nesting: Nesting, as_decorator: bool) -> None:
    """With `method_outputs`, each call's result is captured too, and only during that call."""
    model, method, options = nesting.build(), Sower.__call__, {"method_outputs": nnx.Cache}
    if as_decorator:
        captured = nnx.capture(nnx.Cache, nnx.Intermediate, **options)(lambda m, x: m(x))
    else:
        captured = nnx.capture(lambda m, x: m(x=x), nnx.Cache, nnx.Intermediate, **options)
    y, outputs, sown = captured(model, on_device(1))
    assert_same(values(sown), nesting.inputs_seen())
    assert_same(values(outputs)[("__call__",)], (y,))
    for path, (seen,) in nesting.inputs_seen().items():
        assert_same(values(outputs)[(*path[:-1], "__call__")], (2 * seen,))
    assert Sower.__call__ is method


@law(needs=CAPTURE)
def test_capture_records_only_public_methods() -> None:
    """`method_outputs` records public methods, and leaves private ones and constants alone."""
    members = {"gain": 2, "_inner": lambda m: m.gain, "outer": lambda m: m._inner() + 1}
    captured = nnx.capture(lambda m: m.outer(), nnx.Cache, method_outputs=nnx.Cache)
    result, outputs = captured(type("Layered", (Holder,), members)())
    assert_same([result, values(outputs)], [3, {("outer",): (3,)}])


@law(nestings, flags(), needs=CAPTURE, examples=4)
def test_perturbations_give_intermediate_gradients(nesting: Nesting, as_decorator: bool) -> None:
    """The gradient for a captured perturbation is that of the result for the value at that spot."""
    model, x = nesting.build(perturb=True), on_device(1)
    _, zeros = nnx.capture(model, nnx.Perturbation)(x)

    def result(offsets: Any) -> Any:
        if as_decorator:
            return nnx.capture(nnx.Intermediate, init=offsets)(lambda m: m(x))(nesting.build(True))[
                0
            ]
        return nnx.capture(nesting.build(True), init=offsets)(x)

    y, grads = jax.value_and_grad(result)(zeros)
    assert y == 2**nesting.length
    expected = {
        (*p[:-1], "spot"): 2**nesting.length / s for p, (s,) in nesting.inputs_seen().items()
    }
    assert_same(values(grads), expected)


@law(histories, needs=CAPTURE, examples=4)
def test_capture_takes_only_the_types_asked_for(history: list[float]) -> None:
    """Inside `capture`, `sow` folds and says whether it stored; other types are dropped."""

    def run(model: Any) -> list[bool]:
        stored = [model.sow("intermediates", "seen", value) for value in history]
        return [all(stored), model.sow(nnx.Cache, "other", 0), model.perturb("spot", 3) == 3]

    result, sown = nnx.capture(run, nnx.Intermediate)(Holder())
    assert_same([result, values(sown)], [[True, False, True], {("seen",): tuple(history)}])


@law(numbers(), needs=["nnx.Module.sow(capture_noop)"], examples=2)
def test_noop_outside_capture(x: float) -> None:
    """With `capture_noop`, `sow` and `perturb` outside a capture store nothing."""
    model = Holder()
    assert model.sow(nnx.Intermediate, "seen", x, capture_noop=True) is False
    assert model.perturb("spot", x, capture_noop=True) == x
    assert values(model) == {}
    assert model.sow(nnx.Intermediate, "seen", x, capture_noop=False) is True
