"""What layers do where their documentation is silent, one observation to a question."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.engine.observation import outcome
from nnx_verify.flax_api import has, read_raw
from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.data import IndexArray, NoiseArray
from nnx_verify.models.layers.examples import EXAMPLES, PLAIN_RNN, ROWS, SEQUENCES
from nnx_verify.models.layers.oracle import weights_for
from nnx_verify.models.layers.running import abstractly, computed, decoded, load, traced
from nnx_verify.plugin.declarations import observation
from nnx_verify.snapshots import values

Facts = dict[Any, Any]
ATTENTION = EXAMPLES["MultiHeadAttention"]


def present(*names: str) -> list[LayerCase]:
    return [EXAMPLES[name] for name in names if has(f"nnx.{name}")]


def numbers(case: LayerCase) -> Facts:
    result = jax.tree.leaves(computed(case, weights_for(case), case.arrays()))
    return {"output and statistics": np.concatenate([np.asarray(x).ravel() for x in result])}


def types(case: LayerCase) -> Any:
    return outcome(lambda: [f"{y.dtype}{list(y.shape)}" for y in jax.tree.leaves(traced(case)[1])])


@observation(
    [
        LayerCase("Embed", {"num_embeddings": rows, "features": 2}, (IndexArray((8,), -4, 3),))
        for rows in (1, 3)
    ]
)
def test_embedding_index_out_of_range(case: LayerCase) -> Facts:
    """What an index that is negative or past the last row looks up."""
    return numbers(case)


@observation([ATTENTION.called_with(mask=IndexArray((2, 1, 3, 3), 0, 0, "bool"))])
def test_attention_with_everything_masked(case: LayerCase) -> Facts:
    """What a query gets when it may see no key."""
    return numbers(case)


@observation([EXAMPLES["BatchNorm"].called_with(mask=IndexArray((2, 3, 1), 0, 0, "bool"))])
def test_norm_with_everything_masked(case: LayerCase) -> Facts:
    """The output and running statistics after a batch that is all padding."""
    return numbers(case)


@observation([PLAIN_RNN.called_with(seq_lengths=IndexArray((2,), 0, 1), return_carry=True)])
def test_rnn_on_padding(case: LayerCase) -> Facts:
    """The outputs past the end of a sequence, and the carry of an empty one."""
    return numbers(case)


@observation([ATTENTION.but(decode=True)])
def test_decoding_past_the_cache(case: LayerCase) -> Facts:
    """What happens to the tokens that no longer fit in the cache."""
    layer = load(case.build(), weights_for(case))
    layer.init_cache((2, 2, 4))
    return {"output": decoded(layer, case.arrays()[0][0])}


@observation(
    [
        LayerCase(
            "LinearGeneral",
            {"in_features": features, "out_features": 2, "axis": (-1, -2)},
            (SEQUENCES,),
        )
        for features in [(4, 3), (3, 4)]
    ],
    impact="loud",
)
def test_axes_in_descending_order(case: LayerCase) -> Facts:
    """Whether `in_features` pairs with `axis` as it is written, or as it is once sorted."""
    return {"output": types(case)}


@observation(
    [
        *present("PReLU", "RoPE"),
        LayerCase("avg_pool", {}, (SEQUENCES,), {"window_shape": (2,), "count_include_pad": False}),
    ]
)
def test_dtype_for_bfloat16_input(case: LayerCase) -> Facts:
    """Whether a narrow input stays narrow."""
    return {"output": types(replace(case, inputs=(replace(case.inputs[0], dtype="bfloat16"),)))}


@observation([ATTENTION.but(dtype="float16")], impact="loud")
def test_attention_in_float16(case: LayerCase) -> Facts:
    """Whether attention without dropout, which JAX computes, compiles in float16."""
    arguments = case, weights_for(case), case.arrays()
    return {"output": outcome(lambda: str(computed(*arguments)["output"].dtype))}


@observation(present("WeightNorm", "SpectralNorm"))
def test_wrapped_kernel_after_a_call(case: LayerCase) -> Facts:
    """Whether a call leaves the normalised kernel in the wrapped layer, in place of its own."""

    def is_overwritten() -> bool:
        layer = case.build()
        before = read_raw(layer.layer_instance.kernel)
        case.call(layer)
        return read_raw(layer.layer_instance.kernel) is not before

    return {"overwritten": abstractly(is_overwritten)}


@observation(needs=["nnx.RNN(state_axes)"], impact="loud")
def test_state_axes_as_a_dict() -> Facts:
    """Whether an RNN takes a plain dict with filters as keys for its `state_axes`."""
    return {"output": types(PLAIN_RNN.but(state_axes={nnx.Param: None, ...: nnx.Carry}))}


@observation(present("Linear", "Conv", "LayerNorm", "PReLU", "RoPE", "Dropout"))
def test_dtype_for_integer_input(case: LayerCase) -> Facts:
    """The dtype that a layer gives for whole numbers."""
    return {"output": types(replace(case, inputs=(IndexArray(case.inputs[0].shape, -2, 2),)))}


@observation(
    present("Linear", "Conv", "ConvTranspose", "BatchNorm", "MultiHeadAttention"), impact="loud"
)
def test_empty_batch(case: LayerCase) -> Facts:
    """Whether a layer takes a batch with no examples, under one or two batch axes."""
    shapes = [(*batch, *case.inputs[0].shape[1:]) for batch in [(0,), (2, 0)]]
    return {str(shape): types(replace(case, inputs=(NoiseArray(shape),))) for shape in shapes}


@observation(
    [
        PLAIN_RNN.but(cell=EXAMPLES[name].but(param_dtype="bfloat16"))
        for name in ("SimpleCell", "GRUCell")
    ],
    impact="loud",
)
def test_rnn_with_narrow_parameters(case: LayerCase) -> Facts:
    """Whether float32 sequences can pass through a cell whose carry starts as bfloat16."""
    return {"output": types(case)}


@observation(present("LayerNorm", "BatchNorm", "Conv", "PReLU"), impact="loud")
def test_input_of_another_width(case: LayerCase) -> Facts:
    """Whether a layer refuses a last axis of length one, which could broadcast."""
    return {"output": types(replace(case, inputs=(NoiseArray((*ROWS.shape, 1)),)))}


@observation(
    [
        (EXAMPLES["Linear"], "dot_general"),
        (EXAMPLES["LinearGeneral"], "dot_general"),
        (EXAMPLES["Conv"], "conv_general_dilated"),
        (ATTENTION, "attention_fn"),
    ],
    impact="loud",
)
def test_keywords_given_to_hooks(case: LayerCase, option: str) -> Facts:
    """The keywords that a user's own function must accept."""
    names: list[str] = []

    def hook(*arguments: Any, **keywords: Any) -> None:
        names.extend(keywords)
        raise NotImplementedError

    types(case.but(**{option: hook}))
    return {"keywords": sorted(names)}


@observation(
    [ATTENTION.but(decode=True), ATTENTION.but(decode=True, dtype="bfloat16")], impact="loud"
)
def test_default_cache(case: LayerCase) -> Facts:
    """What `init_cache` makes when it is given no dtype, and whether the layer can use that."""
    layer = case.build()
    layer.init_cache((2, 3, 4))
    held = {path: f"{x.dtype}{list(x.shape)}" for path, x in values(layer, nnx.Cache).items()}
    graphdef, state = nnx.split(layer)
    step = partial(
        jax.eval_shape, lambda state: nnx.merge(graphdef, state)(np.ones((2, 1, 4))), state
    )
    return held | {"step": outcome(lambda: str(step().dtype))}
