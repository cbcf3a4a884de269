"""Cases for convolutions and pooling."""

from typing import Any

from nnx_verify.flax_api import pads_by_reflection
from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.data import MaskArray
from nnx_verify.strategies.layers.linear import product_dtypes
from nnx_verify.strategies.layers.options import FLAG, Picker

# Room for the widest dilated kernel, and never a multiple of every stride.
SIZES = (7, 6, 5)


def paddings(rank: int) -> list[Any]:
    return ["SAME", "VALID", 1, ((2, 0), 1, (0, 1))[:rank]]


def per_axis(rank: int) -> list[Any]:
    return [None, 2, (3, 1, 2)[:rank]]


def convolution(pick: Picker, name: str, kernel: Any, options: dict[str, Any]) -> LayerCase:
    window = kernel if isinstance(kernel, tuple) else (kernel,)
    rank, groups = len(window), options.get("feature_group_count", 1)
    features = (pick.size(1), groups * pick.size(1))
    held = features[::-1] if options.get("transpose_kernel") else features
    sizes = {
        "in_features": groups * features[0],
        "out_features": features[1],
        "kernel_size": kernel,
    }
    options |= pick.some(strides=per_axis(rank), kernel_dilation=[None, 2, (2, 1, 2)[:rank]])
    options |= pick.some(use_bias=FLAG, mask=[MaskArray((*window, *held))]) | product_dtypes(pick)
    x = pick.array(*pick.batch(), *SIZES[:rank], sizes["in_features"])
    return LayerCase(name, sizes | options, (x,))


def window(pick: Picker, padding: Any) -> tuple[Any, int]:
    kernel = pick.one(3, (4,)) if padding == "CAUSAL" else pick.one(3, (4,), (2, 3), (3, 1, 2))
    return kernel, len(kernel) if isinstance(kernel, tuple) else 1


def conv(pick: Picker) -> LayerCase:
    named = ["CAUSAL", "CIRCULAR", *["REFLECT"] * pads_by_reflection()]
    options = pick.some(padding=[*paddings(3), *named], feature_group_count=[2])
    kernel, rank = window(pick, padding := options.get("padding", "SAME"))
    if not isinstance(padding, str):  # lax dilates only inputs whose padding is given in numbers
        options["padding"] = padding if isinstance(padding, int) else padding[:rank]
        options["input_dilation"] = pick.one(*per_axis(rank)[1:], None)
    return convolution(pick, "Conv", kernel, options)


def conv_transpose(pick: Picker) -> LayerCase:
    options = pick.some(padding=[*paddings(3), "CAUSAL", "CIRCULAR"], transpose_kernel=FLAG)
    kernel, rank = window(pick, padding := options.get("padding"))
    if isinstance(padding, tuple):
        options["padding"] = padding[:rank]
    return convolution(pick, "ConvTranspose", kernel, options)


def circular_conv_transpose(pick: Picker) -> LayerCase:
    """The one padding for which the layer does its own arithmetic."""
    options = {"padding": "CIRCULAR", "transpose_kernel": pick.one(*FLAG)}
    return convolution(pick, "ConvTranspose", pick.one((4,), (2, 3), (5, 4)), options)


def pooling(pick: Picker, name: str) -> LayerCase:
    shape = pick.one((3,), (2, 3))
    rank = len(shape)
    choices: dict[str, Any] = {
        "strides": [None, (2, 1)[:rank]],
        "padding": ["VALID", "SAME", ((1, 0),) * rank],
    }
    if name == "pool":
        init, reduce_fn = pick.one((0.0, "add"), (float("-inf"), "maximum"))
        keywords = {"init": init, "reduce_fn": reduce_fn}
        keywords |= {option: pick.one(*values) for option, values in choices.items()}
    else:
        keywords = pick.some(**choices, **{"count_include_pad": FLAG} if name == "avg_pool" else {})
    x = pick.array(*pick.batch(), *SIZES[:rank], 2)
    return LayerCase(name, {}, (x,), {"window_shape": shape} | keywords)
