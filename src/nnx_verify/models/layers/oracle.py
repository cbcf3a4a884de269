"""What a case should give, and how far rounding may take a correct layer from it."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any
from zlib import crc32

import jax
import jax.numpy as jnp
import numpy as np

from nnx_verify.assertions import Near, assert_close, assert_same
from nnx_verify.models.arrays import noise
from nnx_verify.models.layers.case import LayerCase, specs_in
from nnx_verify.reference.layers.definition import Weights, flat
from nnx_verify.reference.layers.table import DEFINITIONS

# The relative error of one step. Accelerators spend a few units of float32 on exp and rsqrt.
ROUNDOFF = {"bfloat16": 2.0**-8, "float16": 2.0**-11, "float32": 2.0**-22}
TRIALS = 4
MARGIN = 8


def definition_of(case: LayerCase, wobble: Callable[[Any], Any] = np.asarray) -> Any:
    definition = DEFINITIONS[case.name]
    options = {name: defined(case, name, value, wobble) for name, value in case.options.items()}
    own = {field.name: options[field.name] for field in fields(definition) if field.name in options}
    return definition(**own, given=options, wobble=wobble)


def defined(case: LayerCase, name: str, value: Any, wobble: Callable[[Any], Any]) -> Any:
    return definition_of(value, wobble) if isinstance(value, LayerCase) else case.made(name, value)


def weights_for(case: LayerCase) -> Weights:
    """Noise for each Variable of the layer, since fresh zeros and ones would hide a fault."""

    def fill(nest: Weights, at: str) -> Weights:
        weights: Weights = {}
        for key, slot in nest.items():
            if isinstance(slot, dict):
                weights[key] = fill(slot, f"{at}/{key}")
            else:
                seed = case.seed + crc32(f"{at}/{key}".encode())
                values = noise(slot.shape, seed) / 2
                # Away from zero, where a square would underflow in float16.
                values = abs(values) + 0.25 if key == "var" else values + np.sign(values) / 16
                weights[key] = np.asarray(values, jnp.dtype(slot.dtype))
        return weights

    return fill(definition_of(case).slots(), "")


def expected_of(
    case: LayerCase, weights: Weights, arrays: Any, wobble: Callable[[Any], Any] = np.asarray
) -> dict[str, Any]:
    """The output, and the state other than parameters after the call."""

    def widen(x: np.ndarray) -> Any:
        if x.dtype.kind in "biu":
            return x
        return wobble(x.astype(complex if x.dtype.kind == "c" else float))

    definition = definition_of(case, wobble)
    weights, (inputs, keywords) = jax.tree.map(widen, (weights, arrays))
    for name in case.keywords.keys() - keywords.keys():
        keywords[name] = defined(case, name, case.keywords[name], wobble)
    with np.errstate(all="ignore"):
        output = getattr(definition, case.method)(weights, *inputs, **keywords)
    params = [at for at, slot in flat(definition.slots()).items() if slot.kind != "BatchStat"]
    return {
        "output": output,
        "state": {at: x for at, x in flat(weights).items() if at not in params},
    }


def output_dtype_of(case: LayerCase) -> Any:
    inputs = [spec.dtype for spec in specs_in(case.inputs)]
    return definition_of(case).output_dtype(*inputs, **case.keywords)


def working_roundoff(case: LayerCase) -> float:
    """That of the coarsest dtype in the case, unless the layer promises float32 inside."""
    dtypes = [spec.dtype for spec in specs_in(case.inputs)]
    dtypes += [value for name, value in case.settings() if name.endswith("dtype")]
    if DEFINITIONS[case.name].computes_in_float32:
        dtypes = []
    return max(ROUNDOFF.get(dtype, 0) for dtype in [*dtypes, "float32"])


def wobbler(size: float, seed: int) -> Callable[[Any], Any]:
    random = np.random.default_rng(seed)
    return lambda x: x * (1 + size * random.standard_normal(np.shape(x)))


class Expectation:
    """The definition's result, with a bound on the error of each of its arrays.

    The bound is `MARGIN` times the sum of two things: how far the result moves when every operand
    is disturbed by one rounding, and the rounding of the result itself. So it follows both the
    dtypes and the conditioning of the case, and no layer has a tolerance of its own.
    """

    def __init__(self, case: LayerCase, weights: Weights, arrays: Any) -> None:
        self.roundoff = working_roundoff(case)
        self.exact = expected_of(case, weights, arrays)
        # Each trial goes both ways, since a clip at zero would hide one of them.
        self.disturbed = [
            expected_of(case, weights, arrays, wobbler(sign * self.roundoff, trial))
            for trial in range(TRIALS)
            for sign in (1, -1)
        ]

    def check(self, got: Any, part: str, label: str | None = None) -> None:
        exact, structure = jax.tree_util.tree_flatten_with_path(self.exact[part])
        label = label or part
        assert_same(
            {(label, "structure"): jax.tree.structure(got)}, {(label, "structure"): structure}
        )
        trials = [jax.tree.leaves(trial[part]) for trial in self.disturbed]
        for (path, wanted), array, *others in zip(
            exact, jax.tree.leaves(got), *trials, strict=True
        ):
            at = (f"{label}{jax.tree_util.keystr(path)}",)
            assert_same({(*at, "shape"): array.shape}, {(*at, "shape"): wanted.shape})
            wanted = wanted + 0.0
            last_step = max(ROUNDOFF.get(jnp.dtype(array.dtype).name, 0), self.roundoff)
            error = largest(np.subtract(others, wanted)) + last_step * largest(wanted)
            array = np.where(np.isnan(wanted), np.nan, np.asarray(array).astype(wanted.dtype))
            assert_close(
                {at: array}, {at: Near(np.asarray(wanted), MARGIN * error)}, rtol=0, atol=0
            )


def largest(x: Any) -> float:
    return float(np.abs(x).max(initial=0, where=np.isfinite(x)))
