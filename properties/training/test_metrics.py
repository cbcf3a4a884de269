"""Metrics equal NumPy over all the data since the last reset, however it was batched."""

from collections.abc import Callable
from typing import Any

import numpy as np
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_close, assert_same, refused, unless_refused
from nnx_verify.engine.observation import outcome
from nnx_verify.flax_api import read, variable_type
from nnx_verify.models.arrays import on_device
from nnx_verify.models.training_metrics import MetricBatch, since_last_reset
from nnx_verify.plugin.declarations import law, observation
from nnx_verify.reference.metrics import hits, mean, pooled, statistics
from nnx_verify.snapshots import leaves, snapshot, values
from nnx_verify.strategies.rows import Row
from nnx_verify.strategies.scalars import flags
from nnx_verify.strategies.training import metric_batches, metric_streams

Stream = tuple[MetricBatch, ...]
MASKS, THRESHOLDS = "nnx.metrics.Average.update(mask)", "nnx.metrics.Accuracy(threshold)"
ARGNAMES = st.sampled_from([None, "loss"])
PLAIN = metric_streams(batches=metric_batches(scalars=False))
MASKED = metric_streams(batches=metric_batches(masked=True))
BINARY = st.sampled_from([0.5, 0.0, -1.0])
ROWS = st.builds(MetricBatch, seed=st.integers(0, 999))


def feed(metric: Any, stream: Stream, arguments: Callable[[MetricBatch], dict[str, Any]]) -> None:
    for batch in stream:
        if batch.after_reset:
            metric.reset()
        metric.update(**arguments(batch), **batch.masking())


def kept_values(stream: Stream) -> np.ndarray:
    return pooled((batch.numbers(), batch.keep()) for batch in since_last_reset(stream))


def everything(batch: MetricBatch) -> dict[str, Any]:
    logits, labels = batch.scores(3)
    return {"values": batch.values(), "logits": logits, "labels": labels}


def three_metrics() -> Any:
    kinds = nnx.metrics
    return nnx.MultiMetric(loss=kinds.Average(), right=kinds.Accuracy(), spread=kinds.Welford())


def assert_three_metrics(results: Any, stream: Stream) -> None:
    right = pooled((hits(*batch.scores(3), None), True) for batch in since_last_reset(stream))
    data = kept_values(stream)
    expected = {"loss": mean(data), "right": mean(right), "spread": statistics(data)}
    assert_close({**results, "spread": vars(results["spread"])}, expected)


@law(ARGNAMES, each={"plain": Row(metric_streams()), "masked": Row(MASKED, needs=[MASKS])})
def test_average_equals_numpy(stream: Stream, argname: str | None) -> None:
    """Average is the mean of the entries that their masks keep, under the name it was given."""
    metric = nnx.metrics.Average(argname) if argname else nnx.metrics.Average()
    feed(metric, stream, lambda batch: {argname or "values": batch.values(), "other": 7.0})
    assert_close(metric.compute(), mean(kept_values(stream)))


@law(ROWS, st.permutations([0.0, 0.5, 1.0, 1.5]).map(tuple), examples=3, needs=[MASKS])
def test_a_mask_multiplies_the_values(batch: MetricBatch, weights: tuple[float, ...]) -> None:
    """Average follows its documented `values * mask` rule for a mask of numbers."""
    # The weights add up to the number that are not zero, so either may be the divisor.
    metric = nnx.metrics.Average()
    metric.update(values=batch.values(), mask=on_device(weights))
    assert_close(metric.compute(), np.average(batch.numbers(), weights=weights))


@law(metric_streams(batches=metric_batches(empty=False)), ARGNAMES)
def test_welford_equals_numpy(stream: Stream, argname: str | None) -> None:
    """Welford gives the mean, the standard deviation and the standard error of all entries."""
    metric = nnx.metrics.Welford(argname) if argname else nnx.metrics.Welford()
    feed(metric, stream, lambda batch: {argname or "values": batch.values(), "other": 7.0})
    assert_close(vars(metric.compute()), statistics(kept_values(stream)))


