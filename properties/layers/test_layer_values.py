"""Each layer computes what its documentation defines."""

import jax
import numpy as np
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same
from nnx_verify.engine.law import Row, law
from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.oracle import Expectation, expected_of, output_dtype_of, weights_for
from nnx_verify.models.layers.running import run, traced
from nnx_verify.models.layers.twins import twin_output
from nnx_verify.properties.layers.rows import rows
from nnx_verify.strategies.layers.cases import cases_from
from nnx_verify.strategies.layers.table import TABLE
from nnx_verify.strategies.layers.windows import circular_conv_transpose

CIRCULAR = {"ConvTranspose-circular": Row(cases_from(circular_conv_transpose), examples=6)}


@law(each=rows(TABLE, times=1) | CIRCULAR)
def test_equals_definition(case: LayerCase) -> None:
    """The output and the new state equal a float64 NumPy definition, as does the Linen twin."""
    weights, arrays = weights_for(case), case.arrays()
    both = jax.jit(lambda *given: (run(case, *given), twin_output(case, *given)))
    result, twin = both(weights, arrays)
    expectation = Expectation(case, weights, arrays)
    expectation.check(result["output"], "output")
    expectation.check(result["state"], "state")
    if twin is not None:
        expectation.check(twin, "output", "output of the Linen twin")


@law(each=rows(TABLE, mixed=st.just(True)), examples=6)
def test_output_types(case: LayerCase) -> None:
    """The output has the defined shape, and `dtype` or else the promoted type of its operands."""
    got = traced(case)[1]["output"]
    shaped = expected_of(case, weights_for(case), case.arrays())["output"]
    assert_same({"shape": jax.tree.map(np.shape, got)}, {"shape": jax.tree.map(np.shape, shaped)})
    if dtype := output_dtype_of(case):
        for output in jax.tree.leaves(got):
            assert_same({"dtype": output.dtype.name}, {"dtype": dtype})
