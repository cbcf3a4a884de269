"""Laws that hold only for some models, so a subject has to ask for them."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.flax_api import read_raw, write_raw
from nnx_verify.subjects.agreement import differences, on_host, reject
from nnx_verify.subjects.contents import (
    Contents,
    as_contents,
    contents,
    is_inexact,
    is_key,
    is_under,
    variables,
)
from nnx_verify.subjects.laws.building import layout
from nnx_verify.subjects.laws.copies import split_merge_round_trip
from nnx_verify.subjects.laws.transforms import jit_equals_eager
from nnx_verify.subjects.specimen import Reference, Specimen
from nnx_verify.subjects.values import overwrite, placed_like, varied


def zero_input_gives_zero(specimen: Specimen) -> None:
    """As built, the model maps zero float inputs to exactly zero."""
    zeros = [
        placed_like(x, np.zeros(x.shape, x.dtype)) if is_inexact(x) else x for x in specimen.arrays
    ]
    outputs = specimen.run(specimen.build(), zeros)
    got = {path: x for path, x in outputs.items() if is_inexact(x)}
    assert got, "the call returns no float array"
    expected = {path: np.zeros(x.shape, x.dtype) for path, x in got.items()}
    reject(differences(as_contents(got), as_contents(expected)), "on zero input")


def rows_are_independent(specimen: Specimen) -> None:
    """In eval mode, one more row in the batch changes no other row's output."""
    batched = [x for x in specimen.arrays if x.ndim and not is_key(x)]
    assert batched, "no input has a batch axis"
    rows = len(batched[0])
    longer = [
        jax.device_put(np.concatenate([on_host(varied(x))[-1:], on_host(x)]))
        if x.shape[:1] == (rows,) and not is_key(x)
        else x
        for x in specimen.arrays
    ]
    alone = Reference(specimen, [specimen.arrays], in_eval=True)
    outputs = specimen.run_in_eval(specimen.in_eval(specimen.fresh()), longer)
    got = {p: on_host(x)[1:] for p, x in outputs.items() if np.shape(x)[:1] == (rows + 1,)}
    expected = {p: x for p, x in alone.results[0].outputs.items() if np.shape(x)[:1] == (rows,)}
    shared = sorted(got.keys() & expected.keys())
    assert shared, "no output has a row for each row of the first input"
    got, expected = ({path: side[path] for path in shared} for side in (got, expected))
    alone.assert_matches(
        0, as_contents(got), as_contents(expected), "behind one more row", reordered=True
    )


def within(held: Contents, prefixes: Any) -> Contents:
    return {p: leaf for p, leaf in held.items() if any(is_under(p, one) for one in prefixes)}


def flag_adds_only_its_part(specimen: Specimen) -> None:
    """The flag adds the stated paths to the state, and changes no other path or shape."""
    subject = specimen.subject
    off, on = (layout(nnx.state(specimen.build(factory=f))) for f in (None, subject.flag_on))
    reject(dict.fromkeys(within(off, subject.flag_adds), "present"), "with the flag off")
    reject({p: "missing" for p in subject.flag_adds if not within(on, [p])}, "with the flag on")
    added = within(on, subject.flag_adds)
    reject(differences({p: x for p, x in on.items() if p not in added}, off), "with the flag on")


def flag_keeps_earlier_weights(specimen: Specimen) -> None:
    """What is built before the optional part gets the same values with the flag on and off."""
    subject = specimen.subject
    off, on = contents(specimen.build()), contents(specimen.build(factory=subject.flag_on))
    reject({p: "missing" for p in subject.flag_keeps if not within(off, [p])}, "with the flag off")
    kept = [within(side, subject.flag_keeps) for side in (on, off)]
    reject(differences(kept[0], kept[1]), "with the flag on")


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
    source, target = specimen.fresh(), specimen.build(1000, specimen.subject.grown)
    whole, old, initial = contents(source), contents(source, nnx.Param), contents(target, nnx.Param)
    small, large = (layout(nnx.state(model, nnx.Param)) for model in (source, target))
    reject(differences(within(large, small), small), "once grown")
    (specimen.subject.warm_start or copy_params)(source, target)
    reject(differences(contents(source), whole), "in the source, after the warm start")
    reject(differences(contents(target, nnx.Param), initial | old), "after the warm start")
    overwrite(target)
    reject(differences(contents(source), whole), "in the source, after the grown model changed")
