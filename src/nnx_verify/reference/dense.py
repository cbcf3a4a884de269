"""Chains of dense layers, in float64."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

Dense = tuple[Any, Any]  # kernel and bias


def dense_layers(values: Mapping[tuple[Any, ...], Any], *names: Any) -> list[Dense]:
    """The named layers, from values by path. A name may itself be a path."""
    paths = [name if isinstance(name, tuple) else (name,) for name in names]
    return [(values[(*path, "kernel")], values[(*path, "bias")]) for path in paths]


def relu(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0)


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def chain(
    x: Any, layers: Iterable[Dense], between: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> np.ndarray:
    """Apply the layers in order, with `between` after each but the last."""
    y = np.asarray(x, np.float64)
    for index, (kernel, bias) in enumerate(layers):
        y = (between(y) if index else y) @ np.asarray(kernel, np.float64) + np.asarray(bias)
    return y


def collapse(layers: list[Dense]) -> Dense:
    """The one matrix and offset that a chain without activations amounts to."""
    matrix, offset = np.eye(len(layers[0][0])), np.zeros(len(layers[0][0]))
    for kernel, bias in layers:
        matrix, offset = matrix @ kernel, offset @ kernel + bias
    return matrix, offset


def rounding_bound(x: Any, layers: list[Dense]) -> float:
    """How far float32 may stray on a chain: cancellation keeps the error of the largest terms."""
    largest = chain(np.abs(x), [(np.abs(kernel), np.abs(bias)) for kernel, bias in layers])
    terms = sum(len(kernel) + 1 for kernel, _ in layers)
    return float(terms * np.finfo(np.float32).eps * largest.max())
