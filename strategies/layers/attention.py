"""Cases for attention, rotary positions and masks. None of them drops anything at random."""

from typing import Any

from nnx_verify.flax_api import groups_query_heads, has, jax_attends_in_float16
from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.data import IndexArray, MaskArray, NoiseArray
from nnx_verify.strategies.layers.options import FLAG, Picker

QUERIES, KEYS = 3, 5
DROPOUT_OFF = {"dropout_rate": 0.5, "deterministic": True}


def without_jax_attention(case: LayerCase) -> LayerCase:
    """Without dropout the work goes to JAX; with dropout switched off, Flax does it."""
    return case.asking(**DROPOUT_OFF)


def compilable(case: LayerCase) -> LayerCase:
    """Where JAX's own attention has no float16, such a case takes Flax's."""
    attends = case.name.startswith(("dot_product_attention", "MultiHeadAttention"))
    in_float16 = attends and case.get("dtype", case.inputs[0].dtype) == "float16"
    return without_jax_attention(case) if in_float16 and not jax_attends_in_float16() else case


def weight_shapes(batch: tuple[int, ...], heads: int, keys: int) -> list[tuple[int, ...]]:
    """Shapes that broadcast to the attention weights."""
    shared = (*batch[:1], *[1] * len(batch[1:]))
    return [(*batch, heads, QUERIES, keys), (*batch, 1, 1, keys), (*shared, 1, QUERIES, keys)]


def masks(pick: Picker, shapes: list[tuple[int, ...]]) -> dict[str, Any]:
    dtype = pick.one("bool", "float32")
    return pick.some(mask=[MaskArray(shape, dtype) for shape in shapes])


def rotary(pick: Picker, size: int) -> LayerCase:
    tables = pick.one({}, {"embedding_size": size, "max_seq_len": KEYS + 1})
    return LayerCase("RoPE", pick.some(theta=[10.0]) | tables)


def positions(batch: tuple[int, ...]) -> list[IndexArray]:
    return [IndexArray((QUERIES,), 0, 6), IndexArray((*batch, QUERIES), 0, 6)]


def rope(pick: Picker) -> LayerCase:
    batch, size = pick.batch(), pick.one(4, 6, 2)
    x, keywords = pick.array(*batch, QUERIES, size), pick.some(input_positions=positions(batch))
    return LayerCase("RoPE", rotary(pick, size).options, (x,), keywords)


def attention(pick: Picker, name: str = "dot_product_attention") -> LayerCase:
    batch, rotates = pick.batch(), name.endswith("rope")
    heads, kv_heads = pick.one((2, 2), (6, 2) if groups_query_heads() else (1, 1))
    keys, depths = QUERIES if rotates else KEYS, (4, pick.one(4, 4, 4, 3))
    shapes = weight_shapes(batch, heads, keys)
    inputs = [pick.array(*batch, QUERIES, heads, 4)]
    inputs += [pick.array(*batch, keys, kv_heads, depth) for depth in depths]
    keywords = masks(pick, shapes) | pick.some(bias=[NoiseArray(shapes[0]), NoiseArray(shapes[2])])
    keywords |= pick.one({}, DROPOUT_OFF) | pick.dtypes("dtype")
    keywords |= pick.some(is_causal=FLAG) if has("nnx.dot_product_attention(is_causal)") else {}
    if rotates:
        keywords |= {"rope": rotary(pick, 4)} | pick.some(input_positions=[None, *positions(batch)])
    return LayerCase(name, {}, tuple(inputs[: 2 if name.endswith("weights") else 3]), keywords)


def attention_options(pick: Picker) -> dict[str, Any]:
    heads = pick.one(2, 4)
    options = {"num_heads": heads, "in_features": 8} | pick.dtypes()
    options |= pick.some(qkv_features=[4 * heads], out_features=[3], num_kv_heads=[heads // 2])
    options |= pick.some(use_bias=FLAG, normalize_qk=[*FLAG, True], broadcast_dropout=[False])
    if has("nnx.RoPE") and pick.one(False, False, False, True):
        options["attention_fn"] = rotary(pick, options.get("qkv_features", 8) // heads)
    return options


def multi_head_attention(pick: Picker) -> LayerCase:
    batch, options = pick.batch(), attention_options(pick)
    keywords: dict[str, Any] = {}
    sources, width = pick.one(0, 1, 2), 8
    if sources and has("nnx.MultiHeadAttention(in_kv_features)") and pick.one(*FLAG):
        options["in_kv_features"] = width = 3
    keys = KEYS if sources and "attention_fn" not in options else QUERIES
    inputs = [pick.array(*batch, QUERIES, 8), *[pick.array(*batch, keys, width)] * sources]
    pick.one(options, keywords)["decode"] = False
    if pick.one(False, False, True):
        options |= {"dropout_rate": 0.5} | pick.some(keep_rngs=FLAG)
        pick.one(options, keywords)["deterministic"] = True
    keywords |= masks(pick, weight_shapes(batch, options["num_heads"], keys))
    keywords |= pick.some(sow_weights=FLAG, is_causal=FLAG)
    keywords |= pick.some(input_positions=positions(batch)) if "attention_fn" in options else {}
    return LayerCase("MultiHeadAttention", options, tuple(inputs), keywords)


def decoder(pick: Picker) -> LayerCase:
    batch, options = pick.batch(), attention_options(pick)
    keywords = masks(pick, [(*batch, 1, QUERIES, QUERIES)]) | pick.some(is_causal=FLAG)
    return LayerCase("MultiHeadAttention", options, (pick.array(*batch, QUERIES, 8),), keywords)


def mask_options(pick: Picker) -> dict[str, Any]:
    return pick.some(extra_batch_dims=[2], dtype=["bool"])


def attention_mask(pick: Picker) -> LayerCase:
    batch = pick.batch()
    inputs = IndexArray((*batch, QUERIES), 0, 3), IndexArray((*batch, KEYS), 0, 3)
    keywords = mask_options(pick) | pick.some(pairwise_fn=["greater"])
    return LayerCase("make_attention_mask", {}, inputs, keywords)


def causal_mask(pick: Picker) -> LayerCase:
    return LayerCase("make_causal_mask", {}, (pick.array(*pick.batch(), 4),), mask_options(pick))


def combined_mask(pick: Picker) -> LayerCase:
    full, row = MaskArray((2, 1, 3, 4)), MaskArray((2, 1, 1, 4), "float32")
    inputs = pick.one((full, row), (None, full, None), (row, None, full, full), (None,))
    return LayerCase("combine_masks", {}, inputs, pick.some(dtype=["bool"]))
