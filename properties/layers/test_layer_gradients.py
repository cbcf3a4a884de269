"""Each layer in float64: its values to the last digits, and its gradients."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import strategies as st

from nnx_verify.assertions import NothingToCheck, assert_close
from nnx_verify.flax_api import float64
from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.expectation import Expectation, assert_within, require_resolution
from nnx_verify.models.layers.oracle import weights_for
from nnx_verify.models.layers.running import run
from nnx_verify.models.layers.slopes import Slopes, in_float64
from nnx_verify.plugin.declarations import law
from nnx_verify.properties.layers.rows import rows
from nnx_verify.properties.layers.spoilt_cases import unless_spoilt
from nnx_verify.strategies.layers.table import TABLE

DIFFERENTIABLE = [name for name in TABLE if "mask" not in name and name != "pool"]


@law(each=rows(DIFFERENTIABLE, mixed=st.just(False)), examples=2)
def test_float64_values_and_gradients(case: LayerCase) -> None:
    """In float64 a layer equals its definition, and its gradients equal finite differences."""
    wide = in_float64(case)
    weights, arrays = weights_for(wide), wide.arrays()
    expected, slopes = Expectation(wide, weights, arrays), Slopes(wide, weights, arrays)

    def total(moved: Any) -> Any:
        result = run(wide, *jax.tree.map(jnp.asarray, slopes.arguments(moved)))
        return slopes.total(result["output"]), result

    with unless_spoilt(case), float64():
        gradients, result = jax.jit(jax.grad(total, has_aux=True))(slopes.start)
        assert_within(result, expected)
        if np.isnan(slopes.total(jax.device_get(result["output"]))):
            raise NothingToCheck("an open entry is NaN, and with it each slope")
        assert_close(slopes.along(gradients), slopes.defined(), rtol=0, atol=0)
    require_resolution(expected)
