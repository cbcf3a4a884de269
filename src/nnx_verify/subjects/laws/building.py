"""Laws about what a factory makes."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.flax_api import is_object, is_variable, read_raw
from nnx_verify.subjects.agreement import anywhere, differences, reject, signature
from nnx_verify.subjects.contents import Contents, as_contents, contents, hidden_parts, reachable
from nnx_verify.subjects.specimen import Specimen


def builds(specimen: Specimen) -> None:
    """The factory makes a module that `nnx.split` accepts."""
    model = specimen.subject.build(specimen.subject.rngs(specimen.seed))
    if not is_object(model):
        raise TypeError(f"the factory must return an NNX module, not {type(model).__name__}")
    nnx.split(model)


def call_gives_no_nan(specimen: Specimen) -> None:
    """The model can be called twice, and finite inputs give no NaN."""
    first = specimen.eager.results[0]
    outputs = first.outputs
    if not outputs and not differences(first.state, contents(specimen.fresh())):
        raise AssertionError("the call returns no array and changes no state: nothing to compare")
    if not any(anywhere(lambda block: ~np.isfinite(block), x) for x in specimen.arrays):
        reject({path: "NaN" for path, x in outputs.items() if anywhere(np.isnan, x)})


def same_seed_same_state(specimen: Specimen) -> None:
    """Two builds from one seed hold the same state, bit for bit, and compute the same."""
    reject(differences(contents(specimen.build()), contents(specimen.build())), "in a second build")
    specimen.eager.assert_repeated_by(specimen.run, specimen.fresh(), 0, "in a second build")


def builds_share_no_variable(specimen: Specimen) -> None:
    """Each build has Variables of its own."""
    reject(
        dict.fromkeys(specimen.origin.shared_between_builds, "two builds hold the same Variable")
    )


def state_holds_every_variable(specimen: Specimen) -> None:
    """`nnx.state` lists every Variable that the model holds."""
    model = specimen.fresh()
    listed = {id(x) for x in jax.tree.leaves(nnx.state(model))}
    reject(
        {
            path: f"this {type(x).__name__} is missing from the state"
            for path, x in reachable(model, hidden_parts)
            if is_variable(x) and not isinstance(x, nnx.RngState)
            if not listed >= {id(value) for value in jax.tree.leaves(read_raw(x))}
        }
    )


def abstract_model(specimen: Specimen) -> Any:
    return nnx.eval_shape(lambda: specimen.build())


def layout(state: Any) -> Contents:
    """A State without its values."""
    scalars = {path: x for path, x in reachable(state) if isinstance(x, int | float | complex)}
    held = contents(state) | as_contents(scalars)
    return {path: replace(leaf, value=signature(leaf.value)) for path, leaf in held.items()}


def eval_shape_equals_build(specimen: Specimen) -> None:
    """`nnx.eval_shape` gives the paths, types, shapes, dtypes and metadata of a real build."""
    assert_same_layout(abstract_model(specimen), specimen.build())


def assert_same_layout(abstract: Any, real: Any) -> None:
    got, expected = layout(nnx.state(abstract)), layout(nnx.state(real))
    reject(differences(got, expected), "in the abstract model")
