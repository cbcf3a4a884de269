"""Cases for dense layers, embeddings, adapters and element-wise layers."""

from typing import Any

from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.data import IndexArray
from nnx_verify.strategies.layers.options import FLAG, Picker


def product_dtypes(pick: Picker) -> dict[str, Any]:
    return pick.dtypes() | pick.dtypes("preferred_element_type", among=("float32",))


def linear(pick: Picker) -> LayerCase:
    options = {"in_features": (width := pick.size(1)), "out_features": pick.size(1)}
    options |= pick.some(use_bias=FLAG) | product_dtypes(pick)
    return LayerCase("Linear", options, (pick.array(*pick.batch(), width, also=("int32",)),))


def linear_general(pick: Picker) -> LayerCase:
    batch, width = pick.batch(), pick.size()
    features, axis, shape = pick.one(
        (width, {}, (width,)),
        (width, {"axis": -2}, (width, 5)),
        ((width, 5), {"axis": (-2, -1)}, (width, 5)),
        ((width, 5), {"axis": (len(batch), -1)}, (width, 2, 5)),
    )
    options = {"in_features": features, "out_features": pick.one(3, (4, 3), (1, 2, 3))} | axis
    options |= pick.one({}, {"batch_axis": dict(enumerate(batch))})
    options |= pick.some(use_bias=FLAG) | product_dtypes(pick)
    return LayerCase("LinearGeneral", options, (pick.array(*batch, *shape),))


def einsum(pick: Picker) -> LayerCase:
    batch, width = pick.batch(), pick.size()
    equation, other, shape, kernel, bias = pick.one(
        ("...a,ab->...b", "...a, ab -> b...", (width,), (width, 3), (3,)),
        ("...ta, hab -> ...thb", "...ta,hab->...htb", (5, width), (3, width, 4), (3, 4)),
        ("...ha,hab->...bh", "...ha,hab->b...h", (3, width), (3, width, 4), (4, 3)),
    )
    options = {"einsum_str": equation, "kernel_shape": kernel}
    options |= pick.some(bias_shape=[bias, bias]) | product_dtypes(pick)
    return LayerCase(
        "Einsum", options, (pick.array(*batch, *shape),), pick.some(einsum_str=[other])
    )


def embed(pick: Picker) -> LayerCase:
    rows, width = pick.size(1), pick.size()
    options = {"num_embeddings": rows, "features": width} | pick.dtypes()
    if pick.one(False, False, True):
        return LayerCase("Embed", options, (pick.array(*pick.batch(), width),), method="attend")
    low, dtype = pick.one((0, "int32"), (-rows, "int32"), (0, "uint8"))
    return LayerCase("Embed", options, (IndexArray(pick.batch(), low, rows - 1, dtype),))


def lora(pick: Picker) -> LayerCase:
    base = linear(pick)
    sizes = {name: base.options[name] for name in ("in_features", "out_features")}
    options = sizes | {"lora_rank": pick.size(1)} | pick.dtypes()
    options |= pick.some(base_module=[LayerCase("Linear", sizes)], lora_param_type=["Param"])
    return LayerCase("LoRA", options, base.inputs)


def lora_linear(pick: Picker) -> LayerCase:
    base = linear(pick)
    options = base.options | {"lora_rank": pick.size(1)} | pick.some(lora_param_type=["Param"])
    options |= pick.dtypes("lora_dtype", "lora_param_dtype")
    return LayerCase("LoRALinear", options, base.inputs)


def prelu(pick: Picker) -> LayerCase:
    options = pick.some(negative_slope_init=[0.25]) | pick.dtypes()
    return LayerCase("PReLU", options, (pick.array(*pick.batch(), 8),))


def dropout(pick: Picker) -> LayerCase:
    options = {"rate": pick.one(0.0, 0.5, 1.0), "rngs": "Rngs"}
    options |= pick.some(deterministic=FLAG, broadcast_dims=[(-1,)], rng_collection=["noise"])
    keywords = pick.some(deterministic=FLAG, rngs=["Rngs"])
    return LayerCase("Dropout", options, (pick.array(*pick.batch(), 4),), keywords)
