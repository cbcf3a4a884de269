"""Metrics over all the data at once, in float64."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def pooled(batches: Iterable[tuple[Any, Any]]) -> np.ndarray:
    """The entries of each (values, mask) pair that its mask keeps, in one vector."""
    kept = [np.asarray(x, float)[np.broadcast_to(mask, np.shape(x))] for x, mask in batches]
    return np.concatenate([[], *kept])


def mean(data: np.ndarray) -> float:
    return float(data.mean()) if data.size else np.nan


def statistics(data: np.ndarray) -> dict[str, float]:
    """Before any data the mean is 0 and the rest is NaN, as Welford's documentation shows."""
    deviation = float(data.std()) if data.size else np.nan
    return {
        "mean": mean(data) if data.size else 0.0,
        "standard_error_of_mean": deviation / np.sqrt(data.size),
        "standard_deviation": deviation,
    }


def hits(logits: Any, labels: Any, threshold: float | None) -> np.ndarray:
    """Which predictions are right: the largest logit, or a logit at or above the threshold."""
    logits = np.asarray(logits)
    predicted = logits.argmax(-1) if threshold is None else logits >= threshold
    return np.asarray(predicted == np.asarray(labels))
