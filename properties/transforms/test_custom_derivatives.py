"""`custom_vjp` uses the rule that it is given. Each rule here is wrong on purpose, so it shows."""

from typing import Any

import jax
from flax import nnx
from hypothesis import strategies as st
from jax.custom_derivatives import SymbolicZero

from nnx_verify.assertions import assert_close, assert_same, refused
from nnx_verify.flax_api import has, read, write
from nnx_verify.models.transforms.programs import ModuleWith, concrete
from nnx_verify.models.transforms.styles import Style
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import values
from nnx_verify.strategies.transforms import modes_of, styles


def cell(weight: Any, calls: Any) -> Any:
    return ModuleWith(weight=nnx.Param(weight), calls=nnx.BatchStat(calls))


@law(
    styles(transform="custom_vjp"),
    st.sampled_from(["grad", "grad of jit", "jit of grad"]),
    st.sampled_from(["none", "first", "last"]),
    st.booleans(),
    examples=18,
)
def test_the_rule_gives_the_gradient(
    style: Style, under: str, constant: str, filtered: bool
) -> None:
    """The backward rule gets the residuals, constants and cotangent, and its answer is used."""
    filtered = filtered and style.updates
    at = {"none": None, "first": 0, "last": 2}[constant]

    def f(*args: Any) -> Any:
        model, x = (arg for index, arg in enumerate(args) if index != at)
        if not filtered:
            write(model.calls, read(model.calls) + 1)
        return read(model.weight) * x

    def forward(*args: Any) -> Any:
        return f(*args), cell(read(args[at == 0].weight), concrete(0))

    def backward(*args: Any) -> Any:
        *constants, saved, g = args
        assert constants == ([] if at is None else ["constant"])
        g = g[1] if style.updates else g
        tangent = cell(10 * g * read(saved.weight), 0 * g)
        if style.updates:
            tangent = nnx.state(tangent, nnx.Param if filtered else ...)
        return tangent, 100 * g

    skipped = [] if at is None else [at]
    skipped += [nnx.DiffState(int(at == 0), nnx.Param)] if filtered else []
    model = cell(concrete(3), concrete(0))
    with style.defaults():
        ruled = style.apply(
            nnx.custom_vjp, f, **({"nondiff_argnums": tuple(skipped)} if skipped else {})
        )
        ruled.defvjp(forward, backward)

        def loss(*args: Any) -> Any:
            return 2 * ruled(*(args if at is None else (*args[:at], "constant", *args[at:])))

        inner = style.apply(nnx.jit, loss) if under == "grad of jit" else loss
        both = style.apply(nnx.value_and_grad, inner, argnums=(0, 1))
        outer = style.apply(nnx.jit, both) if under == "jit of grad" else both
        value, (grads, x_grad) = outer(model, concrete(5))
    assert_close([value, values(grads)["weight",], x_grad], [30.0, 60.0, 200.0])
    assert_close(read(model.calls), 0.0 if filtered else 1.0)


@law(
    styles(transform="custom_vjp"),
    st.sampled_from([None, False, True]),
    examples=6,
    pinned=[(Style(mode), on) for mode in modes_of("custom_vjp") for on in (None, True)],
)
def test_symbolic_zeros_are_passed_on_request(style: Style, symbolic: bool | None) -> None:
    """The cotangent of an unused result is an array of zeros, unless `symbolic_zeros` is set."""
    seen = []

    def forward(x: Any) -> Any:
        x = x.value if symbolic else x
        return (x, x), None

    def backward(_: Any, g: Any) -> Any:
        used, unused = g[1] if style.updates else g
        seen.append(isinstance(unused, SymbolicZero))
        return (3 * used,)

    with style.defaults():
        ruled = style.apply(nnx.custom_vjp, lambda x: (x, x))
        ruled.defvjp(
            forward, backward, **({} if symbolic is None else {"symbolic_zeros": symbolic})
        )
        assert_close(jax.grad(lambda x: ruled(x)[0])(concrete(1)), 3.0)
    assert_same(seen, [bool(symbolic)])


@law(styles(transform="custom_vjp"), examples=6)
def test_a_rule_may_return_a_module(style: Style) -> None:
    """A module that the function returns reaches the caller, and its cotangent the rule."""

    def f(x: Any) -> Any:
        return cell(2 * x, x)

    def backward(_: Any, g: Any) -> Any:
        g = g[1] if style.updates else g
        assert isinstance(g, nnx.State if style.updates else ModuleWith)
        return (7 * read(g.weight if not style.updates else g["weight"]),)

    with style.defaults():
        ruled = style.apply(nnx.custom_vjp, f)
        ruled.defvjp(lambda x: (f(x), None), backward)
        got = jax.value_and_grad(lambda x: 3 * read(ruled(x).weight))(concrete(1))
    assert_close(got, (6.0, 21.0))


@law(styles(transform="custom_vjp"), st.booleans(), examples=6)
def test_cotangents_of_updates_reach_the_rule(style: Style, catch_all: bool) -> None:
    """When a loss reads a Variable that the function wrote, the rule gets that cotangent."""

    def f(model: Any, x: Any) -> Any:
        write(model.calls, x)
        return x

    def backward(_: Any, g: Any, *, updates_g: Any = None) -> Any:
        (written, nothing) = g[0] if style.updates else updates_g
        assert nothing is None and (style.updates or written.weight is None)
        zeros = cell(concrete(0), concrete(0))
        return nnx.state(zeros) if style.updates else zeros, 2 * values(written)["calls",]

    def loss(x: Any) -> Any:
        model = cell(concrete(3), concrete(0))
        return ruled(model, x) + 5 * read(model.calls)

    with style.defaults():
        ruled = style.apply(nnx.custom_vjp, f)
        rule = (lambda *args, **more: backward(*args, **more)) if catch_all else backward
        ruled.defvjp(lambda *args: (f(*args), None), rule)
        assert_close(jax.grad(loss)(concrete(1)), 10.0)


@law(styles(transform="custom_vjp"), examples=6)
def test_attributes_of_the_rules_do_not_matter(style: Style) -> None:
    """The forward and the backward rule are called themselves, whatever attributes they have."""
    calls = []

    def rule(name: str, result: Any) -> Any:
        def noting(*_: Any) -> Any:
            calls.append(name)
            return result

        return noting

    x = concrete(1)
    rules = {"fwd": rule("forward", (x, None)), "bwd": rule("backward", (x,))}
    vars(rules["fwd"]).update(fwd=rule("an attribute", (x, None)))
    vars(rules["bwd"]).update(bwd=rule("an attribute", (x,)))
    with style.defaults():
        ruled = style.apply(nnx.custom_vjp, lambda x: x)
        ruled.defvjp(**rules)
        jax.grad(ruled)(x)
    assert_same(calls, ["forward", "backward"])


FAULTS = ["no rule", *["module as a constant"] * has("refusal of modules as constants")]


@law(st.sampled_from(FAULTS), examples=2)
def test_incomplete_rules_are_refused(fault: str) -> None:
    """A function without a rule, or with a module among its plain constants, cannot be called."""
    ruled = nnx.custom_vjp(lambda model, x: x, nondiff_argnums=() if fault == "no rule" else (0,))
    if fault != "no rule":
        ruled.defvjp(lambda model, x: (x, None), lambda model, _, g: (g[1],))
    # Flax's error for a missing rule has no text.
    cause = "^$|No VJP defined" if fault == "no rule" else "nondiff_argnums"
    with refused((ValueError, TypeError, AttributeError), cause):
        ruled(cell(concrete(1), concrete(0)), concrete(1))
