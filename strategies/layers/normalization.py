"""Cases for the norms."""

from dataclasses import replace
from math import prod
from typing import Any

from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.data import MaskArray, NoiseArray
from nnx_verify.reference.layers.definition import positive
from nnx_verify.strategies.layers.options import FLAG, Picker


def norm(pick: Picker, name: str, shape: tuple[int, ...], options: dict[str, Any]) -> LayerCase:
    options |= pick.some(epsilon=[0.5], use_scale=FLAG, use_fast_variance=FLAG) | pick.dtypes()
    options |= {} if name == "RMSNorm" else pick.some(use_bias=FLAG)
    # Far from zero, statistics need more digits than the result has.
    mean, scale = (100.0, 0.25) if pick.one(*FLAG) and pick.mixed else (0.5, 1.0)
    dtype = pick.dtype(*["complex64"] * (name == "LayerNorm"))
    dtype = "float32" if dtype == "complex64" and "dtype" in options else dtype
    masks = [MaskArray(shape), MaskArray((*shape[:-1], 1))][: len(shape)]
    return LayerCase(name, options, (NoiseArray(shape, dtype, mean, scale),), pick.some(mask=masks))


def sized(shape: tuple[int, ...], axes: Any) -> dict[str, Any]:
    return {"num_features": prod(shape[axis] for axis in positive(axes, len(shape)))}


def layer_norm(pick: Picker, name: str = "LayerNorm") -> LayerCase:
    shape = (*pick.batch(), pick.size(3))
    axes = [-1, 0, (-1, 0), tuple(range(len(shape)))]
    options = pick.some(reduction_axes=axes, feature_axes=[-1, 0, axes[-1]])
    return norm(pick, name, shape, sized(shape, options.get("feature_axes", -1)) | options)


def batch_norm(pick: Picker) -> LayerCase:
    shape = (*pick.batch_of((4,), (3, 2), (4,), ()), pick.size())
    options = pick.some(axis=[0], momentum=[0.75], use_running_average=FLAG)
    case = norm(pick, "BatchNorm", shape, sized(shape, options.get("axis", -1)) | options)
    return case.called_with(**pick.some(use_running_average=[None, *FLAG]))


def instance_norm(pick: Picker) -> LayerCase:
    shape = (*pick.batch_of((2, 4), (2, 4, 3)), pick.size())
    options = pick.some(feature_axes=[1, (2, -1)])
    return norm(
        pick, "InstanceNorm", shape, sized(shape, options.get("feature_axes", -1)) | options
    )


def group_norm(pick: Picker) -> LayerCase:
    width, options = pick.one(
        (6, {"num_groups": 2}),
        (6, {"num_groups": None, "group_size": 2}),
        (64, {}),
        (3, {"num_groups": 1}),
    )
    shape = (*pick.batch_of((2,), (2, 3), (2, 3, 2)), width)
    options |= pick.some(reduction_axes=[None, tuple(range(1, len(shape))), (-1,)])
    return norm(pick, "GroupNorm", shape, {"num_features": width} | options)


def wrapped(pick: Picker) -> LayerCase:
    sizes = {"in_features": 3, "out_features": 4} | pick.some(use_bias=[False])
    inner = pick.one(LayerCase("Linear", sizes), LayerCase("Conv", sizes | {"kernel_size": 2}))
    x = pick.array(*pick.batch(), 5, 3)
    return LayerCase("", {"layer_instance": inner} | pick.some(epsilon=[0.5]) | pick.dtypes(), (x,))


def weight_norm(pick: Picker) -> LayerCase:
    options = pick.some(
        feature_axes=[None, 0, (0, -1)], use_scale=FLAG, variable_filter=["kernel", "Param"]
    )
    return replace(wrapped(pick), name="WeightNorm").but(**options)


def spectral_norm(pick: Picker) -> LayerCase:
    case = replace(wrapped(pick), name="SpectralNorm")
    strict = FLAG if case.options["layer_instance"].name == "Linear" else [False]
    options = pick.some(n_steps=[0, 1, 3], update_stats=FLAG, error_on_non_matrix=strict)
    return case.but(**options).called_with(**pick.some(update_stats=FLAG))
