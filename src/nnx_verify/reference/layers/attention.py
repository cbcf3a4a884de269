"""Attention without dropout, rotary positions, and the helpers that make masks."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from nnx_verify.reference.layers.definition import Definition, Parametric, Weights, promoted
from nnx_verify.reference.layers.linear import dense
from nnx_verify.reference.layers.normalization import NumpyLayerNorm


def attention_weights(
    query: Any, key: Any, bias: Any = 0, mask: Any = True, is_causal: bool = False, **_: Any
) -> Any:
    key = np.repeat(key, query.shape[-2] // key.shape[-2], -2)
    logits = np.einsum("...qhd,...khd->...hqk", query, key) / np.sqrt(query.shape[-1]) + bias
    visible = np.logical_and(mask, np.tri(*logits.shape[-2:]) if is_causal else True)
    odds = np.exp(logits - logits.max(-1, keepdims=True)) * visible
    return odds / odds.sum(-1, keepdims=True)


def mixed(weights: Any, value: Any) -> Any:
    value = np.repeat(value, weights.shape[-3] // value.shape[-2], -2)
    return np.einsum("...hqk,...khd->...qhd", weights, value)


@dataclass(kw_only=True)
class NumpyRoPE(Definition):
    theta: float = 10000.0
    embedding_size: int | None = None
    max_seq_len: int | None = None

    unkept = ("embedding_size", "max_seq_len")

    def output_dtype(self, *inputs: str, **keywords: Any) -> Any:
        return "float32" if inputs[0] == "float32" else None

    def __call__(self, weights: Weights, x: Any, input_positions: Any = None) -> Any:
        length, size = x.shape[-2:]
        positions = np.arange(length) if input_positions is None else input_positions
        angles = self.wobble(positions[..., None] * self.theta ** (-np.arange(0, size, 2) / size))
        real, imaginary = np.split(x, 2, -1)
        turned = (real + 1j * imaginary) * np.exp(1j * angles)
        return np.concatenate([turned.real, turned.imag], -1)

    def each_head(self, x: Any, positions: Any) -> Any:
        return np.stack([self({}, head, positions) for head in np.moveaxis(x, -2, 0)], -2)


class NumpyAttentionWeights(Definition):
    def output_dtype(self, *inputs: str, dtype: str | None = None, **keywords: Any) -> Any:
        return dtype or promoted(*inputs)

    def __call__(self, weights: Weights, query: Any, key: Any, /, **keywords: Any) -> Any:
        return attention_weights(query, key, **keywords)


class NumpyAttention(Definition):
    def output_dtype(self, *inputs: str, dtype: str | None = None, **keywords: Any) -> Any:
        return dtype or (None if "rope" in keywords else promoted(*inputs))

    def __call__(
        self,
        weights: Weights,
        query: Any,
        key: Any,
        value: Any,
        rope: NumpyRoPE | None = None,
        input_positions: Any = None,
        **keywords: Any,
    ) -> Any:
        if rope:
            query, key = (rope.each_head(x, input_positions) for x in (query, key))
        return mixed(attention_weights(query, key, **keywords), value)


@dataclass(kw_only=True)
class NumpyMultiHeadAttention(Parametric):
    num_heads: int
    in_features: int
    qkv_features: Any = None
    out_features: Any = None
    in_kv_features: Any = None
    num_kv_heads: Any = None
    broadcast_dropout: bool = True
    dropout_rate: float = 0.0
    deterministic: bool | None = None
    precision: str | None = None
    use_bias: bool = True
    decode: bool | None = None
    normalize_qk: bool = False
    attention_fn: NumpyRoPE | None = None  # attention with these rotary positions

    unkept = ("attention_fn",)

    def __post_init__(self) -> None:
        self.qkv_features = self.qkv_features or self.in_features
        self.out_features = self.out_features or self.in_features
        self.in_kv_features = self.in_kv_features or self.in_features
        self.num_kv_heads = self.num_kv_heads or self.num_heads

    def slots(self) -> Weights:
        depth = self.qkv_features // self.num_heads
        heads, kv_heads = (self.num_heads, depth), (self.num_kv_heads, depth)
        slots = {
            "query": self.projection("qkv", (self.in_features,), heads),
            "key": self.projection("qkv", (self.in_kv_features,), kv_heads),
            "value": self.projection("qkv", (self.in_kv_features,), kv_heads),
            "out": self.projection("out", heads, (self.out_features,)),
        }
        for name in ("query_ln", "key_ln") if self.normalize_qk else ():
            scale = self.slot(depth, f"{name}_scale", hooks=("ln_promote_dtype",))
            slots[name] = {"scale": replace(scale, init=1.0)}
        return slots

    def projection(self, side: str, inputs: tuple[int, ...], outputs: tuple[int, ...]) -> Weights:
        hooks = (f"{side}_promote_dtype", f"{side}_dot_general", f"{side}_dot_general_cls")
        kernel = self.slot((*inputs, *outputs), f"{side}_kernel", "kernel", hooks=hooks)
        bias = self.slot(outputs, f"{side}_bias", "bias", hooks=hooks[:1])
        return {"kernel": kernel} | ({"bias": bias} if self.use_bias else {})

    def output_dtype(self, *inputs: str, **keywords: Any) -> Any:
        return self.dtype if self.attention_fn else super().output_dtype(*inputs)

    def attention(self, query: Any, key: Any, **keywords: Any) -> Any:
        if self.attention_fn:
            positions = keywords.get("input_positions")
            query, key = (self.attention_fn.each_head(x, positions) for x in (query, key))
        return attention_weights(query, key, **keywords)

    def __call__(
        self, weights: Weights, *inputs: Any, sow_weights: bool = False, **keywords: Any
    ) -> Any:
        query, key, value = (
            self.wobble(dense(weights[name], inputs[min(index, len(inputs) - 1)]))
            for index, name in enumerate(("query", "key", "value"))
        )
        if self.normalize_qk:
            norm = NumpyLayerNorm(num_features=query.shape[-1], wobble=self.wobble)
            query, key = norm(weights["query_ln"], query), norm(weights["key_ln"], key)
        attention = self.attention(query, key, **keywords)
        if sow_weights:
            weights["attention_weights"] = (attention,)
        return dense(weights["out"], mixed(self.wobble(attention), value), axes=2)


class MaskMaker(Definition):
    def output_dtype(self, *inputs: str, dtype: str = "float32", **keywords: Any) -> Any:
        return dtype


class NumpyAttentionMask(MaskMaker):
    def __call__(
        self,
        weights: Weights,
        query: Any,
        key: Any,
        pairwise_fn: str = "multiply",
        extra_batch_dims: int = 0,
        dtype: str = "float32",
    ) -> Any:
        pairs = getattr(np, pairwise_fn)(query[..., None, :, None], key[..., None, None, :])
        return pairs[(None,) * extra_batch_dims].astype(dtype)


class NumpyCausalMask(MaskMaker):
    def __call__(self, weights: Weights, x: Any, extra_batch_dims: int = 0, **_: Any) -> Any:
        return np.tri(x.shape[-1]) * np.ones((1,) * extra_batch_dims + (*x.shape[:-1], 1, 1, 1))


class NumpyCombinedMask(MaskMaker):
    def __call__(self, weights: Weights, *masks: Any, **_: Any) -> Any:
        given = [mask for mask in masks if mask is not None]
        return reduce(np.logical_and, given) if given else None
