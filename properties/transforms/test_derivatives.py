"""Derivatives equal those worked out by hand, and the state is updated once along the way."""

from typing import Any

import numpy as np
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_close, assert_same, refused
from nnx_verify.flax_api import read
from nnx_verify.models.transforms.calls import Transform
from nnx_verify.models.transforms.products import POINT, Product
from nnx_verify.models.transforms.programs import ModuleWith, concrete
from nnx_verify.models.transforms.styles import Style
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.transforms import product, slope
from nnx_verify.snapshots import snapshot, values
from nnx_verify.strategies.rows import Row
from nnx_verify.strategies.transforms import (
    RUNNING,
    WITHOUT_UPDATES,
    products,
    styles,
    transforms,
)

# JAX has no reverse mode for the first two; the others bring their own rule or run outermost.
OPAQUE = ("while_loop", "pmap", "custom_vjp", "cached_partial")
TRANSPARENT = [name for name in RUNNING if name not in OPAQUE]
ARGNUMS = [None, 0, 1, 2, (0,), (1, 0), (0, 2), (0, 1, 2)]


def slopes(case: Product, argnum: int, everything: bool) -> dict[tuple[str, ...], float]:
    """The gradient for one argument, by path: of its Params, or of `everything` in it."""
    if argnum:
        name = "other" if argnum == 1 else "x"
        path = (name,) if argnum == 1 and case.other == "module" else ()
        return {path: slope(case.factors, POINT, name)}
    names = ["weight", "scale", "calls"] if everything else ["weight"]
    found = {(name,): slope(case.factors, POINT, name) for name in names}
    return found | ({("weight_again",): found["weight",]} if case.tied and everything else {})


def with_styles(transform: str) -> Row:
    cases = styles(transform=transform).flatmap(lambda s: st.tuples(st.just(s), products(style=s)))
    return Row(st.just(transform), cases, needs=[f"nnx.{transform}"])


@law(
    st.sampled_from(ARGNUMS),
    st.booleans(),
    each={name: with_styles(name) for name in ("grad", "value_and_grad")},
    examples=24,
)
def test_gradient_equals_the_hand_derivative(
    transform: str, case: tuple[Style, Product], argnums: Any, has_aux: bool
) -> None:
    """Gradients cover the Params with graph updates, and all Variables without them."""
    style, function = case
    model, other, x = function.arguments()

    def f(model: Any, other: Any, x: Any) -> Any:
        y = function.run(model, other, x)
        return (y, ModuleWith(doubled=nnx.Cache(2 * y))) if has_aux else y

    options = ({} if argnums is None else {"argnums": argnums}) | (
        {"has_aux": True} if has_aux else {}
    )
    with style.defaults():
        out = style.apply(getattr(nnx, transform), f, **options)(model, other, x)
    y = product(function.factors, POINT)
    if transform == "grad":
        grads, aux = out if has_aux else (out, None)
    else:
        (value, aux), grads = out if has_aux else ((out[0], None), out[1])
        assert_close(value, y)
    pairs = (
        zip(argnums, grads, strict=True) if isinstance(argnums, tuple) else [(argnums or 0, grads)]
    )
    for argnum, grad in pairs:
        assert_close(values(grad), slopes(function, argnum, everything=not style.updates))
        assert argnum or isinstance(grad, nnx.State if style.updates else ModuleWith)
    assert_close(read(model.calls), POINT["calls"] + 1)
    assert_close(values(aux), {("doubled",): 2 * y} if has_aux else {})


@law(
    st.sampled_from(["grad", "value_and_grad"]),
    st.sets(st.sampled_from(["weight", "scale", "calls"])).map(sorted).map(tuple),
    st.booleans(),
    examples=10,
)
def test_diff_state_selects_the_variables(
    transform: str, names: tuple[str, ...], alone: bool
) -> None:
    """With a `DiffState`, the gradient holds just the Variables that its filter matches."""
    case = Product()
    chosen = nnx.DiffState(0, lambda path, _: path[-1] in names)
    out = getattr(nnx, transform)(case.run, argnums=chosen if alone else [2, chosen])(
        *case.arguments()
    )
    grads = out if transform == "grad" else out[1]
    expected = {(name,): slope(case.factors, POINT, name) for name in names}
    assert_close(values(grads if alone else grads[1]), expected)


@law(st.sampled_from(["grad", "value_and_grad", "custom_vjp"]), st.booleans(), examples=6)
def test_an_argument_named_twice_is_refused(transform: str, filtered: bool) -> None:
    """An argument number cannot be given twice, with or without a filter."""
    twice = 0, nnx.DiffState(0, nnx.Param) if filtered else 0
    keyword = "nondiff_argnums" if transform == "custom_vjp" else "argnums"
    with refused(ValueError, "repeated"):
        getattr(nnx, transform)(Product().run, **{keyword: twice})


