"""Convolutions and pooling: whatever slides a window over spatial axes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnx_verify.reference.layers.definition import Axes, Definition, Weights, as_tuple
from nnx_verify.reference.layers.linear import Affine

Pads = list[tuple[int, int]]


def steps(value: Axes | None, rank: int) -> tuple[int, ...]:
    return as_tuple(value or 1, rank)


def spans(window: Sequence[int], dilation: Sequence[int]) -> list[int]:
    return [(size - 1) * gap + 1 for size, gap in zip(window, dilation, strict=True)]


def taps(
    window: Sequence[int], dilation: Sequence[int], strides: Sequence[int], counts: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], tuple[Any, ...]]]:
    """Each position in the window, with the index of the places that it visits."""
    for tap in np.ndindex(*window):
        visited = (
            slice(at * gap, at * gap + (count - 1) * stride + 1, stride)
            for at, gap, stride, count in zip(tap, dilation, strides, counts, strict=True)
        )
        yield tap, (..., *visited, slice(None))


def windows(
    x: Any, window: Sequence[int], dilation: Sequence[int], strides: Sequence[int]
) -> dict[tuple[int, ...], Any]:
    sizes = zip(x.shape[-1 - len(window) : -1], spans(window, dilation), strides, strict=True)
    counts = [(size - span) // stride + 1 for size, span, stride in sizes]
    return {tap: x[index] for tap, index in taps(window, dilation, strides, counts)}


def pads_for(padding: Any, x: Any, reach: Sequence[int], strides: Sequence[int]) -> Pads:
    if not isinstance(padding, str):
        return [as_tuple(pad, 2) for pad in as_tuple(padding, len(reach))]
    pads = []
    for size, span, stride in zip(x.shape[-1 - len(reach) : -1], reach, strides, strict=True):
        same = max((-(-size // stride) - 1) * stride + span - size, 0)
        total = {"VALID": 0, "SAME": same}.get(padding, span - 1)
        low = total if padding == "CAUSAL" else total // 2
        pads.append((low, total - low))
    return pads


def padded(x: Any, pads: Pads, **how: Any) -> Any:
    return np.pad(x, [(0, 0)] * (x.ndim - len(pads) - 1) + pads + [(0, 0)], **how)


@dataclass(kw_only=True)
class Convolution(Affine):
    in_features: int
    out_features: int
    kernel_size: Axes
    padding: Any = "SAME"
    use_bias: bool = True
    mask: Any = None

    def kernel(self, weights: Weights) -> Any:
        return weights["kernel"] * (1 if self.mask is None else self.mask)


@dataclass(kw_only=True)
class NumpyConv(Convolution):
    strides: Axes | None = 1
    input_dilation: Axes | None = 1
    kernel_dilation: Axes | None = 1
    feature_group_count: int = 1

    def slots(self) -> Weights:
        features = (self.in_features // self.feature_group_count, self.out_features)
        kernel = (*as_tuple(self.kernel_size), *features)
        return self.affine_slots(kernel, self.use_bias and self.out_features)

    def __call__(self, weights: Weights, x: Any) -> Any:
        window, groups = as_tuple(self.kernel_size), self.feature_group_count
        rank = len(window)
        strides, dilation = steps(self.strides, rank), steps(self.kernel_dilation, rank)
        gaps = steps(self.input_dilation, rank)
        batch, sizes = x.shape[: -1 - rank], x.shape[-1 - rank : -1]
        spaced = np.zeros((*batch, *spans(sizes, gaps), x.shape[-1]), x.dtype)
        for _, index in taps([1] * rank, gaps, gaps, sizes):
            spaced[index] = x
        mode = {"CIRCULAR": "wrap", "REFLECT": "reflect"}.get(str(self.padding), "constant")
        pads = pads_for(self.padding, spaced, spans(window, dilation), strides)
        y = weights.get("bias", 0)
        for tap, seen in windows(
            padded(spaced, pads, mode=mode), window, dilation, strides
        ).items():
            parts = np.split(seen, groups, -1), np.split(self.kernel(weights)[tap], groups, -1)
            y = y + np.concatenate(list(map(np.matmul, *parts)), -1)
        return y


@dataclass(kw_only=True)
class NumpyConvTranspose(Convolution):
    """Each input adds a copy of the kernel to the output, which the padding then crops or wraps."""

    strides: Axes | None = None
    kernel_dilation: Axes | None = None
    transpose_kernel: bool = False

    def slots(self) -> Weights:
        features = (self.in_features, self.out_features)[:: -1 if self.transpose_kernel else 1]
        kernel = (*as_tuple(self.kernel_size), *features)
        return self.affine_slots(kernel, self.use_bias and self.out_features)

    def __call__(self, weights: Weights, x: Any) -> Any:
        window, kernel = as_tuple(self.kernel_size), self.kernel(weights)
        rank = len(window)
        strides, dilation = steps(self.strides, rank), steps(self.kernel_dilation, rank)
        kernel = (
            kernel.swapaxes(-1, -2) if self.transpose_kernel else np.flip(kernel, (*range(rank),))
        )
        sizes, reach = x.shape[-1 - rank : -1], spans(window, dilation)
        whole = np.add(spans(sizes, strides), reach) - 1
        y = np.zeros((*x.shape[: -1 - rank], *whole, self.out_features), x.dtype)
        for tap, index in taps(window, dilation, strides, sizes):
            y[index] += x @ kernel[tap]
        for axis, padding in enumerate(as_tuple(self.padding, rank)):
            start, length = self.crop(padding, sizes[axis], reach[axis], strides[axis])
            places = np.arange(whole[axis]) - start
            places = places % length if padding == "CIRCULAR" else places
            at = axis - rank - 1
            y = np.moveaxis(np.tensordot(y, places[:, None] == np.arange(length), (at, 0)), -1, at)
        return y + weights.get("bias", 0)

    def crop(self, padding: Any, size: int, span: int, stride: int) -> tuple[int, int]:
        """Where the output starts along one axis, and its length."""
        overhang = max(span - stride, 0)
        if padding == "VALID":
            return 0, size * stride + overhang
        if isinstance(padding, str):
            # An odd overhang has no centre; for CIRCULAR this follows Linen's convention.
            odd = padding == "CIRCULAR" and self.transpose_kernel
            return 0 if padding == "CAUSAL" else (overhang + odd) // 2, size * stride
        low, high = as_tuple(padding, 2)
        return span - 1 - low, (size - 1) * stride + low + high - span + 2


def pooled(x: Any, fill: float, window_shape: Any, strides: Any, padding: Any) -> Any:
    """What each window sees, stacked along a new first axis."""
    strides, dense = steps(strides, len(window_shape)), steps(1, len(window_shape))
    x = padded(x, pads_for(padding, x, window_shape, strides), constant_values=fill)
    return np.stack(list(windows(x, window_shape, dense, strides).values()))


class NumpyAvgPool(Definition):
    def output_dtype(self, *inputs: str, count_include_pad: bool = True, **keywords: Any) -> Any:
        return inputs[0] if count_include_pad else None

    def __call__(
        self,
        weights: Weights,
        x: Any,
        window_shape: Any,
        strides: Any = None,
        padding: Any = "VALID",
        count_include_pad: bool = True,
    ) -> Any:
        counted = pooled(np.ones_like(x), count_include_pad, window_shape, strides, padding)
        return pooled(x, 0, window_shape, strides, padding).sum(0) / counted.sum(0)


class NumpyMaxPool(Definition):
    def __call__(
        self,
        weights: Weights,
        x: Any,
        window_shape: Any,
        strides: Any = None,
        padding: Any = "VALID",
    ) -> Any:
        return pooled(x, -np.inf, window_shape, strides, padding).max(0)


class NumpyMinPool(Definition):
    def __call__(self, weights: Weights, x: Any, **keywords: Any) -> Any:
        return -NumpyMaxPool()(weights, -x, **keywords)


class NumpyPool(Definition):
    def __call__(self, weights: Weights, x: Any, init: float, reduce_fn: str, **window: Any) -> Any:
        return getattr(np, reduce_fn).reduce(pooled(x, init, **window))
