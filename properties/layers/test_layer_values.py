"""Each layer computes what its documentation defines."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same
from nnx_verify.flax_api import graph_mode
from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.data import NoiseArray
from nnx_verify.models.layers.examples import EXAMPLES, PLAIN_LINEAR, routes
from nnx_verify.models.layers.expectation import Expectation, assert_within, require_resolution
from nnx_verify.models.layers.oracle import expected_of, output_dtype_of, weights_for
from nnx_verify.models.layers.running import computed, run, traced
from nnx_verify.models.layers.twins import twin_output
from nnx_verify.plugin.declarations import law
from nnx_verify.properties.layers.rows import example_rows, rows, taking
from nnx_verify.strategies.layers.attention import compilable
from nnx_verify.strategies.layers.cases import cases_from
from nnx_verify.strategies.layers.table import TABLE
from nnx_verify.strategies.layers.windows import circular_conv_transpose
from nnx_verify.strategies.rows import Row


def fixed(name: str, x: NoiseArray, **options: Any) -> Row:
    case = replace(EXAMPLES[name].but(**options), inputs=(x,))
    return Row(st.just(case), needs=[f"nnx.{name}"])


def all_narrow(name: str) -> Row:
    """Parameters and inputs in bfloat16, and no `dtype` to decide the output's."""
    case = EXAMPLES[name].but(param_dtype="bfloat16")
    inputs = jax.tree.map(
        lambda x: replace(x, dtype="bfloat16") if isinstance(x, NoiseArray) else x, case.inputs
    )
    return Row(st.just(replace(case, inputs=inputs)), needs=[f"nnx.{name}"])


def cubic(name: str, inputs: int) -> Row:
    """Grouped attention with as many heads as keys and features, where axes are easily mixed up."""
    query, key = NoiseArray((4, 4, 4)), NoiseArray((4, 2, 4))
    case = replace(routes(name)[0], inputs=(query, key, key)[:inputs])
    return Row(st.just(case), needs=["nnx.MultiHeadAttention(num_kv_heads)"])


# Corners that the few examples of the default profile would seldom reach.
CORNERS = {
    "circular-ConvTranspose": Row(cases_from(circular_conv_transpose), examples=6),
    "sowing-MultiHeadAttention": Row(
        st.just(EXAMPLES["MultiHeadAttention"].called_with(sow_weights=True))
    ),
    "complex-LayerNorm": fixed("LayerNorm", NoiseArray((2, 4), "complex64")),
    **{
        f"stable-{name}": fixed(name, NoiseArray((2, 3, 4), mean=1000.0), use_fast_variance=False)
        for name in ("BatchNorm", "LayerNorm", "GroupNorm", "InstanceNorm")
    },
}
NARROW_LINEAR = PLAIN_LINEAR.but(param_dtype="bfloat16", use_bias=False)
TYPE_CORNERS = {
    **{f"narrow-{name}": all_narrow(name) for name in taking("_init")},
    "integer-RMSNorm": fixed("RMSNorm", NoiseArray((2, 4), "int32"), use_scale=False),
    "integer-Embed": fixed("Embed", NoiseArray((2,), "int32", scale=0.0), param_dtype="int32"),
    "wide-scale-WeightNorm": fixed(
        "WeightNorm", NoiseArray((2, 4), "bfloat16"), layer_instance=NARROW_LINEAR
    ),
    "cubic-dot_product_attention": cubic("dot_product_attention", 3),
    "cubic-dot_product_attention_weights": cubic("dot_product_attention_weights", 2),
    "two-row-Embed": fixed("Embed", NoiseArray((3,), "int32", scale=0.0), num_embeddings=2),
    "keyless-Bidirectional": Row(
        st.just(EXAMPLES["Bidirectional"].but(rngs=False)), needs=["layers that keep a stream"]
    ),
}


@law(each=rows(TABLE, times=1, adapted=compilable) | CORNERS)
def test_equals_definition(case: LayerCase) -> None:
    """The output and the new state equal a float64 NumPy definition, as does the Linen twin."""
    weights, arrays = weights_for(case), case.arrays()
    both = jax.jit(lambda *given: (run(case, *given), twin_output(case, *given)))
    result, twin = both(weights, arrays)
    expected = Expectation(case, weights, arrays)
    assert_within(result, expected)
    if twin is not None:
        assert_within({"Linen twin": twin}, {"Linen twin": expected["output"]})
    require_resolution(expected)


@law(each=rows(TABLE, times=1, mixed=st.just(True)) | TYPE_CORNERS)
def test_output_types(case: LayerCase) -> None:
    """The output has the defined shape, and `dtype` or else the promoted type of its operands."""
    got = traced(case)[1]["output"]
    shaped = expected_of(case, weights_for(case), case.arrays())["output"]
    assert_same({"shape": jax.tree.map(np.shape, got)}, {"shape": jax.tree.map(np.shape, shaped)})
    if dtype := output_dtype_of(case):
        for output in jax.tree.leaves(got):
            assert_same({"dtype": output.dtype.name}, {"dtype": dtype})


@law(each=example_rows(name for name in EXAMPLES if name.endswith("Norm")))
def test_zero_is_normalised_to_zero(case: LayerCase) -> None:
    """Where inputs and parameters are all zero there is nothing to divide by, and no NaN."""
    weights, arrays = jax.tree.map(np.zeros_like, (weights_for(case), case.arrays()))
    output = computed(case, weights, arrays)["output"]
    assert_same(output, np.zeros(output.shape, np.float32))


@law(each=example_rows(EXAMPLES), needs=["config.nnx_graph_mode"])
def test_runs_in_tree_mode(case: LayerCase) -> None:
    """A layer can be built and called in tree mode, with results of the same types."""
    in_graph_mode = traced(case)[1]
    with graph_mode(False):
        assert_same(str(traced(case)[1]), str(in_graph_mode))
