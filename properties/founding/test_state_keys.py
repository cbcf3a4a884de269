"""State key sets, with and without extra layers."""

from dataclasses import replace

import numpy as np
from flax import nnx

from nnx_verify.assertions import assert_same, refused
from nnx_verify.models.founding.optional_layer import OptionalLayer
from nnx_verify.models.founding.warm_start import REFERENCE_START, WarmStart
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import snapshot, values
from nnx_verify.strategies.founding import optional_layers, warm_starts
from nnx_verify.strategies.scalars import vectors


def state_shapes(model: nnx.Module) -> dict[tuple[object, ...], tuple[int, ...]]:
    return {path: value.shape for path, value in values(nnx.state(model, nnx.Param)).items()}


@law(optional_layers())
def test_keys_follow_the_flag(case: OptionalLayer) -> None:
    """The state holds `linear1` and `linear2`, and `extra` exactly when the flag is on."""
    model = case.build()
    inputs = {"linear1": len(case.x), "linear2": case.hidden}
    inputs |= {"extra": case.hidden} if case.use_extra else {}
    kernels = {(name, "kernel"): (width, case.hidden) for name, width in inputs.items()}
    assert_same(state_shapes(model), kernels | {(name, "bias"): (case.hidden,) for name in inputs})
    assert set(nnx.state(model, nnx.Param)) == set(inputs)
    assert hasattr(model, "extra") == case.use_extra


@law(optional_layers())
def test_output_is_float32_of_hidden_length(case: OptionalLayer) -> None:
    """With or without the extra layer, the output is float32 of length `hidden`."""
    y = case.build()(case.input)
    assert (y.dtype, y.shape) == (np.float32, (case.hidden,))


@law(optional_layers(), vectors())
def test_only_the_first_layer_sees_the_input_width(
    case: OptionalLayer, other: tuple[float, ...]
) -> None:
    """Another input width changes the kernel of `linear1` and nothing else."""
    states = [snapshot(nnx.state(c.build())) for c in (case, replace(case, x=other))]
    kernels = [state.pop(("linear1", "kernel")).value for state in states]
    assert [len(kernel) for kernel in kernels] == [len(case.x), len(other)]
    assert_same(states[0], states[1])


@law(optional_layers())
def test_a_late_flag_creates_no_layer(case: OptionalLayer) -> None:
    """Setting the flag after construction makes the call raise and leaves the state unchanged."""
    model = case.build(use_extra=False)
    before = snapshot(nnx.state(model))
    model.use_extra = True
    with refused(AttributeError, "extra"):
        model(case.input)
    assert_same(snapshot(nnx.state(model)), before)


@law(warm_starts(), pinned=[REFERENCE_START], examples=12)
def test_added_layers_add_only_their_keys(case: WarmStart) -> None:
    """The long stack's state keys are the small one's plus those of the added indices."""
    small, long = case.build()
    added = range(case.old, case.old + case.extra)
    kernels = {("layers", i, "kernel"): (case.features, case.features) for i in added}
    biases = {("layers", i, "bias"): (case.features,) for i in added}
    assert_same(state_shapes(long), state_shapes(small) | kernels | biases)
