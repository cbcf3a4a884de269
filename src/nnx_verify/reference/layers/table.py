"""The definition of each layer and function, by its name in NNX."""

from typing import Any

from nnx_verify.reference.layers.activations import NumpyDropout, NumpyPReLU
from nnx_verify.reference.layers.attention import (
    NumpyAttention,
    NumpyAttentionMask,
    NumpyAttentionWeights,
    NumpyCausalMask,
    NumpyCombinedMask,
    NumpyMultiHeadAttention,
    NumpyRoPE,
)
from nnx_verify.reference.layers.linear import (
    NumpyEinsum,
    NumpyEmbed,
    NumpyLinear,
    NumpyLinearGeneral,
    NumpyLoRA,
    NumpyLoRALinear,
)
from nnx_verify.reference.layers.normalization import (
    NumpyBatchNorm,
    NumpyGroupNorm,
    NumpyInstanceNorm,
    NumpyLayerNorm,
    NumpyRMSNorm,
    NumpySpectralNorm,
    NumpyWeightNorm,
)
from nnx_verify.reference.layers.recurrent import (
    NumpyBidirectional,
    NumpyGRUCell,
    NumpyLSTMCell,
    NumpyOptimizedLSTMCell,
    NumpyRNN,
    NumpySimpleCell,
)
from nnx_verify.reference.layers.windows import (
    NumpyAvgPool,
    NumpyConv,
    NumpyConvTranspose,
    NumpyMaxPool,
    NumpyMinPool,
    NumpyPool,
)

DEFINITIONS: dict[str, Any] = {
    "Dropout": NumpyDropout,
    "PReLU": NumpyPReLU,
    "Linear": NumpyLinear,
    "LinearGeneral": NumpyLinearGeneral,
    "Einsum": NumpyEinsum,
    "Embed": NumpyEmbed,
    "LoRA": NumpyLoRA,
    "LoRALinear": NumpyLoRALinear,
    "Conv": NumpyConv,
    "ConvTranspose": NumpyConvTranspose,
    "avg_pool": NumpyAvgPool,
    "max_pool": NumpyMaxPool,
    "min_pool": NumpyMinPool,
    "pool": NumpyPool,
    "BatchNorm": NumpyBatchNorm,
    "LayerNorm": NumpyLayerNorm,
    "RMSNorm": NumpyRMSNorm,
    "GroupNorm": NumpyGroupNorm,
    "InstanceNorm": NumpyInstanceNorm,
    "WeightNorm": NumpyWeightNorm,
    "SpectralNorm": NumpySpectralNorm,
    "MultiHeadAttention": NumpyMultiHeadAttention,
    "RoPE": NumpyRoPE,
    "dot_product_attention": NumpyAttention,
    "dot_product_attention_weights": NumpyAttentionWeights,
    "dot_product_attention_with_rope": NumpyAttention,
    "make_attention_mask": NumpyAttentionMask,
    "make_causal_mask": NumpyCausalMask,
    "combine_masks": NumpyCombinedMask,
    "SimpleCell": NumpySimpleCell,
    "GRUCell": NumpyGRUCell,
    "LSTMCell": NumpyLSTMCell,
    "OptimizedLSTMCell": NumpyOptimizedLSTMCell,
    "RNN": NumpyRNN,
    "Bidirectional": NumpyBidirectional,
}
