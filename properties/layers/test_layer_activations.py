"""The activation functions that NNX exports."""

import inspect
from typing import Any

import numpy as np
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_close, assert_same
from nnx_verify.models.arrays import noise
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.layers.activations import FORMULAS
from nnx_verify.strategies.rows import Row
from nnx_verify.strategies.scalars import seeds

UNUSUAL = {
    "alpha": 0.5,
    "negative_slope": 0.25,
    "approximate": False,
    "axis": 0,
    "keepdims": True,
    "epsilon": 0.5,
}


def keywords(name: str) -> st.SearchStrategy[dict[str, Any]]:
    formula = FORMULAS[name]
    taken = inspect.signature(formula).parameters if inspect.isfunction(formula) else ()
    return st.sampled_from([{}, {option: UNUSUAL[option] for option in taken if option in UNUSUAL}])


@law(
    seeds(),
    each={name: Row(st.just(name), keywords(name), needs=[f"nnx.{name}"]) for name in FORMULAS},
    examples=3,
)
def test_equals_formula(name: str, options: dict[str, Any], seed: int) -> None:
    """An activation function equals its formula in float64, on both sides of each of its bends."""
    x = noise((4, 8), seed) / 4 + np.linspace(-8, 8, 32, dtype=np.float32).reshape(8, 4).T
    arguments = (x.argsort(), 8) if name == "one_hot" else (x,)
    got = getattr(nnx, name)(*arguments, **options)
    wanted = FORMULAS[name](*arguments if name == "one_hot" else [x.astype(float)], **options)
    assert_same({"dtype": got.dtype.name}, {"dtype": "float32"})
    # Some hundred roundings of float32 at the size of the inputs.
    assert_close(got, wanted, rtol=1e-5, atol=1e-4)
