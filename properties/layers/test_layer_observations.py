"""What each layer holds and computes, so that a diff shows when a release moves it."""

from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.flax_api import has, read
from nnx_verify.models.arrays import noise
from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.examples import EXAMPLES, VARIANTS
from nnx_verify.models.layers.oracle import weights_for
from nnx_verify.models.layers.running import run
from nnx_verify.plugin.declarations import observation
from nnx_verify.reference.layers.definition import flat
from nnx_verify.snapshots import snapshot, to_numpy, values

TYPICAL = [case for case in EXAMPLES.values() if has(f"nnx.{case.name}")]
ALL = TYPICAL + [case for case in VARIANTS if has(f"nnx.{case.name}")]
Facts = dict[Any, Any]


@observation(TYPICAL)
def test_initial_values(case: LayerCase) -> Facts:
    """The parameters and statistics that a seed gives a new layer."""
    layer = case.build(blank=False)
    held = values(layer, nnx.Param) | values(layer, nnx.BatchStat)
    return {path: value for path, value in held.items() if value is not None}


@observation([EXAMPLES["Dropout"]])
def test_dropout_masks(case: LayerCase) -> Facts:
    """The elements that a seed drops in the first two calls."""
    layer = case.build()
    return {f"call {number}": np.asarray(case.call(layer)) == 0 for number in (1, 2)}


@observation(ALL)
def test_keys_drawn_by_constructor(case: LayerCase) -> Facts:
    """How many keys building a layer takes, and so whether later layers get other weights."""
    rngs = nnx.Rngs(0)
    case.build(rngs)
    drawn = int(read(rngs.default.count))
    same = np.array_equal(to_numpy(rngs.params()), to_numpy(nnx.Rngs(0).params()))
    return {"keys drawn": drawn, "shifts the weights of a later layer": not same}


@observation(ALL)
def test_streams_used_by_constructor(case: LayerCase) -> Facts:
    """Which named streams supply a layer's parameters."""
    rngs = nnx.Rngs(0, params=1, dropout=2, carry=3)
    case.build(rngs)
    return {name: bool(read(rngs[name].count)) for name in ("default", "params")}


@observation(ALL, impact="loud")
def test_state_layout(case: LayerCase) -> Facts:
    """The path, Variable type, dtype and shape of each entry in a layer's state."""
    return {
        path: f"{leaf.kind} {getattr(leaf.value, 'dtype', leaf.value)} {np.shape(leaf.value)}"
        for path, leaf in snapshot(nnx.state(case.build())).items()
    }


@observation(TYPICAL, impact="minor")
def test_parameter_metadata(case: LayerCase) -> Facts:
    """The metadata that a layer puts on its parameters unasked."""
    held = snapshot(case.build(), nnx.Param)
    return {"names": sorted({name for leaf in held.values() for name in leaf.metadata})}


@observation([case for case in TYPICAL if case.name != "Dropout"])
def test_outputs_and_gradients(case: LayerCase) -> Facts:
    """A layer's output, new statistics and gradients, on weights that no seed decides."""
    arrays = case.arrays()

    def loss(weights: Any, inputs: Any) -> Any:
        result = run(case, weights, (inputs, arrays[1]))
        outputs = jax.tree.leaves(result["output"])
        return sum((y * noise(y.shape)).sum() for y in outputs), result

    gradient = jax.grad(loss, (0, 1), has_aux=True, allow_int=True)
    (of_weights, of_inputs), result = jax.jit(gradient)(weights_for(case), arrays[0])
    of_inputs = [x for x in jax.tree.leaves(of_inputs) if x.dtype != jax.dtypes.float0]
    # Whole lists, so that a gradient that is zero up to rounding is judged beside its neighbours.
    parts = {
        "output": result["output"],
        "statistics": result["state"],
        "gradient of the weights": list(flat(of_weights).values()),
        "gradient of the inputs": of_inputs,
    }
    return {
        name: np.concatenate([np.asarray(x).ravel() for x in found])
        for name, part in parts.items()
        if (found := jax.tree.leaves(part))
    }
