"""Layers that normalise activations, and wrappers that normalise weights."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nnx_verify.reference.layers.definition import (
    Axes,
    Parametric,
    Slot,
    Weights,
    flat,
    positive,
    promoted,
    spread,
)


@dataclass(kw_only=True)
class Norm(Parametric):
    num_features: int
    epsilon: float = 1e-6
    use_bias: bool = True
    use_scale: bool = True
    use_fast_variance: bool = True
    axis_name: str | None = None
    axis_index_groups: Any = None

    computes_in_float32 = True

    def slots(self) -> Weights:
        used = {"scale": self.use_scale, "bias": self.use_bias}
        return {name: self.slot(self.num_features, name) for name in used if used[name]}

    def moments(self, x: Any, axes: tuple[int, ...], mask: Any, centred: bool = True) -> Any:
        seen = np.broadcast_to(True if mask is None else mask, x.shape)

        def average(values: Any) -> Any:
            return (values * seen).sum(axes, keepdims=True) / seen.sum(axes, keepdims=True)

        mean = self.wobble(average(x)) * centred
        if self.use_fast_variance:  # documented as less stable: the squares may cancel
            return mean, np.maximum(self.wobble(average(abs(x) ** 2)) - abs(mean) ** 2, 0)
        return mean, average(abs(x - mean) ** 2)

    def standardised(self, x: Any, mean: Any, variance: Any) -> Any:
        return (x - mean) / np.sqrt(variance + self.epsilon)

    def rescaled(self, weights: Weights, y: Any, axes: Axes) -> Any:
        along = {
            name: spread(self.wobble(x, self.dtype), positive(axes, y.ndim), y.shape)
            for name, x in weights.items()
        }
        return y * along.get("scale", 1) + along.get("bias", 0)


@dataclass(kw_only=True)
class NumpyLayerNorm(Norm):
    reduction_axes: Axes = -1
    feature_axes: Axes = -1

    def __call__(self, weights: Weights, x: Any, mask: Any = None) -> Any:
        moments = self.moments(x, positive(self.reduction_axes, x.ndim), mask)
        return self.rescaled(weights, self.standardised(x, *moments), self.feature_axes)


@dataclass(kw_only=True)
class NumpyRMSNorm(NumpyLayerNorm):
    use_bias: bool = False

    unkept = ("use_bias",)

    def __call__(self, weights: Weights, x: Any, mask: Any = None) -> Any:
        moments = self.moments(x, positive(self.reduction_axes, x.ndim), mask, centred=False)
        return self.rescaled(weights, self.standardised(x, *moments), self.feature_axes)


@dataclass(kw_only=True)
class NumpyInstanceNorm(Norm):
    feature_axes: Axes = -1

    def __call__(self, weights: Weights, x: Any, mask: Any = None) -> Any:
        axes = others((0, *positive(self.feature_axes, x.ndim)), x.ndim)
        y = self.standardised(x, *self.moments(x, axes, mask))
        return self.rescaled(weights, y, self.feature_axes)


@dataclass(kw_only=True)
class NumpyGroupNorm(Norm):
    num_groups: Any = 32
    group_size: Any = None
    reduction_axes: Axes | None = None

    unkept = ("num_features",)

    def __post_init__(self) -> None:
        self.num_groups = self.num_groups or self.num_features // self.group_size
        self.group_size = self.num_features // self.num_groups

    def __call__(self, weights: Weights, x: Any, mask: Any = None) -> Any:
        axes = positive(self.reduction_axes or tuple(range(1, x.ndim)), x.ndim)
        seen = np.broadcast_to(True if mask is None else mask, x.shape)
        groups = zip(*(np.split(each, self.num_groups, -1) for each in (x, seen)), strict=True)
        parts = [self.standardised(part, *self.moments(part, axes, on)) for part, on in groups]
        return self.rescaled(weights, np.concatenate(parts, -1), -1)


@dataclass(kw_only=True)
class NumpyBatchNorm(Norm):
    use_running_average: bool | None = False
    axis: int = -1
    momentum: float = 0.99
    epsilon: float = 1e-5

    def slots(self) -> Weights:
        running = Slot((self.num_features,), "float32", "BatchStat", 0.0)
        return super().slots() | {"mean": running, "var": replace(running, init=1.0)}

    def __call__(
        self, weights: Weights, x: Any, use_running_average: bool | None = None, mask: Any = None
    ) -> Any:
        features = positive(self.axis, x.ndim)
        if self.use_running_average if use_running_average is None else use_running_average:
            moments = [spread(weights[name], features, x.shape) for name in ("mean", "var")]
        else:
            moments = self.moments(x, others(features, x.ndim), mask)
            for name, now in zip(("mean", "var"), moments, strict=True):
                weights[name] = self.momentum * weights[name] + (1 - self.momentum) * now.ravel()
        return self.rescaled(weights, self.standardised(x, *moments), self.axis)


def others(axes: tuple[int, ...], rank: int) -> tuple[int, ...]:
    return tuple(axis for axis in range(rank) if axis not in axes)


def unit(x: Any, epsilon: float, axes: tuple[int, ...] | None = None) -> Any:
    return x / np.sqrt((x * x).sum(axes, keepdims=True) + epsilon)


@dataclass(kw_only=True)
class WeightWrapper(Parametric):
    """`dtype` is that of the normalised weights, which the wrapped layer promotes as it likes."""

    layer_instance: Any
    epsilon: float = 1e-12

    def normalised(self) -> dict[str, Slot]:
        raise NotImplementedError

    def output_dtype(self, *inputs: str, **keywords: Any) -> Any:
        dtypes = [
            self.dtype or promoted(slot.dtype, *self.own_dtypes())
            if name in self.normalised()
            else slot.dtype
            for name, slot in self.layer_instance.slots().items()
        ]
        return str(self.layer_instance.dtype or promoted(*inputs, *dtypes))

    def own_dtypes(self) -> list[str]:
        return [slot.dtype for at, slot in flat(self.slots()).items() if at[0] != "layer_instance"]


@dataclass(kw_only=True)
class NumpyWeightNorm(WeightWrapper):
    feature_axes: Any = -1
    use_scale: bool = True
    variable_filter: str = "kernel"

    unkept = ("variable_filter",)

    def __post_init__(self) -> None:
        self.feature_axes = () if self.feature_axes is None else self.feature_axes

    def normalised(self) -> dict[str, Slot]:
        slots = self.layer_instance.slots()
        return {name: slots[name] for name in slots if self.variable_filter in (name, "Param")}

    def slots(self) -> Weights:
        scales = {
            (name,): self.slot(
                [slot.shape[axis] for axis in positive(self.feature_axes, len(slot.shape))], "scale"
            )
            for name, slot in self.normalised().items()
            if self.use_scale
        }
        return {"layer_instance": self.layer_instance.slots(), "scales": scales}

    def __call__(self, weights: Weights, x: Any, **keywords: Any) -> Any:
        inner = dict(weights["layer_instance"])
        for name in self.normalised():
            features = positive(self.feature_axes, inner[name].ndim)
            inner[name] = unit(inner[name], self.epsilon, others(features, inner[name].ndim))
            if self.use_scale:
                inner[name] *= spread(weights["scales"][name,], features, inner[name].shape)
        return self.layer_instance(inner, x, **keywords)


@dataclass(kw_only=True)
class NumpySpectralNorm(WeightWrapper):
    n_steps: int = 1
    error_on_non_matrix: bool = False
    update_stats: bool = True

    unkept = ("update_stats",)

    def normalised(self) -> dict[str, Slot]:
        slots = self.layer_instance.slots().items()
        return {name: slot for name, slot in slots if len(slot.shape) > 1 and self.n_steps}

    def slots(self) -> Weights:
        stats = {}
        for name, slot in self.normalised().items():
            stats[name, "u"] = Slot((1, slot.shape[-1]), self.param_dtype, "BatchStat", np.nan)
            stats[name, "sigma"] = Slot((), self.param_dtype, "BatchStat", 1.0)
        return {"layer_instance": self.layer_instance.slots(), "batch_stats": stats}

    def singular_vectors(self, weights: Weights, name: str) -> tuple[Any, Any]:
        matrix, u = as_matrix(weights["layer_instance"][name]), weights["batch_stats"][name, "u"]
        for _ in range(self.n_steps):
            v = unit(u @ matrix.T, self.epsilon)
            u = unit(v @ matrix, self.epsilon)
        return u, v

    def __call__(self, weights: Weights, x: Any, update_stats: bool | None = None) -> Any:
        inner, stats = dict(weights["layer_instance"]), weights["batch_stats"]
        for name in self.normalised():
            u, v = self.singular_vectors(weights, name)
            sigma = (v @ as_matrix(inner[name]) @ u.T)[0, 0]
            inner[name] = inner[name] / sigma
            if self.update_stats if update_stats is None else update_stats:
                stats[name, "u"], stats[name, "sigma"] = u, sigma
        return self.layer_instance(inner, x)


def as_matrix(kernel: Any) -> Any:
    return kernel.reshape(-1, kernel.shape[-1])


def with_fixed_vectors(start: Weights) -> type:
    """Spectral normalisation as its gradient sees it: the singular vectors are constants."""

    class Fixed(NumpySpectralNorm):
        def singular_vectors(self, weights: Weights, name: str) -> tuple[Any, Any]:
            return super().singular_vectors(start, name)

    return Fixed
