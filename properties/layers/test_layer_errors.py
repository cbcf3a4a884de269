"""Misuse gets an error that names its cause, and not a result."""

from dataclasses import replace
from typing import Any

import jax
from hypothesis import strategies as st

from nnx_verify.assertions import refused
from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.data import IndexArray, MaskArray, NoiseArray
from nnx_verify.models.layers.examples import EXAMPLES, PLAIN_RNN, ROWS, SEQUENCES
from nnx_verify.models.layers.running import abstractly
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.rows import Row

ATTENTION, CONV, GROUPS = (EXAMPLES[name] for name in ("MultiHeadAttention", "Conv", "GroupNorm"))
EINSUM, DROPOUT, ROPE = (EXAMPLES[name] for name in ("Einsum", "Dropout", "RoPE"))
HEADS = (2, 3, 4, 2)
OFF = {"dropout_rate": 0.5, "deterministic": True}


def built(case: LayerCase, **options: Any) -> LayerCase:
    """A case that the constructor must refuse, before any call."""
    return replace(case.but(**options), inputs=())


def attending(*shapes: tuple[int, ...], **keywords: Any) -> LayerCase:
    name = "dot_product_attention" + "_weights" * (len(shapes) == 2)
    return LayerCase(name, {}, tuple(map(NoiseArray, shapes)), keywords)


# Each misuse, with a pattern for the cause that its error names.
MISUSES: dict[str, tuple[LayerCase, str]] = {
    "integer-dtype": (EXAMPLES["Linear"].but(dtype="int32"), "inexact"),
    "more-features-than-axes": (built(EXAMPLES["LinearGeneral"], in_features=(2, 2)), "axis"),
    "batch-axis-not-leading": (built(EXAMPLES["LinearGeneral"], batch_axis={1: 2}), "leading"),
    "einsum-without-output": (built(EINSUM, einsum_str="ab,bc"), "->"),
    "einsum-of-three": (built(EINSUM, einsum_str="ab,bc,cd->ad"), "two operands"),
    "einsum-without-output-in-call": (EINSUM.called_with(einsum_str="ab,bc"), "->"),
    "padding-of-another-rank": (CONV.but(padding=(1, 1)), "padding format"),
    "padding-with-three-sides": (CONV.but(padding=((1, 1, 1),)), "padding format"),
    "padding-as-fraction": (CONV.but(padding=0.5), "padding format"),
    "causal-padding-in-2d": (CONV.but(padding="CAUSAL", kernel_size=(2, 2)), "1D"),
    "conv-mask-shape": (CONV.but(mask=MaskArray((1, 4, 4))), "Mask"),
    "conv-transpose-mask-shape": (EXAMPLES["ConvTranspose"].but(mask=MaskArray((1, 4, 4))), "Mask"),
    "fractional-indices": (replace(EXAMPLES["Embed"], inputs=(ROWS,)), "integer"),
    "base-not-callable": (EXAMPLES["LoRA"].but(base_module=1), "callable"),
    "batch-norm-without-mode": (EXAMPLES["BatchNorm"].but(use_running_average=None), "use_running"),
    "groups-and-group-size": (built(GROUPS, group_size=2), "Either"),
    "neither-groups-nor-size": (built(GROUPS, num_groups=None), "Either"),
    "groups-do-not-divide": (built(GROUPS, num_groups=3), "divide"),
    "no-groups": (built(GROUPS, num_groups=0), "divide"),
    "fractional-groups": (built(GROUPS, num_groups=2.0), "divide"),
    "group-size-does-not-divide": (built(GROUPS, num_groups=None, group_size=3), "multiple"),
    "batch-axis-as-features": (EXAMPLES["InstanceNorm"].but(feature_axes=0), "leading"),
    "spectral-norm-of-a-tensor": (
        built(EXAMPLES["SpectralNorm"], layer_instance=CONV, error_on_non_matrix=True),
        "matrix",
    ),
    "dropout-without-mode": (DROPOUT.but(deterministic=None), "deterministic"),
    "dropout-without-rngs": (DROPOUT.but(rngs=None), "rngs"),
    "heads-do-not-divide": (built(ATTENTION, num_heads=3), "divisible"),
    "attention-without-decode": (ATTENTION.but(decode=None), "decode"),
    "decoding-without-cache": (ATTENTION.but(decode=True), "cache"),
    "values-without-keys": (replace(ATTENTION, inputs=(SEQUENCES, None, SEQUENCES)), "inputs_k"),
    "queries-of-another-width": (replace(ATTENTION, inputs=(NoiseArray((2, 3, 5)),)), "dimension"),
    "keys-of-another-rank": (attending(HEADS, HEADS[1:]), "rank"),
    "keys-of-another-batch": (attending(HEADS, (1, 3, 4, 2)), "batch"),
    "keys-of-another-depth": (attending(HEADS, (2, 3, 4, 1)), "depth"),
    "keys-of-other-heads": (attending(HEADS, (2, 3, 3, 2)), "heads"),
    "values-of-another-rank": (attending(HEADS, HEADS, HEADS[1:]), "q, k, v.*rank"),
    "values-of-another-batch": (attending(HEADS, HEADS, (1, 3, 4, 2), **OFF), "batch"),
    "values-of-another-length": (attending(HEADS, HEADS, (2, 1, 4, 2), **OFF), "length"),
    "values-of-other-heads": (attending(HEADS, HEADS, (2, 3, 3, 2), **OFF), "heads"),
    "masks-of-two-ranks": (LayerCase("combine_masks", {}, (ROWS, NoiseArray((4,)))), "rank"),
    "rope-size-without-length": (built(ROPE, max_seq_len=None), "both"),
    "rope-of-odd-size": (built(ROPE, embedding_size=3), "even"),
    "rope-of-no-size": (built(ROPE, embedding_size=0), "positive"),
    "positions-of-another-length": (
        ROPE.called_with(input_positions=IndexArray((1,), 0, 0)),
        "seq_len",
    ),
}
STREAM_MISUSES = {
    "dropout-with-a-seed": (built(DROPOUT, rngs=0), "rngs"),
    "dropout-called-with-a-seed": (DROPOUT.called_with(rngs=0), "rngs"),
    "rnn-with-a-seed": (built(PLAIN_RNN, rngs=0.5), "rngs"),
    "bidirectional-with-a-seed": (built(EXAMPLES["Bidirectional"], rngs=0.5), "rngs"),
    "attention-without-rngs": (
        ATTENTION.but(dropout_rate=0.5, deterministic=False, keep_rngs=False),
        "rngs",
    ),
    **{
        f"{name}-carry-without-rngs": (PLAIN_RNN.but(cell=case, rngs=False), "RNGs")
        for name, case in EXAMPLES.items()
        if name.endswith("Cell")
    },
}
DROPOUT_MISUSES = {
    "dropout-rate-of-one": (attending(HEADS, HEADS, dropout_rate=1.0, deterministic=True), "rate"),
    "negative-dropout-rate": (attending(HEADS, HEADS, dropout_rate=-0.25), "rate"),
    "attention-dropout-without-key": (attending(HEADS, HEADS, dropout_rate=0.25), "dropout_rng"),
}
MISUSES["key-heads-do-not-divide"] = (built(ATTENTION, num_heads=4, num_kv_heads=3), "divisible")
MISUSES |= STREAM_MISUSES | DROPOUT_MISUSES
NEEDS = dict.fromkeys(DROPOUT_MISUSES, "refusal of bad attention dropout")
NEEDS |= dict.fromkeys(STREAM_MISUSES, "layers that keep a stream")
NEEDS["key-heads-do-not-divide"] = "nnx.MultiHeadAttention(num_kv_heads)"


