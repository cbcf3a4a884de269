"""Each entry has an allowance of its own, and one that is too wide is no pass."""

from dataclasses import replace

import numpy as np
import pytest

from nnx_verify.assertions import Mismatch, NothingToCheck
from nnx_verify.models.layers.data import NoiseArray
from nnx_verify.models.layers.examples import EXAMPLES
from nnx_verify.models.layers.expectation import Expectation, assert_within, require_resolution
from nnx_verify.models.layers.oracle import weights_for


def expectation(case, arrays=None):
    return Expectation(case, weights_for(case), arrays or case.arrays())


def test_a_large_entry_hides_no_error_in_a_small_one():
    x = np.float32([[1e6] * 4, [1, 2, 3, 4]])
    expected = expectation(EXAMPLES["Linear"], ((x,), {}))
    y = expected["output"].value.astype(np.float32)
    assert_within({"output": y, "state": {}}, expected)
    require_resolution(expected)
    y[1, 2] *= 1.001
    with pytest.raises(Mismatch, match=r"index \(1, 2\)"):
        assert_within({"output": y, "state": {}}, expected)


def test_nan_is_within_no_allowance():
    with pytest.raises(Mismatch, match="differs at output"):
        got = {"output": np.full((2, 4), np.nan), "state": {}}
        assert_within(got, expectation(EXAMPLES["Linear"]))


def test_rounding_as_large_as_the_values_is_no_pass():
    cancelling = replace(EXAMPLES["LayerNorm"], inputs=(NoiseArray((2, 4), mean=1e3),))
    require_resolution(expectation(cancelling.but(use_fast_variance=False)))
    with pytest.raises(NothingToCheck, match="rounding is too large"):
        require_resolution(expectation(cancelling))


def test_a_result_that_the_definition_leaves_open_is_no_pass():
    with pytest.raises(NothingToCheck, match="every entry open"):
        require_resolution(expectation(EXAMPLES["Dropout"]))
