"""What a case should give, by its definition in NumPy."""

from dataclasses import fields
from typing import Any
from zlib import crc32

import jax
import jax.numpy as jnp
import numpy as np

from nnx_verify.flax_api import has
from nnx_verify.models.arrays import noise
from nnx_verify.models.layers.case import LayerCase, specs_in
from nnx_verify.reference.layers.definition import Weights, Wobble, flat, unmoved
from nnx_verify.reference.layers.table import DEFINITIONS


def definition_of(case: LayerCase, wobble: Wobble = unmoved, kind: Any = None) -> Any:
    definition = kind or DEFINITIONS[case.name]
    options = {name: defined(case, name, value, wobble) for name, value in case.options.items()}
    if case.name == "SimpleCell" and not has("SimpleCell infers its dtype"):
        options.setdefault("dtype", "float32")
    own = {field.name: options[field.name] for field in fields(definition) if field.name in options}
    return definition(**own, given=options, wobble=wobble)


def defined(case: LayerCase, name: str, value: Any, wobble: Wobble) -> Any:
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
    case: LayerCase, weights: Weights, arrays: Any, wobble: Wobble = unmoved, kind: Any = None
) -> dict[str, Any]:
    """The output, and the state other than parameters after the call."""

    def widen(x: np.ndarray) -> Any:
        if x.dtype.kind in "biu":
            return x
        return wobble(x.astype(complex if x.dtype.kind == "c" else float))

    definition = definition_of(case, wobble, kind)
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
