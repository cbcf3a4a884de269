"""The law that gradients are those of the call."""

from functools import partial
from typing import Any

import numpy as np
from flax import nnx

from nnx_verify.assertions import reject
from nnx_verify.dataflow import Run, widened
from nnx_verify.flax_api import float64
from nnx_verify.rounding import computable
from nnx_verify.subjects.calls import Arrays
from nnx_verify.subjects.gradients import loss_of, loss_weights, slopes
from nnx_verify.subjects.programs import Program
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.values import uniform

STEPS = (1e-6, 1e-8, 1e-4)  # one may straddle a kink, as of a ReLU, and one drown in rounding


def gradients_are_exact(specimen: Specimen) -> None:
    """In float64, each gradient equals the finite differences of the call."""
    weights = loss_weights(specimen.eager.results[0].outputs)

    def loss(model: nnx.Module, arrays: Arrays) -> dict[str, Any]:
        return {"loss": loss_of(specimen.run(model, arrays), weights)}

    forward = Program(loss, specimen.fresh(), specimen.arrays)
    backward = Program(partial(slopes, specimen, weights), specimen.fresh(), specimen.arrays)
    wide = Run(partial(widened, wide=np.float64))
    inputs = {f"input/{number}": x for number, x in enumerate(specimen.arrays)}

    def loss_at(path: str, change: Any) -> float:
        values = forward.state | inputs
        values[path] = computable(values[path]) + change
        state = {each: values[each] for each in forward.state}
        return float(forward.run(wide, [values[each] for each in inputs], state)["loss"].value)

    def misfit(path: str, gradient: np.ndarray) -> str | None:
        direction = uniform(gradient.shape, path).astype(float) - 0.4
        terms = gradient.real * direction
        for h in STEPS:
            slope = (loss_at(path, h * direction) - loss_at(path, -h * direction)) / (2 * h)
            if abs(slope - terms.sum()) <= 1e-4 * np.abs(terms).sum() + 1e-8:
                return None
        return f"the gradient gives slope {terms.sum():.6g}; finite differences give {slope:.6g}"

    with float64():
        found = backward.run(wide)
        trained = [path for path in found if not specimen.subject.is_untrained(path)]
        reject({path: why for path in trained if (why := misfit(path, found[path].value))})
