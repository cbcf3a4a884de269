"""Activation functions, PReLU, and dropout when it draws nothing."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nnx_verify.reference.layers.definition import Definition, Parametric, Weights


def sigmoid(x: Any) -> Any:
    return (1 + np.tanh(x / 2)) / 2


def gelu(x: Any, approximate: bool = True) -> Any:
    if approximate:
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2


def logsumexp(x: Any, axis: int | None = None, keepdims: bool = False) -> Any:
    return np.log(np.exp(x).sum(axis, keepdims=keepdims))


def standardize(x: Any, axis: int = -1, epsilon: float = 1e-5) -> Any:
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + epsilon)


FORMULAS: dict[str, Callable[..., Any]] = {
    "celu": lambda x, alpha=1.0: np.where(x > 0, x, alpha * np.expm1(x / alpha)),
    "elu": lambda x, alpha=1.0: np.where(x > 0, x, alpha * np.expm1(x)),
    "gelu": gelu,
    "glu": lambda x, axis=-1: np.split(x, 2, axis)[0] * sigmoid(np.split(x, 2, axis)[1]),
    "hard_sigmoid": lambda x: np.clip(x + 3, 0, 6) / 6,
    "hard_silu": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "hard_tanh": lambda x: np.clip(x, -1, 1),
    "identity": lambda x: x,
    "leaky_relu": lambda x, negative_slope=0.01: np.where(x >= 0, x, negative_slope * x),
    "log_sigmoid": lambda x: -np.logaddexp(0, -x),
    "log_softmax": lambda x, axis=-1: x - logsumexp(x, axis, keepdims=True),
    "logsumexp": logsumexp,
    "one_hot": lambda x, num_classes, axis=-1: np.moveaxis(np.eye(num_classes)[x], -1, axis),
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
    "sigmoid": sigmoid,
    "silu": lambda x: x * sigmoid(x),
    "soft_sign": lambda x: x / (1 + abs(x)),
    "softmax": lambda x, axis=-1: np.exp(x - logsumexp(x, axis, keepdims=True)),
    "softplus": lambda x: np.logaddexp(0, x),
    "standardize": standardize,
    "swish": lambda x: x * sigmoid(x),
    "tanh": np.tanh,
}


@dataclass(kw_only=True)
class NumpyPReLU(Parametric):
    negative_slope_init: float = 0.01

    unkept = ("negative_slope_init",)

    def slots(self) -> Weights:
        slope = self.slot((), "negative_slope", hooks=("promote_dtype",) if self.dtype else ())
        return {"negative_slope": replace(slope, init=self.negative_slope_init)}

    def output_dtype(self, *inputs: str, **keywords: Any) -> Any:
        # The docs promote the input with the slope, while Linen keeps the input's dtype.
        return self.dtype or (inputs[0] if inputs[0] == super().output_dtype(*inputs) else None)

    def __call__(self, weights: Weights, x: Any) -> Any:
        return np.where(x >= 0, x, weights["negative_slope"] * x)


@dataclass(kw_only=True)
class NumpyDropout(Definition):
    rate: float
    broadcast_dims: tuple[int, ...] = ()
    deterministic: bool | None = False
    rng_collection: str = "dropout"

    def __call__(
        self, weights: Weights, x: Any, deterministic: bool | None = None, **_: Any
    ) -> Any:
        if self.rate == 0 or (self.deterministic if deterministic is None else deterministic):
            return x
        return np.full_like(x, 0 if self.rate == 1 else np.nan)
