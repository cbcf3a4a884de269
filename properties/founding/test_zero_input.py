"""When zero input collapses to zero, and when it does not."""

import numpy as np

from nnx_verify.assertions import assert_close, assert_same
from nnx_verify.models.arrays import on_device, scramble
from nnx_verify.models.founding.optional_layer import OptionalLayer
from nnx_verify.models.founding.two_styles import XOR, TwoStyles
from nnx_verify.models.founding.warm_start import REFERENCE_START, WarmStart
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.dense import chain, dense_layers, relu, rounding_bound, sigmoid
from nnx_verify.snapshots import values
from nnx_verify.strategies.founding import optional_layers, two_styles, warm_starts


@law(optional_layers())
def test_fresh_model_gives_zero(case: OptionalLayer) -> None:
    """With fresh biases, zero input gives exactly zero, with or without the extra layer."""
    y = case.build()(on_device(np.zeros_like(case.x)))
    assert_same(y, np.zeros(case.hidden, np.float32))


@law(optional_layers())
def test_biases_alone_decide_the_output(case: OptionalLayer) -> None:
    """With non-zero biases, zero input gives the bias path that NumPy predicts."""
    model, zero = case.build(), np.zeros_like(case.x)
    scramble(model, case.seed)
    names = ["linear1", "extra", "linear2"] if case.use_extra else ["linear1", "linear2"]
    layers = dense_layers(values(model), *names)
    y = model(on_device(zero))
    assert_close(y, chain(zero, layers, relu), atol=rounding_bound(zero, layers))


@law(warm_starts(), pinned=[REFERENCE_START], examples=8)
def test_fresh_stacks_give_zero_for_any_seed(case: WarmStart) -> None:
    """Fresh stacks from different seeds agree on zero input: both give exactly zero."""
    for stack in case.build():
        assert_same(stack(on_device(np.zeros_like(case.x))), np.zeros(case.features, np.float32))


@law(two_styles(), pinned=[XOR], examples=8)
def test_sigmoid_does_not_collapse(case: TwoStyles) -> None:
    """A fresh sigmoid MLP maps zero to `sigmoid(0.5 * sum of the output kernel's rows)`."""
    variables = case.init()
    kernel = np.asarray(variables["params"]["OutputLayer"]["kernel"], np.float64)
    y = case.model().apply(variables, on_device(np.zeros_like(case.rows)))
    assert_close(y, np.tile(sigmoid(0.5 * kernel.sum(axis=0)), (len(case.rows), 1)))
