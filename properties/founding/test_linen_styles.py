"""One MLP written with `setup()`, with `@compact`, and in NNX."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx

from nnx_verify.assertions import assert_close, assert_same
from nnx_verify.models.arrays import on_device
from nnx_verify.models.founding.two_styles import XOR, NnxMLP, TwoStyles, load_params
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.dense import chain, dense_layers, sigmoid
from nnx_verify.snapshots import values
from nnx_verify.strategies.founding import two_styles

STYLES = ["setup", "compact"]


@law(two_styles(), pinned=[XOR], examples=8)
def test_styles_agree(case: TwoStyles) -> None:
    """With one key, both styles give the same parameter tree and the same predictions."""
    trees = [case.init(style) for style in STYLES]
    assert_same(trees[0], trees[1])
    assert_same(*(case.model(s).apply(t, case.input) for s, t in zip(STYLES, trees, strict=True)))


@law(two_styles(), each=STYLES, examples=6)
def test_tree_holds_two_named_layers(style: str, case: TwoStyles) -> None:
    """Each named layer holds a kernel (in, out), sized by the sample input, and a zero bias."""
    found = values(case.init(style)["params"])
    described = {p: v.shape if p[-1] == "kernel" else v.tolist() for p, v in found.items()}
    expected = {
        ("HiddenLayer", "kernel"): (len(case.rows[0]), case.hidden),
        ("HiddenLayer", "bias"): [0] * case.hidden,
        ("OutputLayer", "kernel"): (case.hidden, case.outputs),
        ("OutputLayer", "bias"): [0] * case.outputs,
    }
    assert_same(described, expected)


@law(two_styles(), each=STYLES, examples=6)
def test_apply_is_pure(style: str, case: TwoStyles) -> None:
    """`apply` gives the same result each time and leaves its parameters unchanged."""
    model, variables = case.model(style), {"params": case.trained_params()}
    assert_same(model.apply(variables, case.input), model.apply(variables, case.input))
    assert_same(variables, {"params": case.trained_params()})


@law(two_styles(), each=[*STYLES, "nnx", "to_nnx", "to_linen"], examples=6)
def test_same_values_same_predictions(form: str, case: TwoStyles) -> None:
    """Given the same values, Linen, NNX and both bridges predict what NumPy does."""
    params, x, sizes = (
        case.trained_params(),
        case.input,
        (len(case.rows[0]), case.hidden, case.outputs),
    )
    if form in STYLES:
        y = case.model(form).apply({"params": params}, x)
    elif form == "to_linen":
        wrapped = nnx.bridge.to_linen(NnxMLP, *sizes)
        y = wrapped.apply(wrapped.init(jax.random.key(0), x) | {"params": params}, x)
    else:
        model = NnxMLP(*sizes, rngs=nnx.Rngs(0))
        if form == "to_nnx":
            model = nnx.bridge.ToNNX(case.model(), rngs=nnx.Rngs(0)).lazy_init(x)
        load_params(model, params)
        y = model(x)
    layers = dense_layers(values(params), "HiddenLayer", "OutputLayer")
    assert_close(y, sigmoid(chain(case.rows, layers, sigmoid)))


@law(each=STYLES)
def test_xor_figures(style: str) -> None:
    """Key 42, with partitionable Threefry, gives the recorded kernels and XOR predictions."""
    with jax.threefry_partitionable(True):
        variables = XOR.init(style)
    hidden = [[-1.2377772, -0.19170533, -0.26887625], [-0.6895247, 0.5331821, -0.06674385]]
    output = [[-0.2270762], [-0.11355998], [-0.24731739]]
    predictions = [[0.42703056], [0.43364942], [0.44780588], [0.45057902]]
    assert_close(variables["params"]["HiddenLayer"]["kernel"], hidden)
    assert_close(variables["params"]["OutputLayer"]["kernel"], output)
    assert_close(XOR.model(style).apply(variables, XOR.input), predictions)


@law()
def test_training_solves_xor() -> None:
    """From key 0, a thousand Adam steps at 0.1 on squared error classify all four XOR rows."""
    model, adam, labels = XOR.model(), optax.adam(0.1), on_device([[0], [1], [1], [0]])

    def step(_: int, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        variables, state = carry
        grads = jax.grad(lambda v: ((model.apply(v, XOR.input) - labels) ** 2).mean())(variables)
        updates, state = adam.update(grads, state)
        return optax.apply_updates(variables, updates), state

    with jax.threefry_partitionable(True):
        start = replace(XOR, seed=0).init()
    trained, _ = jax.jit(lambda v: jax.lax.fori_loop(0, 1000, step, (v, adam.init(v))))(start)
    assert_same(np.round(np.asarray(model.apply(trained, XOR.input))), labels)