@law(
    each={
        name: Row(st.just(case), st.just(cause), needs=[NEEDS.get(name, f"nnx.{case.name}")])
        for name, (case, cause) in MISUSES.items()
    }
)
def test_misuse_is_refused(case: LayerCase, cause: str) -> None:
    """Options or inputs that a layer's documentation rules out raise an error that names them."""
    # Python's complaint about a missing keyword may name the cause too, but is no refusal.
    with refused((ValueError, TypeError, AssertionError), f"(?s)^(?!.*required keyword).*{cause}"):
        abstractly(lambda: case.call(case.build()) if case.inputs else case.build())


@law(st.sampled_from([(2, 2, 4), (1, 1, 4)]), examples=2)
def test_decoding_takes_one_token_for_each_example(shape: tuple[int, ...]) -> None:
    """A step of decoding refuses several tokens, or a batch that differs from the cache's."""

    def step() -> None:
        layer = ATTENTION.but(decode=True).build()
        layer.init_cache((2, 3, 4))
        layer(jax.numpy.ones(shape))

    with refused(ValueError, "shape"):
        abstractly(step)


@law(
    each={
        name: Row(st.just(name), needs=[f"nnx.{name}"]) for name in ("WeightNorm", "SpectralNorm")
    }
)
def test_wrapped_layer_may_not_gain_parameters(name: str) -> None:
    """A weight-normalising wrapper refuses a kernel that appeared after it was built."""

    def call() -> None:
        layer = EXAMPLES[name].build(blank=False)
        layer.layer_instance.extra = EXAMPLES["Linear"].build()
        EXAMPLES[name].call(layer)

    with refused(RuntimeError, "should not change"):
        abstractly(call)
