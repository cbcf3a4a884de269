"""What the known bugs of layers give, and the nearest cases that avoid them."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nnx_verify.assertions import Near
from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.expectation import Expectation
from nnx_verify.reference.layers.attention import NumpyMultiHeadAttention, attention_weights
from nnx_verify.reference.layers.definition import Weights
from nnx_verify.reference.layers.normalization import NumpyGroupNorm
from nnx_verify.snapshots import values
from nnx_verify.strategies.layers.attention import without_jax_attention  # noqa: F401
from nnx_verify.subjects.laws.predictions import layout_by_parts, restore_by_parts

Facts = dict[Any, Any]

BY_PARTS = {
    "eval_shape_equals_build": layout_by_parts,
    "checkpoint_restores_into_abstract_model": restore_by_parts,
}


def defined_as(kind: type, expected: Expectation) -> Expectation:
    return Expectation(expected.case, expected.weights, expected.arrays, kind)


def of_rounded_input(expected: Expectation) -> Expectation:
    (x,), keywords = expected.arrays
    rounded = x.astype(jnp.dtype(expected.case.get("dtype")))
    return Expectation(expected.case, expected.weights, ((rounded,), keywords), expected.kind)


def with_extra_axis(expected: Facts) -> Any:
    """Linen's Embed had the same bug."""
    return jax.tree.map(lambda x: Near(x.value[None], x.allowance), dict(expected))


class GroupNormWithMixedStatistics(NumpyGroupNorm):
    """Each group's statistics are repeated along axis 1, and not along the channels."""

    def __call__(self, weights: Weights, x: Any, mask: Any = None) -> Any:
        grouped = (*x.shape[:-1], self.num_groups, self.group_size)
        seen = None if mask is None else mask.reshape(grouped)
        moments = self.moments(x.reshape(grouped), (-1,), seen)
        mixed = (np.repeat(each, self.group_size, 1).reshape(x.shape) for each in moments)
        left_open = 0 * super().__call__(weights, x, mask)
        return self.rescaled(weights, self.standardised(x, *mixed), -1) + left_open


class AttentionToFirstToken(NumpyMultiHeadAttention):
    """A query that may not see the first token averages the whole cache, empty places too."""

    def attention(self, query: Any, key: Any, mask: Any = True, **keywords: Any) -> Any:
        right = super().attention(query, key, mask=mask, **keywords)
        length, sees_first = right.shape[-1], np.broadcast_to(mask, right.shape)[..., :1]
        left_open = 0 * right
        return np.where(sees_first, np.arange(length) == 0, np.tri(length) / length) + left_open


class AttentionWithUnrotatedQueries(NumpyMultiHeadAttention):
    def attention(self, query: Any, key: Any, **keywords: Any) -> Any:
        assert self.attention_fn
        return attention_weights(query, self.attention_fn.each_head(key, None), **keywords)


def low_rank_term(case: LayerCase) -> Any:
    factors = {path[-1]: x for path, x in values(case.build(blank=False)).items()}
    return case.arrays()[0][0] @ factors["lora_a"] @ factors["lora_b"]


def at_ambient_precision(expected: Facts, *products: int) -> Facts:
    asked = enumerate(expected["precision"])
    return {"precision": [x.replace("HIGH", "HIGHEST") if at in products else x for at, x in asked]}


def with_scales(expected: Facts, **changes: Any) -> Facts:
    return {path: x | changes if path[0] == "scales" else x for path, x in expected.items()}


def with_bare_scales(expected: Facts) -> Facts:
    """An initial value that comes with metadata is no array either, and so is missing."""
    kept = {path: x for path, x in expected.items() if not (path[0] == "scales" and x["metadata"])}
    return with_scales(kept, type="array")


def trains_without_views(built: bool | None, steps: tuple[Any, ...]) -> bool:
    words = [step == "train" for step in steps if isinstance(step, str)]
    return [built is not False, *words][-1]


def reshaped(case: LayerCase, shape: tuple[int, ...]) -> LayerCase:
    return replace(case, inputs=(replace(case.inputs[0], shape=shape),))


def with_shape(case: LayerCase, keyword: str, shape: tuple[int, ...]) -> LayerCase:
    return case.called_with(**{keyword: replace(case.keywords[keyword], shape=shape)})


def to_single_precision(expected: Facts) -> Facts:
    """Values or slopes in float64, with the allowance that float32 would have."""
    if isinstance(expected, Expectation):
        return Expectation(expected.case, expected.weights, expected.arrays, dtype="float32")
    return {path: Near(x.value, 16 * x.allowance) for path, x in expected.items()}