@law(
    examples=10,
    each={
        "classes": Row(PLAIN, st.none()),
        "binary": Row(PLAIN, BINARY, needs=[THRESHOLDS]),
        "masked": Row(MASKED, st.none() | BINARY, needs=[MASKS], examples=16),
    },
)
def test_accuracy_equals_numpy(stream: Stream, threshold: float | None) -> None:
    """Accuracy is the share of right predictions among those that their masks keep."""
    classes = 3 if threshold is None else None
    metric = nnx.metrics.Accuracy() if classes else nnx.metrics.Accuracy(threshold=threshold)
    feed(metric, stream, lambda b: dict(zip(("logits", "labels"), b.scores(classes), strict=True)))
    right = pooled(
        (hits(*b.scores(classes), threshold), b.keep()) for b in since_last_reset(stream)
    )
    assert_close(metric.compute(), mean(right))


@law(metric_streams(batches=ROWS), examples=4)
def test_multi_metric_equals_its_parts(stream: Stream) -> None:
    """MultiMetric updates and computes each of its metrics, and resets them all."""
    metrics = three_metrics()
    feed(metrics, stream, everything)
    assert_three_metrics(metrics.compute(), stream)
    metrics.reset()
    assert_three_metrics(metrics.compute(), ())


@law(st.tuples(ROWS, ROWS), examples=2)
def test_jitted_updates_equal_numpy(stream: Stream) -> None:
    """Updates made under jit accumulate in the metrics outside, and are traced once."""
    metrics, traces = three_metrics(), []

    @nnx.jit
    def update(metrics: Any, given: dict[str, Any]) -> None:
        traces.append(True)
        metrics.update(**given)

    for batch in stream:
        update(metrics, everything(batch))
    assert_three_metrics(metrics.compute(), stream)
    assert_same(len(traces), 1)


@law(ROWS, flags(), examples=4, each=["Average", "Accuracy", "Welford"], needs=[MASKS])
def test_multi_metric_routes_masks(kind: str, batch: MetricBatch, by_name: bool) -> None:
    """A mask reaches every metric, a dict of masks those it names; none ignores it silently."""
    metrics = nnx.MultiMetric(first=getattr(nnx.metrics, kind)(), second=nnx.metrics.Average())
    keep = np.array([True, False, True, False])
    mask = on_device(keep, bool)
    data = hits(*batch.scores(3), None) if kind == "Accuracy" else batch.numbers()
    expected = [mean(pooled([(data, keep)])), mean(pooled([(batch.numbers(), by_name or keep)]))]
    # Welford documents no mask, so it may refuse one.
    refusals = (TypeError, ValueError, NotImplementedError) if kind == "Welford" else ()
    with unless_refused(refusals, "mask"):
        metrics.update(**everything(batch), mask={"first": mask} if by_name else mask)
        first, second = (metrics.compute()[name] for name in ("first", "second"))
        assert_close([first.mean if kind == "Welford" else first, second], expected)


@law(ROWS, examples=2, each=["Average", "Accuracy", "Welford"])
def test_reset_restores_the_fresh_state(kind: str, batch: MetricBatch) -> None:
    """After `reset` a metric is as new, in its dtypes too, so that jitted code is not retraced."""
    metric = getattr(nnx.metrics, kind)()
    metric.update(**everything(batch))
    metric.reset()
    assert_same(snapshot(metric), snapshot(getattr(nnx.metrics, kind)()))


@law(ROWS, examples=2)
def test_split_gives_the_state(batch: MetricBatch) -> None:
    """`Metric.split` partitions a metric's state by the given filters."""
    metrics = three_metrics()
    metrics.update(**everything(batch))
    graphdef, params, rest = metrics.split(nnx.Param, nnx.metrics.MetricState)
    assert_same((values(params), values(rest)), ({}, values(metrics)))
    assert_three_metrics(nnx.merge(graphdef, rest).compute(), (batch,))


