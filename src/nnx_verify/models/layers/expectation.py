"""How far rounding may take each entry of a correct layer's result from its definition."""

from typing import Any

import jax
import numpy as np

from nnx_verify.assertions import Near, NothingToCheck, assert_close, assert_same
from nnx_verify.models.layers.case import LayerCase, specs_in
from nnx_verify.models.layers.oracle import expected_of, output_dtype_of
from nnx_verify.reference.layers.definition import Weights, Wobble
from nnx_verify.reference.layers.table import DEFINITIONS

# The relative error of one step. Accelerators spend a few units of float32 on exp and rsqrt.
ROUNDOFF = {"bfloat16": 2.0**-8, "float16": 2.0**-11, "float32": 2.0**-22, "float64": 2.0**-44}
SMALLEST_FLOAT16 = 2.0**-14  # below it, rounding errors stop shrinking
TRIALS = 8
MARGIN = 6
CAP = 0.5  # of an entry's size: under it, one that is doubled or zeroed shows


class Expectation(dict[str, Any]):
    """The definition's output and state, with an allowance for each entry.

    That is `MARGIN` times the sum of two things: how far the entry moves when every operand is
    disturbed by one rounding, and the rounding of the entry itself. So it follows both the dtypes
    and the conditioning of the case, and no layer has a tolerance of its own.
    """

    def __init__(
        self, case: LayerCase, weights: Weights, arrays: Any, kind: Any = None, dtype: Any = None
    ) -> None:
        """`kind` and `dtype` stand in for the layer's own definition and working dtype."""
        self.case, self.weights, self.arrays, self.kind = case, weights, arrays, kind
        working = ROUNDOFF[dtype] if dtype else working_roundoff(case)
        exact = expected_of(case, weights, arrays, kind=kind)
        # Each trial goes both ways, since a clip at zero would hide one of them.
        trials = [
            expected_of(case, weights, arrays, wobbler(working, sign, seed), kind)
            for seed in range(TRIALS)
            for sign in (1, -1)
        ]
        stored = [ROUNDOFF["float32"] for x in jax.tree.leaves(weights) if x.dtype == "float32"]
        last = {
            "output": max(working, ROUNDOFF.get(output_dtype_of(case), 0)),
            "state": max([working, *stored]),  # running averages are float32 in any layer
        }
        for part, step in last.items():
            moved = [trial[part] for trial in trials]
            self[part] = jax.tree.map(lambda *xs, step=step: near(step, *xs), exact[part], *moved)


def working_roundoff(case: LayerCase) -> float:
    """That of the coarsest dtype in the case, unless the layer takes statistics in float32."""
    dtypes = [spec.dtype for spec in specs_in(case.inputs)]
    dtypes += [value for name, value in case.settings() if name.endswith("dtype")]
    finest = "float64" if "float64" in dtypes else "float32"
    if DEFINITIONS[case.name].computes_in_float32 and not case.get("use_running_average"):
        dtypes = []
    return max(ROUNDOFF.get(dtype, 0) for dtype in [*dtypes, finest])


def wobbler(working: float, sign: int, seed: int) -> Wobble:
    random = np.random.default_rng(seed)

    def wobble(x: Any, dtype: Any = None) -> Any:
        size = sign * max(working, ROUNDOFF.get(dtype, 0))
        return x * (1 + size * random.standard_normal(np.shape(x)))

    return wobble


def near(last_step: float, exact: Any, *disturbed: Any) -> Near:
    exact = np.asarray(exact + 0.0)
    with np.errstate(invalid="ignore"):
        moved = abs(np.subtract(disturbed, exact)).max(0)
    error = moved + last_step * np.maximum(abs(exact), SMALLEST_FLOAT16 * (exact != 0))
    return Near(exact, np.where(np.isfinite(exact), MARGIN * error, 0))


def assert_within(got: dict[str, Any], expected: dict[str, Any]) -> None:
    """Each entry lies within its allowance, but for those that the definition leaves open."""

    def where_defined(array: Any, wanted: Near) -> Any:
        fits = np.shape(array) == wanted.value.shape
        return np.where(np.isnan(wanted.value), wanted.value, np.asarray(array)) if fits else array

    nest = dict(expected)
    assert_same({"structure": jax.tree.structure(got)}, {"structure": jax.tree.structure(nest)})
    assert_close(jax.tree.map(where_defined, got, nest), expected, rtol=0, atol=0)


def require_resolution(expected: dict[str, Any]) -> None:
    """A case counts as held only if some entry is defined, and no allowance is above the cap."""
    arrays = jax.tree.leaves(dict(expected))
    if arrays and all(np.isnan(each.value).all() for each in arrays):
        raise NothingToCheck("the definition leaves every entry open")
    for each in arrays:
        sizes = abs(each.value)
        # An entry that cancels to nearly nothing is judged beside the usual one.
        usual = np.median(sizes[sizes > 0]) if (sizes > 0).any() else 0
        if (each.allowance > CAP * np.maximum(sizes, usual)).any():
            raise NothingToCheck("rounding is too large to tell a wrong value from a right one")
