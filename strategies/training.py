"""Models to train, Optax rules, and streams of data for metrics."""

from dataclasses import replace

from hypothesis import strategies as st

from nnx_verify.models.optax_rules import COMBINED
from nnx_verify.models.training import TrainedWeight, Trainee
from nnx_verify.models.training_metrics import MetricBatch
from nnx_verify.options import EXPLORING
from nnx_verify.strategies.scalars import flags, seeds

FILTERS = ("Param", "LoRAParam", "not LoRAParam", "two types", "in child", "tagged")


@st.composite
def trainees(
    draw: st.DrawFn,
    *,
    tied: st.SearchStrategy[bool] | None = None,
    dtypes: st.SearchStrategy[str] | None = None,
) -> Trainee:
    """Models of one to four weights, with a filter that selects at least the first."""
    weights = st.builds(
        TrainedWeight,
        kind=st.sampled_from(["Param", "LoRAParam", "BatchStat"]),
        place=st.sampled_from(["root", "child", "items", "lookup"]),
        tag=st.sampled_from([None, "tuned"]),
        tied=flags() if tied is None else tied,
        dtype=st.just("float32") if dtypes is None else dtypes,
    )
    trainee = Trainee(tuple(draw(weights) for _ in range(draw(st.integers(1, 4)))))
    fitting = [wrt for wrt in FILTERS if replace(trainee, wrt=wrt).selects(trainee.weights[0])]
    return replace(trainee, wrt=draw(st.sampled_from(fitting)))


def optax_rules() -> st.SearchStrategy[str]:
    """Names for `optax_rule`."""
    return st.sampled_from(list(COMBINED))


@st.composite
def metric_batches(
    draw: st.DrawFn,
    *,
    masked: bool = False,
    scalars: bool = True,
    resets: bool = True,
    empty: bool = True,
) -> MetricBatch:
    """Arrays of rank 0 to 2, some empty, and Python scalars. A mask broadcasts to its batch."""
    kinds = [((4,), "float32"), ((2, 4), "float32"), ((4,), "int32"), ((2, 4), "numpy")]
    kinds += [((), "float32"), *[((0,), "numpy")] * empty]
    if scalars and not masked:
        kinds += [((), "float"), ((), "int")]
    if EXPLORING.get():
        kinds += [((1,), "float32"), ((3, 1, 2), "float32"), ((64,), "int32")]
    shape, form = draw(st.sampled_from(kinds))
    batch = MetricBatch(shape, form, draw(seeds(max_value=999)))
    if masked:
        column = (*shape[:-1], 1) if shape else ()
        mask = draw(st.sampled_from([shape, shape, None, shape[1:], column]))
        batch = replace(batch, mask=mask, mask_dtype=draw(st.sampled_from(["bool", "float32"])))
    return replace(batch, after_reset=resets and draw(st.integers(0, 3)) == 3)


@st.composite
def metric_streams(
    draw: st.DrawFn, *, batches: st.SearchStrategy[MetricBatch] | None = None
) -> tuple[MetricBatch, ...]:
    """One to four batches in a row."""
    batches = metric_batches() if batches is None else batches
    return tuple(draw(batches) for _ in range(draw(st.integers(1, 4))))
