"""A flag that picks layers is structure: it is fixed when a function is traced."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_close, assert_same, refused
from nnx_verify.models.arrays import on_device, scramble
from nnx_verify.models.founding.optional_layer import OptionalLayer, conditional_forward
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.dense import chain, dense_layers, relu, rounding_bound
from nnx_verify.snapshots import snapshot, values
from nnx_verify.strategies.founding import optional_layers
from nnx_verify.strategies.scalars import float_flags, maybe_floats, seeds, vectors, widths


def assert_predicts(y: jax.Array, model: Any, case: OptionalLayer) -> None:
    names = ["linear1", "extra", "linear2"] if case.use_extra else ["linear1", "linear2"]
    layers = dense_layers(values(model), *names)
    assert_close(y, chain(case.x, layers, relu), atol=rounding_bound(case.x, layers))


@law(maybe_floats(whole=seeds()), vectors(), maybe_floats(whole=widths()), float_flags())
def test_entry_point_equals_numpy(
    seed: float, x: tuple[float, ...], hidden: float, flag: float
) -> None:
    """`conditional_forward` equals the NumPy network, with `extra` on from a flag of 0.5."""
    case = OptionalLayer(int(seed), x, int(hidden), use_extra=flag >= 0.5)
    assert_predicts(conditional_forward(seed, x, hidden, flag), case.build(), case)


@law(optional_layers())
def test_flag_lives_in_the_graph_definition(case: OptionalLayer) -> None:
    """The flag is not in the state: split and merge keep it, and it alone tells graphs apart."""
    model = case.build()
    graphdef, state = nnx.split(model)
    assert "use_extra" not in state
    assert nnx.merge(graphdef, state).use_extra is case.use_extra
    assert graphdef != nnx.graphdef(case.build(not case.use_extra))
    model.use_extra = not case.use_extra
    assert graphdef != nnx.graphdef(model)


@law(optional_layers(), examples=4)
def test_python_if_works_under_jit(case: OptionalLayer) -> None:
    """Under `nnx.jit`, a Python `if` on the flag takes the branch that the flag names."""
    model = case.build()
    scramble(model, case.seed)
    assert_predicts(nnx.jit(lambda model, x: model(x))(model, case.input), model, case)


@law(optional_layers(), examples=6)
def test_traced_flag_raises(case: OptionalLayer) -> None:
    """A traced boolean in an `if` raises, in a call and in a constructor, and picks no branch."""
    flag = on_device(case.use_extra, bool)
    with refused(jax.errors.TracerBoolConversionError, "boolean conversion"):
        nnx.jit(lambda model, flag: model(case.input, flag))(case.build(use_extra=True), flag)
    with refused(jax.errors.TracerBoolConversionError, "boolean conversion"):
        nnx.jit(case.build)(flag)


@law(optional_layers(), examples=2)
def test_jitted_entry_point_equals_eager(case: OptionalLayer) -> None:
    """With seed, width and flag static, the jitted entry point equals the eager one."""
    jitted = nnx.jit(conditional_forward, static_argnums=(0, 2, 3))
    assert_predicts(jitted(case.seed, case.input, case.hidden, case.use_extra), case.build(), case)


@law(optional_layers(), st.sampled_from(["seed", "hidden", "use_extra"]), examples=4)
def test_only_static_changes_retrace(case: OptionalLayer, field: str) -> None:
    """The jitted entry point traces again when seed, width or flag changes, and only then."""
    traces = []

    def traced(seed: int, x: jax.Array, hidden: int, flag: bool) -> jax.Array:
        traces.append(conditional_forward(seed, x, hidden, flag).shape)
        return x  # so there is nothing to compile

    jitted, old = nnx.jit(traced, static_argnums=(0, 2, 3)), getattr(case, field)
    other = replace(case, **{field: not old if field == "use_extra" else old + 1})  # type: ignore[arg-type]
    for run, x, expected in [(case, 0, 1), (case, 1, 1), (other, 1, 2), (case, 2, 2)]:
        jitted(run.seed, on_device([x] * len(case.x)), run.hidden, run.use_extra)
        assert len(traces) == expected


@law(optional_layers(), each=["cond", "where"], examples=4)
def test_run_time_choice_equals_static_choice(how: str, case: OptionalLayer) -> None:
    """A model with both branches keeps all keys, and a run-time choice equals the static one."""
    model, flag, x = case.build(use_extra=True), on_device(case.use_extra, bool), case.input
    scramble(model, case.seed)
    before = snapshot(nnx.state(model))
    if how == "cond":
        y = nnx.cond(flag, lambda m, x: m(x, True), lambda m, x: m(x, False), model, x)
    else:
        y = nnx.jit(lambda m, on, x: jnp.where(on, m(x, True), m(x, False)))(model, flag, x)
    assert_predicts(y, model, case)
    assert_same(snapshot(nnx.state(model)), before)
