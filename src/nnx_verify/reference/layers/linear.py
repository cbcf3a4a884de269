"""Dense layers, embeddings and low-rank adapters."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nnx_verify.reference.layers.definition import (
    Axes,
    Parametric,
    Slot,
    Weights,
    as_tuple,
    positive,
    promoted,
    spread,
)

PRODUCT_HOOKS = ("dot_general", "dot_general_cls", "einsum_op", "conv_general_dilated")


@dataclass(kw_only=True)
class Affine(Parametric):
    """A product with a kernel, plus a bias."""

    precision: str | None = None
    preferred_element_type: str | None = None

    def affine_slots(self, kernel: Any, bias: Any) -> Weights:
        slots = {"kernel": self.slot(kernel, "kernel", hooks=("promote_dtype", *PRODUCT_HOOKS))}
        return slots | ({"bias": self.slot(bias, "bias")} if bias else {})

    def output_dtype(self, *inputs: str, **keywords: Any) -> Any:
        operands = self.dtype or promoted(*inputs, self.param_dtype)
        return self.preferred_element_type or operands


@dataclass(kw_only=True)
class NumpyLinear(Affine):
    in_features: int
    out_features: int
    use_bias: bool = True

    def slots(self) -> Weights:
        kernel = (self.in_features, self.out_features)
        return self.affine_slots(kernel, self.use_bias and self.out_features)

    def __call__(self, weights: Weights, x: Any) -> Any:
        return dense(weights, x)


def dense(weights: Weights, x: Any, axes: int = 1) -> Any:
    return np.tensordot(x, weights["kernel"], axes) + weights.get("bias", 0)


@dataclass(kw_only=True)
class NumpyLinearGeneral(Affine):
    in_features: Axes
    out_features: Axes
    axis: Axes = -1
    batch_axis: dict[int, int] = field(default_factory=dict)
    use_bias: bool = True

    def slots(self) -> Weights:
        batch, out = tuple(self.batch_axis.values()), as_tuple(self.out_features)
        kernel = (*batch, *as_tuple(self.in_features), *out)
        return self.affine_slots(kernel, self.use_bias and (*batch, *out))

    def __call__(self, weights: Weights, x: Any) -> Any:
        batch, summed = list(self.batch_axis), positive(self.axis, x.ndim)
        kept = [axis for axis in range(x.ndim) if axis not in summed]
        new = [x.ndim + index for index in range(len(as_tuple(self.out_features)))]
        y = np.einsum(x, range(x.ndim), weights["kernel"], [*batch, *summed, *new], [*kept, *new])
        if not self.use_bias:
            return y
        return y + spread(weights["bias"], (*batch, *range(len(kept), y.ndim)), y.shape)


@dataclass(kw_only=True)
class NumpyEinsum(Affine):
    einsum_str: str
    kernel_shape: tuple[int, ...]
    bias_shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        self.einsum_str = self.einsum_str.replace(" ", "")

    def slots(self) -> Weights:
        return self.affine_slots(self.kernel_shape, self.bias_shape)

    def __call__(self, weights: Weights, x: Any, einsum_str: str | None = None) -> Any:
        equation = (einsum_str or self.einsum_str).replace(" ", "")
        y = np.einsum(equation, x, weights["kernel"])
        if self.bias_shape is None:
            return y
        kernel, output = equation.split(",")[1].split("->")
        output = output.replace("...", "_" * (y.ndim - len(output) + 3))
        features = tuple(axis for axis, letter in enumerate(output) if letter in kernel)
        return y + spread(weights["bias"], features, y.shape)


@dataclass(kw_only=True)
class NumpyEmbed(Parametric):
    num_embeddings: int
    features: int

    def __post_init__(self) -> None:
        self.dtype = self.dtype or self.param_dtype

    def slots(self) -> Weights:
        return {"embedding": self.slot((self.num_embeddings, self.features), "embedding")}

    def __call__(self, weights: Weights, indices: Any) -> Any:
        return weights["embedding"][indices]

    def attend(self, weights: Weights, query: Any) -> Any:
        return query @ weights["embedding"].T


@dataclass(kw_only=True)
class NumpyLoRA(Parametric):
    in_features: int
    lora_rank: int
    out_features: int
    base_module: Any = None
    lora_param_type: str = "LoRAParam"

    unkept = ("lora_rank",)

    def slots(self) -> Weights:
        base = {"base_module": self.base_module.slots()} if self.base_module else {}
        return base | {
            "lora_a": self.factor("a", self.in_features, self.lora_rank),
            "lora_b": self.factor("b", self.lora_rank, self.out_features),
        }

    def factor(self, name: str, *shape: int) -> Slot:
        init = self.given.get(f"{name}_initializer")
        return replace(self.slot(shape, name), kind=self.lora_param_type, init=init)

    def output_dtype(self, *inputs: str, **keywords: Any) -> Any:
        own = self.dtype or promoted(*inputs, self.param_dtype)
        return promoted(own, self.base_module.output_dtype(own)) if self.base_module else own

    def __call__(self, weights: Weights, x: Any, **keywords: Any) -> Any:
        base = self.base_module(weights["base_module"], x, **keywords) if self.base_module else 0
        return x @ weights["lora_a"] @ weights["lora_b"] + base


@dataclass(kw_only=True)
class NumpyLoRALinear(NumpyLinear):
    lora_rank: int
    lora_dtype: str | None = None
    lora_param_dtype: str = "float32"
    lora_param_type: str = "LoRAParam"

    unkept = ("lora_rank", "lora_dtype", "lora_param_dtype", "lora_param_type")

    def adapter(self) -> NumpyLoRA:
        return NumpyLoRA(
            in_features=self.in_features,
            lora_rank=self.lora_rank,
            out_features=self.out_features,
            dtype=self.lora_dtype,
            param_dtype=self.lora_param_dtype,
            lora_param_type=self.lora_param_type,
            given=self.given,
        )

    def slots(self) -> Weights:
        factors = self.adapter().slots().items()
        lora = {name: replace(slot, hooks=("lora_promote_dtype",)) for name, slot in factors}
        return super().slots() | {"lora": lora}

    def output_dtype(self, *inputs: str, **keywords: Any) -> Any:
        return promoted(super().output_dtype(*inputs), self.adapter().output_dtype(*inputs))

    def __call__(self, weights: Weights, x: Any) -> Any:
        return dense(weights, x) + self.adapter()(weights["lora"], x)