MISUSES = {
    "Average": Row(st.just("Average"), st.just({"loss": 1.0})),
    "Welford": Row(st.just("Welford"), st.just({"loss": 1.0})),
    "masked_scalar": Row(st.just("Average"), st.just({"values": 1.0, "mask": 1}), needs=[MASKS]),
}


@law(examples=2, each=MISUSES)
def test_unusable_values_are_refused(kind: str, given: dict[str, Any]) -> None:
    """An update without its values, or with a mask on a Python number, names the argument."""
    metric = getattr(nnx.metrics, kind)()
    with refused((TypeError, ValueError), "values"):
        metric.update(**given)
    assert_same(snapshot(metric), snapshot(getattr(nnx.metrics, kind)()))


@law(each={"classes": Row(st.none()), "binary": Row(BINARY, needs=[THRESHOLDS])}, examples=2)
def test_mismatched_labels_are_refused(threshold: float | None) -> None:
    """Accuracy refuses labels that are floats, or whose rank does not fit the logits."""
    classes = 3 if threshold is None else None
    metric = nnx.metrics.Accuracy() if classes else nnx.metrics.Accuracy(threshold=threshold)
    logits, labels = MetricBatch(form="numpy").scores(classes)
    for wrong in (labels.astype(np.float32), labels[None], labels[0]):
        with refused(ValueError, "labels"):
            metric.update(logits=logits, labels=wrong)


@law(each=["Average", "Accuracy", "Welford"])
def test_a_misspelt_option_is_refused(kind: str) -> None:
    """A metric's constructor refuses a keyword that it does not know, and does not drop it."""
    with refused(TypeError, "misspelt"):
        getattr(nnx.metrics, kind)(misspelt=0.5)


@law(needs=[THRESHOLDS])
def test_threshold_must_be_a_number() -> None:
    """Accuracy refuses a threshold that is text, as an argument name in its place would be."""
    with refused(TypeError, "threshold"):
        nnx.metrics.Accuracy("values")


@observation()
def test_state_layout() -> dict[Any, Any]:
    """The paths, types and dtypes in the state of metrics, which checkpoints store."""
    state = nnx.state(three_metrics())
    return {path: f"{variable_type(x).__name__} {read(x).dtype}" for path, x in leaves(state)}


@observation(["Average", "Accuracy", "Welford"])
def test_unusual_arguments(kind: str) -> dict[str, Any]:
    """What a metric makes of masks, weights, NaN, narrow labels and a name of its own."""
    given = everything(MetricBatch(form="numpy"))
    keep = np.array([True, False, True, False])

    def result(*, argname: str | None = None, **changed: Any) -> Any:
        metric = getattr(nnx.metrics, kind)(**{"argname": argname} if argname else {})
        metric.update(**given | changed)
        return float(metric.compute().mean if kind == "Welford" else metric.compute())

    return {
        "mask": outcome(lambda: result(mask=keep)),
        "fractional mask": outcome(lambda: result(mask=np.float32([0.5, 0.25, 1, 0]))),
        "NaN under a mask": outcome(lambda: result(values=np.where(keep, 1, np.nan), mask=keep)),
        "uint8 labels": outcome(lambda: result(labels=given["labels"].astype(np.uint8))),
        "list of values": outcome(lambda: result(values=[1.0, 2.0])),
        "argname": outcome(lambda: result(argname="loss", loss=given["values"])),
    }


@observation(["Average", "Accuracy", "Welford"])
def test_empty_batch(kind: str) -> dict[str, Any]:
    """What a metric gives when an empty batch follows an ordinary one."""
    metric = getattr(nnx.metrics, kind)()
    feed(metric, (MetricBatch(), MetricBatch((0,))), everything)
    return vars(metric.compute()) if kind == "Welford" else {"result": metric.compute()}
