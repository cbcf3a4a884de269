"""The Linen module that should compute the same as a layer: a second opinion."""

from dataclasses import fields
from typing import Any

import jax.numpy as jnp
from flax import linen

from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.data import FillInit
from nnx_verify.reference.layers.definition import Weights, as_tuple

# The layers whose twin has another name, and the options that it spells differently.
TWINS = {"Linear": "Dense", "LinearGeneral": "DenseGeneral"}
RENAMED = {"out_features": "features", "hidden_features": "features", "kernel_shape": "shape"}
# Linen infers these from its input, or has no use for them.
INFERRED = {"in_features", "in_kv_features", "num_features", "keep_rngs", "update_stats", "rngs"}
WITHOUT_TWIN = {"LoRA", "LoRALinear", "RoPE", "Dropout"}
KEYWORDS = {"mask", "use_running_average", "deterministic", "update_stats"}
KEYWORDS |= {"initial_carry", "seq_lengths", "time_major", "return_carry", "reverse", "keep_order"}
IGNORED_KEYWORDS = {"sow_weights", "rngs"}


def inner_layers(case: LayerCase) -> dict[str, LayerCase]:
    return {name: value for name, value in case.options.items() if isinstance(value, LayerCase)}


def twin_of(case: LayerCase) -> Any:
    """None if Linen has no such module, or lacks one of the options."""
    if case.name.islower() or case.name in WITHOUT_TWIN or case.get("attention_fn"):
        return None
    twin = getattr(linen, TWINS.get(case.name, case.name))
    known = {field.name for field in fields(twin)}
    inner = {name: twin_of(layer) for name, layer in inner_layers(case).items()}
    skipped = INFERRED | inner.keys()
    plain = {name: value for name, value in case.options.items() if name not in skipped}
    options = inner | {
        name if name in known else RENAMED.get(name, name): value
        for name, value in case.realised(plain, None).items()
    }
    options |= dict.fromkeys(known & {"kernel_init", "recurrent_kernel_init"}, FillInit().make())
    if "variable_filter" in options:
        options["variable_filter"] = None if case.get("variable_filter") == "Param" else {"kernel"}
    if "batch_axis" in options:
        options["batch_dims"] = tuple(options.pop("batch_axis"))
    if case.name == "Einsum":
        options["use_bias"] = options.pop("bias_shape", None) is not None
    if case.name == "SimpleCell":
        options.setdefault("dtype", jnp.float32)
    extra = {name for name, value in case.keywords.items() if value} - KEYWORDS - IGNORED_KEYWORDS
    several_axes = len(as_tuple(options.get("feature_axes"))) > 1
    return None if options.keys() - known or extra or several_axes else twin(**options)


def twin_output(case: LayerCase, weights: Weights, arrays: Any) -> Any:
    if (twin := twin_of(case)) is None:
        return None
    inputs, keywords = arrays
    keywords = {name: case.keywords[name] for name in KEYWORDS & case.keywords.keys()} | keywords
    if case.name == "BatchNorm":
        twin = twin.clone(use_running_average=None)
        keywords["use_running_average"] = case.get("use_running_average", False)
    if case.name == "MultiHeadAttention" and "deterministic" in keywords:
        twin = twin.clone(deterministic=None)  # Linen takes it once
    if case.name == "SpectralNorm":
        keywords["update_stats"] = case.get("update_stats", True)
    variables = twin_variables(case, weights)
    return twin.apply(variables, *inputs, **keywords, method=case.method, mutable=True)[0]


def twin_variables(case: LayerCase, weights: Weights) -> dict[str, Any]:
    name, params, stats = case.name, dict(weights), {}
    if name == "BatchNorm":
        stats = {key: params.pop(key) for key in ("mean", "var")}
    elif name == "SpectralNorm":
        stats = {f"layer_instance/{a}/{b}": x for (a, b), x in params.pop("batch_stats").items()}
    elif name == "WeightNorm":
        params |= {f"layer_instance/{key}/scale": x for (key,), x in params.pop("scales").items()}
    elif name in ("RNN", "Bidirectional"):
        inner = inner_layers(case)
        params = {key: twin_variables(inner[key], weights[key])["params"] for key in inner}
    elif name == "LSTMCell":
        params["if"] = params.pop("if_")
    elif name.endswith("Cell"):
        gates = {"SimpleCell": [""], "GRUCell": "rzn", "OptimizedLSTMCell": "ifgo"}[name]
        params = {
            side + gate: {
                key: jnp.split(fused, len(gates), -1)[index]
                for key, fused in weights[f"dense_{side}"].items()
            }
            for side in "ih"
            for index, gate in enumerate(gates)
        }
        if name == "GRUCell":
            params["hn"].setdefault("bias", jnp.zeros_like(params["in"]["bias"]))
    return {"params": params, "batch_stats": stats}
