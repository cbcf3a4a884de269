"""`eval_shape`, `make_jaxpr` and `checkify` report on a function without changing its meaning."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from hypothesis import strategies as st
from jax.experimental import checkify

from nnx_verify.assertions import assert_same
from nnx_verify.flax_api import read, read_raw, write
from nnx_verify.models.arrays import on_device
from nnx_verify.models.transforms.calls import TransformedCall
from nnx_verify.models.transforms.counters import accumulate, counter
from nnx_verify.models.transforms.outlines import assert_alike, outline
from nnx_verify.models.transforms.programs import ModuleWith, on_host
from nnx_verify.models.transforms.styles import Style
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import values
from nnx_verify.strategies.transforms import styles, transformed_calls


@law(transformed_calls(among=["eval_shape"]), examples=18)
def test_eval_shape_outlines_the_result(call: TransformedCall) -> None:
    """`eval_shape` gives the plain result without its numbers, and leaves the arguments alone."""
    got = call.transformed()
    assert_same(outline(got["out"]), outline(call.plain()["out"]))
    assert all(isinstance(leaf, jax.ShapeDtypeStruct) for leaf in values(got["out"]).values())
    assert_alike((got["a"], got["b"]), call.program.arguments(on_host)[:2])


@law(styles(transform="eval_shape"), examples=6)
def test_eval_shape_outlines_any_value(style: Style) -> None:
    """A Variable that holds a number or a pytree is outlined as JAX outlines that value."""
    held = {"number": 1.5, "pair": (on_host([1, 2]), {"rest": on_host(3)})}

    def build() -> Any:
        return ModuleWith(**{name: nnx.Param(value) for name, value in held.items()})

    with style.defaults():
        model = nnx.eval_shape(build, **style.keywords)
    got = {name: read_raw(getattr(model, name)) for name in held}
    assert_same(str(got), str(jax.eval_shape(lambda: held)))


@law(transformed_calls(among=["make_jaxpr"]), examples=12, needs=["nnx.make_jaxpr"])
def test_make_jaxpr_leaves_the_arguments_alone(call: TransformedCall) -> None:
    """`make_jaxpr` has one output for each distinct array of the result, and writes nothing."""
    got = call.transformed()
    assert len(got["out"][0].out_avals) == (2 if call.program.returns == "module" else 1)
    assert_alike((got["a"], got["b"]), call.program.arguments(on_host)[:2])


@law(styles(transform="make_jaxpr"), examples=4, needs=["nnx.make_jaxpr"])
def test_jaxpr_computes_the_plain_result(style: Style) -> None:
    """Evaluated on the arguments' arrays, the jaxpr gives what the function does."""

    def f(model: Any, label: str, x: Any) -> Any:
        return len(label) * accumulate(model, x)

    model, x = counter(), on_device([1, 1])
    with style.defaults():
        closed = style.apply(nnx.make_jaxpr, f, static_argnums=1)(model, "abc", x)
    got = jax.core.eval_jaxpr(closed.jaxpr, closed.consts, *jax.tree.leaves(model), x)
    assert_same(got, [f(counter(on_host), "abc", on_host([1, 1]))])


@law(
    styles(), st.booleans(), st.sampled_from([1.0, 0.0, -1.0]), examples=12, needs=["nnx.checkify"]
)
def test_checkify_reports_the_enabled_errors(style: Style, floats: bool, value: float) -> None:
    """User checks are on by default and float checks on request; state is updated either way."""

    def f(model: Any) -> Any:
        checkify.check(read(model.held) != 0, "zero")
        write(model.held, read(model.held) + 1)
        return jnp.log(read(model.held) - 1)

    model = ModuleWith(held=nnx.Param(on_device(value)))
    options = {"errors": checkify.nan_checks | checkify.user_checks} if floats else {}
    with style.defaults():
        error, _ = nnx.checkify(f, **options, **style.keywords)(model)
    expected = "zero" if value == 0 else "nan" if value < 0 and floats else ""
    assert_same((error.get() or "").partition(" ")[0], expected)
    assert_same(read(model.held), on_host(value + 1))
