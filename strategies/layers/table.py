"""Every public layer and layer function, with the strategy for its cases."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from nnx_verify.models.layers.case import LayerCase
from nnx_verify.strategies.layers import attention, linear, normalization, recurrent, windows
from nnx_verify.strategies.layers.options import Picker


@dataclass(frozen=True)
class Entry:
    cases: Callable[[Picker], LayerCase]
    examples: int  # how many the default profile compiles
    fittings: str = ""  # the options that leave the mathematics alone


AFFINE = "kernel_init bias_init kernel_metadata bias_metadata promote_dtype precision"
ADAPTER = "a_initializer b_initializer a_metadata b_metadata"
SCALE = "scale_init scale_metadata promote_dtype"
NORM = f"{SCALE} bias_init bias_metadata"
CELL = (
    "kernel_init recurrent_kernel_init bias_init promote_dtype"
    " kernel_metadata recurrent_kernel_metadata bias_metadata"
)
HEADS = (
    "kernel_init bias_init out_kernel_init out_bias_init precision"
    " kernel_metadata bias_metadata out_kernel_metadata out_bias_metadata"
    " query_ln_scale_metadata key_ln_scale_metadata"
    " qkv_promote_dtype out_promote_dtype ln_promote_dtype"
    " qkv_dot_general out_dot_general qkv_dot_general_cls out_dot_general_cls"
)

LAYERS = {
    "Linear": Entry(linear.linear, 4, f"{AFFINE} dot_general"),
    "LinearGeneral": Entry(linear.linear_general, 8, f"{AFFINE} dot_general dot_general_cls"),
    "Einsum": Entry(linear.einsum, 6, f"{AFFINE} einsum_op"),
    "Conv": Entry(windows.conv, 16, f"{AFFINE} conv_general_dilated"),
    "ConvTranspose": Entry(windows.conv_transpose, 7, AFFINE),
    "Embed": Entry(linear.embed, 6, "embedding_init embedding_metadata promote_dtype"),
    "LoRA": Entry(linear.lora, 4, f"{ADAPTER} promote_dtype"),
    "LoRALinear": Entry(
        linear.lora_linear, 4, f"{AFFINE} dot_general {ADAPTER} lora_promote_dtype"
    ),
    "BatchNorm": Entry(normalization.batch_norm, 8, NORM),
    "LayerNorm": Entry(normalization.layer_norm, 6, NORM),
    "RMSNorm": Entry(partial(normalization.layer_norm, name="RMSNorm"), 4, SCALE),
    "GroupNorm": Entry(normalization.group_norm, 8, NORM),
    "InstanceNorm": Entry(normalization.instance_norm, 4, NORM),
    "WeightNorm": Entry(normalization.weight_norm, 6, "scale_init promote_dtype"),
    "SpectralNorm": Entry(normalization.spectral_norm, 8),
    "Dropout": Entry(linear.dropout, 4),
    "PReLU": Entry(linear.prelu, 3, "negative_slope_metadata promote_dtype"),
    "MultiHeadAttention": Entry(attention.multi_head_attention, 8, HEADS),
    "RoPE": Entry(attention.rope, 6),
    **{name: Entry(partial(recurrent.cell, name=name), 4, CELL) for name in recurrent.CELLS},
    "RNN": Entry(recurrent.rnn, 10),
    "Bidirectional": Entry(recurrent.bidirectional, 5),
}
FUNCTIONS = {
    **{
        name: Entry(partial(attention.attention, name=name), examples, "promote_dtype precision")
        for name, examples in {
            "dot_product_attention": 8,
            "dot_product_attention_weights": 4,
            "dot_product_attention_with_rope": 4,
        }.items()
    },
    "make_attention_mask": Entry(attention.attention_mask, 4),
    "make_causal_mask": Entry(attention.causal_mask, 2),
    "combine_masks": Entry(attention.combined_mask, 4),
    **{
        name: Entry(partial(windows.pooling, name=name), examples)
        for name, examples in {"avg_pool": 4, "max_pool": 2, "min_pool": 2, "pool": 2}.items()
    },
}
TABLE = LAYERS | FUNCTIONS
