"""Facts about a user's model that a Flax release may change. Each has one cause."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.engine.check import statement_of
from nnx_verify.engine.observation import observe
from nnx_verify.flax_api import read_raw, write_raw
from nnx_verify.options import Options
from nnx_verify.report.finding import Finding, Impact
from nnx_verify.subjects.agreement import BLOCK, blocks, on_host, signature
from nnx_verify.subjects.contents import contents, is_inexact, is_numeric, ties, variables
from nnx_verify.subjects.examination import Examination, specimens_of
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.specimens import conditions
from nnx_verify.subjects.values import placed_like, uniform

SAMPLES = 4
Facts = Mapping[str, Any]


def digest(x: Any) -> list[Any]:
    """A few entries, and a weighted sum that moves if any other entry does."""
    array = on_host(x)
    flat = array.view(array.real.dtype) if array.dtype.kind == "c" and array.ndim else array.real
    flat = flat.reshape(-1)
    number = float if is_inexact(flat) else int
    if flat.size <= SAMPLES + 1:
        return [number(value) for value in flat]
    weights = uniform((min(flat.size, BLOCK),), "digest").astype(float) - 0.5
    total = sum(
        np.nan_to_num(block, posinf=0, neginf=0) @ weights[: block.size] for block in blocks(flat)
    )
    samples = flat[np.linspace(0, flat.size - 1, SAMPLES).astype(int)]
    summary = total / math.sqrt(flat.size) if number is float else round(total * 2**16)
    return [*map(number, samples), number(summary)]


def digests(arrays: Facts) -> Facts:
    return {path: digest(x) for path, x in arrays.items() if is_numeric(x)}


def state_paths(specimen: Specimen) -> Facts:
    """The paths in the model's state, each with its Variable type, dtype and shape."""
    model = specimen.build()
    held = contents(nnx.state(model))
    paths = {path: f"{leaf.kind} {signature(leaf.value)}" for path, leaf in held.items()}
    return paths | {f"tied to {first}": ", ".join(others) for first, *others in ties(model)}


def metadata(specimen: Specimen) -> Facts:
    """The metadata of the model's Variables."""
    held = contents(nnx.state(specimen.build()))
    return {f"{path}: {k}": v for path, leaf in held.items() for k, v in leaf.metadata.items()}


def seeded_weights(specimen: Specimen) -> Facts:
    """The weights that the model gets from one seed."""
    held = contents(specimen.build(), without=nnx.RngState)
    return digests({path: leaf.value for path, leaf in held.items()})


def seeded_outputs(specimen: Specimen) -> Facts:
    """What the model returns as built from one seed, random draws included."""
    return digests(specimen.run(specimen.build(), specimen.arrays))


def outputs(specimen: Specimen) -> Facts:
    """What the model returns in eval mode, on weights that are the same in every release."""
    model = specimen.build()
    for path, param in sorted(variables(model, nnx.Param).items()):
        write_raw(param, jax.tree.map(partial(fixed_weights, label=path), read_raw(param)))
    inputs = {f"input/{number}": x for number, x in enumerate(specimen.arrays)}
    returned = specimen.run_in_eval(specimen.in_eval(model), specimen.arrays)
    forms = {f"{path}: dtype and shape": signature(x) for path, x in returned.items()}
    return {**digests(inputs | returned), **forms}


def fixed_weights(x: Any, label: str) -> Any:
    """Kernels that keep the scale of their input. Vectors stay positive, as scales must."""
    if not is_inexact(x):
        return x
    values = uniform(x.shape, label)
    if x.ndim > 1:
        values -= 0.5
        values *= math.sqrt(12 / max(1, math.prod(x.shape[:-1])))
    return placed_like(x, np.asarray(values if x.ndim > 1 else 0.25 + values / 2, x.dtype))


@dataclass(frozen=True)
class SubjectObservation:
    examination: Examination
    body: Callable[[Specimen], Facts]
    impact: Impact
    inputs: str  # "none" or "example"

    @property
    def id(self) -> str:
        return self.examination.id_of(self.body.__name__)

    @property
    def label(self) -> str:
        return f"{self.examination.subject.name}-{self.body.__name__}"

    @property
    def statement(self) -> str:
        return statement_of(self.body)

    def run(self, options: Options) -> Finding:
        if obstacle := self.examination.obstacle(self.body.__name__, self.inputs, options):
            detail = f"Not observed, because {obstacle.id} fails."
            return Finding(self.id, "skipped", detail, self.statement, impact=self.impact)
        observed = {"": observe(self.facts, {"options": options})}
        finding = Finding(
            self.id, "passed", self.statement, self.statement, impact=self.impact, observed=observed
        )
        if self.inputs == "none":
            return finding
        specimens = specimens_of(self.examination, options)
        with conditions(specimens.subject):
            return replace(finding, noise=specimens.example.rounding[1])

    def facts(self, options: Options) -> Facts:
        specimens = specimens_of(self.examination, options)
        with conditions(specimens.subject):
            inputs = specimens.example.inputs if self.inputs == "example" else ()
            # Seed 0 whatever the run's seed, so that any two reports compare.
            return self.body(Specimen(specimens.subject, inputs))


def observations_of(examination: Examination) -> list[SubjectObservation]:
    return [
        SubjectObservation(examination, state_paths, "loud", "none"),
        SubjectObservation(examination, metadata, "silent", "none"),
        SubjectObservation(examination, seeded_weights, "silent", "none"),
        SubjectObservation(examination, seeded_outputs, "silent", "example"),
        SubjectObservation(examination, outputs, "silent", "example"),
    ]
