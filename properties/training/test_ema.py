"""`nnx.EMA` keeps a moving average beside the model."""

from typing import Any

import numpy as np
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_close, assert_same, refused
from nnx_verify.engine.observation import outcome
from nnx_verify.flax_api import graph_mode, graph_option, read, variable_type
from nnx_verify.models.arrays import on_device
from nnx_verify.models.training import TrainedWeight, Trainee, by_weight
from nnx_verify.plugin.declarations import law, observation
from nnx_verify.snapshots import leaves, snapshot
from nnx_verify.strategies.scalars import flags
from nnx_verify.strategies.training import trainees

DECAYS = st.sampled_from([0.75, 0.9, 0.0])
EMA = ["nnx.EMA"]


def averaged(series: list[dict[str, Any]], decay: float) -> dict[str, Any]:
    average = {name: np.asarray(array, float) for name, array in series[0].items()}
    for arrays in series[1:]:
        average = {k: decay * average[k] + (1 - decay) * np.asarray(arrays[k]) for k in average}
    return average


@law(trainees(), DECAYS, st.integers(0, 3), flags(), examples=12, needs=EMA)
def test_equals_the_recurrence(trainee: Trainee, decay: float, steps: int, only: bool) -> None:
    """The model from `apply_to` follows the average of what `only` selects, by default all."""
    model, arrays = trainee.build(), trainee.selected if only else trainee.arrays
    ema = nnx.EMA(model, decay, **{"only": trainee.filter()} if only else {})
    smoothed = ema.apply_to(model)
    for step in range(1, steps + 1):
        ema.update(trainee.build(step))
    expected = averaged([arrays(step) for step in range(steps + 1)], decay)
    assert_close(snapshot(smoothed), snapshot(trainee.holding(expected)))
    assert_same(snapshot(model), snapshot(trainee.build()))


@law(
    trainees(),
    st.sampled_from([0.75, 0.5]),
    st.integers(0, 3),
    examples=6,
    needs=["schedules of decay"],
)
def test_decay_follows_its_schedule(trainee: Trainee, decay: float, warmup: int) -> None:
    """Update n takes the decay that a function gives for n, or that of the documented warmup."""
    options = (
        {"decay": decay, "warmup_steps": warmup} if warmup else {"decay": lambda n: decay / (n + 1)}
    )
    ema = nnx.EMA(trainee.build(), **options, only=trainee.filter())
    expected = trainee.selected(0)
    for step in range(1, 5):
        ema.update(trainee.build(step))
        slope = step * decay / ((1 - decay) * warmup) if warmup else 0
        now = min(decay, slope / (1 + slope)) if warmup else decay / step
        expected = averaged([expected, trainee.selected(step)], now)
    assert_close(by_weight(ema.params), by_weight({k: on_device(x) for k, x in expected.items()}))


@law(trainees(), DECAYS, examples=2, needs=EMA)
def test_jitted_update_equals_the_recurrence(trainee: Trainee, decay: float) -> None:
    """An update under jit moves the average as an eager one does."""
    ema = nnx.EMA(trainee.build(), decay, only=trainee.filter())
    nnx.jit(lambda ema, model: ema.update(model))(ema, trainee.build(1))
    expected = averaged([trainee.selected(0), trainee.selected(1)], decay)
    assert_close(by_weight(ema.params), by_weight({k: on_device(x) for k, x in expected.items()}))


@law(trainees(), examples=3, needs=EMA)
def test_average_owns_its_buffers(trainee: Trainee) -> None:
    """The average survives when the model's buffers are freed, as donation frees them."""
    model = trainee.build()
    ema = nnx.EMA(model, 0.5, only=trainee.filter())
    for _, variable in leaves(model):
        read(variable).delete()
    assert_same(by_weight(ema.params), by_weight(trainee.selected()))


@law(flags(), trainees(tied=st.just(False)), examples=4, needs=EMA)
def test_tree_mode_equals_the_recurrence(by_argument: bool, trainee: Trainee) -> None:
    """In tree mode, ambient or asked for, a model without sharing averages as in graph mode."""
    with graph_mode(by_argument):
        ema = nnx.EMA(trainee.build(), 0.75, **graph_option(False if by_argument else None))
        ema.update(trainee.build(1))
        smoothed = ema.apply_to(trainee.build())
    expected = averaged([trainee.arrays(0), trainee.arrays(1)], 0.75)
    assert_close(snapshot(smoothed), snapshot(trainee.holding(expected)))


@law(trainees(tied=st.just(True)), examples=3, needs=EMA)
def test_graph_argument_beats_the_ambient_mode(trainee: Trainee) -> None:
    """With `graph=True` tied weights average in ambient tree mode; `graph=False` refuses them."""
    with graph_mode(False):
        ema = nnx.EMA(trainee.build(), 0.75, graph=True)
        ema.update(trainee.build(1))
        smoothed = ema.apply_to(trainee.build())
    expected = averaged([trainee.arrays(0), trainee.arrays(1)], 0.75)
    assert_close(snapshot(smoothed), snapshot(trainee.holding(expected)))
    with refused(ValueError, "shared references"):
        nnx.EMA(trainee.build(), 0.75, graph=False)


@law(needs=EMA)
def test_bare_arrays_are_refused() -> None:
    """A leaf that is no Variable is refused by its path, unless `only` leaves it out."""
    model = Trainee().build()
    model.child.table = on_device([1, 2, 3])
    with refused(TypeError, r"child.*table"):
        nnx.EMA(model, 0.5)
    assert_same(list(by_weight(nnx.EMA(model, 0.5, only=nnx.Param).params)), ["p0"])


@observation(["float32", "bfloat16", "int32"], needs=EMA)
def test_state_after_an_update(dtype: str) -> dict[Any, Any]:
    """The paths, types, dtypes and values in the state of an average, and what it shares."""
    trainee = Trainee((TrainedWeight(dtype=dtype), TrainedWeight("BatchStat")))
    model = trainee.build()
    ema = nnx.EMA(model, 0.75, only=nnx.Param)
    ema.update(trainee.build(1))
    return {
        **{p: f"{variable_type(x).__name__} {read(x).dtype}" for p, x in leaves(nnx.state(ema))},
        "value": read(ema.params["p0"]),
        "shares the untracked": outcome(lambda: ema.apply_to(model).p1 is model.p1),
    }
