"""Laws about what a factory makes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.assertions import (
    CannotTell,
    NothingToCheck,
    differences,
    reject,
)
from nnx_verify.flax_api import is_variable, read_raw
from nnx_verify.subjects.calls import Result
from nnx_verify.subjects.contents import (
    Contents,
    anywhere,
    as_contents,
    contents,
    hidden_parts,
    reachable,
    signature,
    values_of,
)
from nnx_verify.subjects.places import Fault, Line, line_of
from nnx_verify.subjects.programs import submodule_of
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.values import is_continuous


def builds(specimen: Specimen) -> None:
    """The factory makes a module that `nnx.split` accepts."""
    nnx.split(specimen.builds.first)


def call_gives_no_nan(specimen: Specimen) -> None:
    """The model can be called again and again, and puts no NaN in its outputs or its state."""
    first, before = specimen.eager.results[0], contents(specimen.fresh())
    if not first.outputs and not differences(first.state, before):
        raise AssertionError("the call returns no array and changes no state: nothing to compare")
    if any(anywhere(is_unusable if is_continuous(x) else np.isnan, x) for x in specimen.arrays):
        raise NothingToCheck("the inputs are not finite.")
    blank = {
        path
        for path, x in contents(specimen.fresh(), without=nnx.Param).items()
        if anywhere(np.isnan, x.value)
    }
    for when, result in results_of_calls(specimen):
        held = {
            p: x
            for p, x in values_of(result.everything).items()
            if x is not getattr(before.get(p), "value", None)
        }
        if broken := [
            path for path, x in held.items() if path not in blank and anywhere(np.isnan, x)
        ]:
            raise Fault(dict.fromkeys(broken, "NaN"), *origin_of_nan(specimen, when))


def is_unusable(x: np.ndarray) -> np.ndarray:
    return ~np.isfinite(x)


def results_of_calls(specimen: Specimen) -> Iterator[tuple[str, Result]]:
    yield from zip(["in the first call", "in the second call"], specimen.eager.results, strict=True)
    with suppress(Exception):  # a cache may be full by now, and eval mode has laws of its own
        model = specimen.used()
        for number in range(2, 6):
            yield f"in call {number}", Result(specimen.run(model, specimen.arrays), contents(model))
        model = specimen.in_eval(model)
        yield "in eval mode", Result(specimen.run_in_eval(model, specimen.arrays), contents(model))


def origin_of_nan(specimen: Specimen, when: str) -> tuple[str, Line | None]:
    with suppress(CannotTell, StopIteration):
        node = next(x for x in specimen.flow.results.values() if anywhere(np.isnan, x.value))
        while earlier := [x for x in node.operands if anywhere(np.isnan, x.value)]:
            node = earlier[0]
        return f"{when}, from {node.name} in {submodule_of(node) or 'the model'}", line_of(node)
    return when, None


def same_seed_same_state(specimen: Specimen) -> None:
    """Two builds from one seed hold the same state, bit for bit, and compute the same."""
    reject(specimen.builds.second.state, "in a second build")
    specimen.eager.assert_repeated_by(specimen.run, specimen.fresh(), 0, "in a second build")


def builds_share_no_variable(specimen: Specimen) -> None:
    """Each build has Variables of its own."""
    reject(dict.fromkeys(specimen.builds.second.shared, "two builds hold the same Variable"))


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
    return nnx.eval_shape(specimen.builds.maker())


def layout(state: Any) -> Contents:
    """A State without its values."""
    scalars = {path: x for path, x in reachable(state) if isinstance(x, int | float | complex)}
    held = contents(state) | as_contents(scalars)
    return {path: replace(leaf, value=signature(leaf.value)) for path, leaf in held.items()}


def eval_shape_equals_build(specimen: Specimen) -> None:
    """`nnx.eval_shape` gives the paths, types, shapes, dtypes and metadata of a real build."""
    assert_same_layout(abstract_model(specimen), specimen.builds.initial())


def assert_same_layout(abstract: Any, real: Any) -> None:
    got, expected = layout(nnx.state(abstract)), layout(nnx.state(real))
    reject(differences(got, expected), "in the abstract model")