@law(
    transforms(among=["grad", "value_and_grad", "custom_vjp"], modes=WITHOUT_UPDATES),
    examples=6,
    needs=["config.nnx_graph_updates"],
)
def test_diff_state_needs_graph_updates(transform: Transform) -> None:
    """`DiffState` is refused by name where there are no graph updates."""
    keyword = "nondiff_argnums" if transform.name == "custom_vjp" else "argnums"
    options = {keyword: (nnx.DiffState(0, nnx.Param),)}
    with transform.style.defaults(), refused(ValueError, "DiffState"):
        transform.style.apply(getattr(nnx, transform.name), Product().run, **options)


@law(styles(modes=["updates", "graph"]), st.booleans(), examples=6)
def test_a_shared_param_is_differentiated_everywhere_or_nowhere(style: Style, both: bool) -> None:
    """A Param in two arguments gets the sum of its gradients, if both are differentiated."""
    shared = nnx.Param(concrete(3))
    with style.defaults():
        grad = style.apply(
            nnx.grad, lambda a, b: read(a.w) * read(b.w), argnums=(0, 1) if both else (0,)
        )
        if both:
            assert_close(values(grad(ModuleWith(w=shared), ModuleWith(w=shared))[0]), {("w",): 6.0})
        else:
            with refused(ValueError, r"(?i)aliasing"):
                style.call(grad, ModuleWith(w=shared), b=ModuleWith(w=shared))


@law(transforms(among=TRANSPARENT), examples=14)
def test_gradients_pass_through_other_transforms(transform: Transform) -> None:
    """Differentiating a transformed function gives the plain function's gradient and updates."""
    case, style = Product(), transform.style
    model, other, x = case.arguments()
    with style.defaults():
        f = transform.around(lambda a, b, x: case.run(a, b, x))
        grads = style.apply(nnx.grad, f, argnums=(0, 1, 2))(model, other, x)
    expected = [slopes(case, argnum, everything=not style.updates) for argnum in range(3)]
    assert_close([values(grad) for grad in grads], expected)
    assert_close(read(model.calls), POINT["calls"] + 1)


@law(
    st.sampled_from(["none", "array", "module"]),
    each={name: with_styles(name) for name in ("vjp", "jvp")},
    examples=12,
)
def test_linearisation_equals_the_hand_derivative(
    transform: str, case: tuple[Style, Product], aux: str
) -> None:
    """`vjp` pulls a cotangent back and `jvp` pushes tangents forward as the slopes say."""
    style, function = case
    primals, y = function.arguments(), product(function.factors, POINT)

    def extra(y: Any) -> Any:
        return ModuleWith(held=nnx.Cache(y)) if aux == "module" else y

    def f(*args: Any) -> Any:
        y = function.run(*args)
        return y if aux == "none" else (y, extra(y))

    options = {} if aux == "none" else {"has_aux": True}
    operands = primals if transform == "vjp" else (primals, function.arguments(lambda _: 2))
    with style.defaults():
        lift = getattr(nnx, transform)
        if style.named:
            value, linear, *rest = lift(f, *operands, **options, **style.keywords)
        else:
            value, linear, *rest = style.apply(lift, f, **options)(*operands)
        if transform == "vjp":
            expected = [{p: 2 * s for p, s in slopes(function, n, True).items()} for n in range(3)]
            assert_close([values(grad) for grad in linear(np.float32(2))], expected)
        else:
            assert_close(linear, sum(2 * slope(function.factors, POINT, name) for name in POINT))
    assert_close([value, read(primals[0].calls)], [y, POINT["calls"] + 1])
    found = {path[-1]: leaf for path, leaf in snapshot(rest).items()}
    returned = [] if aux == "none" else [extra(np.float32(y))]
    assert_same(found, {path[-1]: leaf for path, leaf in snapshot(returned).items()})
    if aux == "module":
        assert_same(type(rest[0]).__name__, "ModuleWith")


@law(styles(transform="jvp", modes=["tree"]), examples=2, needs=["refusal of shared tangents"])
def test_jvp_refuses_shared_tangents_in_tree_mode(style: Style) -> None:
    """In tree mode, tangents may no more share a Variable than primals may."""
    primals, tangent = (nnx.Param(concrete(1)), nnx.Param(concrete(2))), nnx.Param(concrete(3))
    with style.defaults(), refused(ValueError, r"(?i)alias|duplicate|shared"):
        style.apply(nnx.jvp, lambda a, b: read(a) * read(b))(primals, (tangent, tangent))
