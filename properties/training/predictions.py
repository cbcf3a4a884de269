"""What the known failures of metrics do."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nnx_verify.models.training_metrics import MetricBatch, since_last_reset
from nnx_verify.reference.metrics import hits, pooled
from nnx_verify.snapshots import Leaf, Path


def right_answers(batch: MetricBatch, threshold: float | None) -> np.ndarray:
    return hits(*batch.scores(3 if threshold is None else None), threshold)


def over_mask_entries(stream: tuple[MetricBatch, ...], data: Callable[[MetricBatch], Any]) -> float:
    """The sum of what is kept, over a count that takes each mask before it is broadcast."""
    batches = since_last_reset(stream)
    total = pooled((data(batch), batch.keep()) for batch in batches).sum()
    count = sum(np.prod(b.shape) if b.mask is None else b.keep().sum() for b in batches)
    return float(total / count) if count else np.nan


def with_dtype(state: dict[Path, Leaf], path: Path, dtype: str) -> dict[Path, Leaf]:
    return state | {path: replace(state[path], value=state[path].value.astype(dtype))}
