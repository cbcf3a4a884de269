"""Laws that compare a model with a variant that its subject declares."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from flax import nnx

from nnx_verify.assertions import Mismatch, assert_same, reject
from nnx_verify.flax_api import read_raw, write_raw
from nnx_verify.snapshots import is_inexact, on_host
from nnx_verify.subjects.calls import EagerCalls
from nnx_verify.subjects.contents import (
    Contents,
    contents,
    is_under,
    numbers_in,
    variables,
)
from nnx_verify.subjects.laws.building import layout
from nnx_verify.subjects.laws.copies import split_merge_round_trip
from nnx_verify.subjects.laws.transforms import jit_equals_eager
from nnx_verify.subjects.places import Fault, line_that_defines
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.values import overwrite, placed_like


def zero_input_gives_zero(specimen: Specimen) -> None:
    """As built, the model maps zero float inputs to exactly zero."""
    zeros = [
        placed_like(x, np.zeros(x.shape, x.dtype)) if is_inexact(x) else x for x in specimen.arrays
    ]
    outputs = specimen.run(specimen.builds.initial(), zeros)
    got = {path: x for path, x in outputs.items() if is_inexact(x)}
    assert got, "the call returns no float array"
    expected = {path: np.zeros(x.shape, x.dtype) for path, x in got.items()}
    assert_same(got, expected, "on zero input")


def same_as(specimen: Specimen, name: str) -> None:
    """In eval mode, another way to compute the call returns what the call does."""
    way = specimen.subject.same_as[name]
    got = numbers_in(way(specimen.in_eval(), *specimen.arguments(specimen.arrays)))

    def assert_equals(calls: EagerCalls) -> None:
        expected = calls.results[0].outputs
        # A twin in another precision returns another dtype.
        floats = [p for p, x in got.items() if is_inexact(x) and is_inexact(expected.get(p))]
        cast = got | {path: on_host(got[path]).astype(expected[path].dtype) for path in floats}
        calls.assert_outputs(0, cast, f"computed as {name!r}", reordered=True)

    if specimen.subject.eval_call:  # the other way may mirror either call
        with suppress(Mismatch):
            return assert_equals(
                EagerCalls(specimen.subject, specimen.in_eval, specimen.run, [specimen.arrays])
            )
    try:
        assert_equals(specimen.evaluated)
    except Mismatch as mismatch:
        raise Fault(mismatch.problems, mismatch.when, line_that_defines(way)) from None


def within(held: Contents, prefixes: Any) -> Contents:
    return {p: leaf for p, leaf in held.items() if any(is_under(p, one) for one in prefixes)}


def flag_adds_only_its_part(specimen: Specimen) -> None:
    """The flag adds the stated paths to the state, and changes no other path or shape."""
    subject = specimen.subject
    off, on = (layout(nnx.state(specimen.builds.new(factory=f))) for f in (None, subject.flag_on))
    reject(dict.fromkeys(within(off, subject.flag_adds), "present"), "with the flag off")
    reject({p: "missing" for p in subject.flag_adds if not within(on, [p])}, "with the flag on")
    added = within(on, subject.flag_adds)
    assert_same({p: x for p, x in on.items() if p not in added}, off, "with the flag on")


def flag_keeps_earlier_weights(specimen: Specimen) -> None:
    """What is built before the optional part gets the same values with the flag on and off."""
    subject = specimen.subject
    off, on = (
        contents(specimen.builds.initial()),
        contents(specimen.builds.new(factory=subject.flag_on)),
    )
    reject({p: "missing" for p in subject.flag_keeps if not within(off, [p])}, "with the flag off")
    kept = [within(side, subject.flag_keeps) for side in (on, off)]
    assert_same(kept[0], kept[1], "with the flag on")


def flag_survives_split_and_jit(specimen: Specimen) -> None:
    """With the flag on, the model still equals itself after split and merge, and under jit."""
    assert specimen.subject.flag_on is not None
    subject = replace(specimen.subject, build=specimen.subject.flag_on)
    flagged = Specimen(subject, specimen.inputs, specimen.seed)
    split_merge_round_trip(flagged)
    jit_equals_eager(flagged)


def copy_params(source: Any, target: Any) -> None:
    own = variables(target, nnx.Param)
    for path, param in variables(source, nnx.Param).items():
        if path in own:
            write_raw(own[path], read_raw(param))


def warm_start_copies_by_value(specimen: Specimen) -> None:
    """A warm start gives the grown model every old Param by value, and touches nothing else."""
    source, target = specimen.fresh(), specimen.builds.new(1000, specimen.subject.grown)
    whole, old, initial = contents(source), contents(source, nnx.Param), contents(target, nnx.Param)
    small, large = (layout(nnx.state(model, nnx.Param)) for model in (source, target))
    assert_same(within(large, small), small, "once grown")
    (specimen.subject.warm_start or copy_params)(source, target)
    assert_same(contents(source), whole, "in the source, after the warm start")
    assert_same(contents(target, nnx.Param), initial | old, "after the warm start")
    overwrite(target)
    assert_same(contents(source), whole, "in the source, after the grown model changed")
