"""Facts about a user's model that a Flax release may change. Each has one cause."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.assertions import Near
from nnx_verify.engine.check import statement_of
from nnx_verify.engine.observation import observe
from nnx_verify.flax_api import read_raw, write_raw
from nnx_verify.options import Options
from nnx_verify.report.finding import Finding, Impact
from nnx_verify.snapshots import is_inexact, on_host
from nnx_verify.subjects.calls import EagerCalls
from nnx_verify.subjects.checkpoints import revived
from nnx_verify.subjects.checks import SubjectChecks, specimens_of
from nnx_verify.subjects.contents import contents, signature, ties, values_of, variables
from nnx_verify.subjects.digests import Facts, digests, measured, rounded
from nnx_verify.subjects.gradients import loss_weights, slopes
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.specimens import conditions
from nnx_verify.subjects.values import placed_like, uniform

# An array with more entries is recorded as this many sums, each over a run of them.
MOST_OF_OUTPUT, MOST_OF_STATE = 2**15, 2**7


def state_paths(specimen: Specimen) -> Facts:
    """The paths in the model's state, each with its Variable type, dtype and shape."""
    model = specimen.builds.initial()
    held = contents(nnx.state(model))
    paths = {path: f"{leaf.kind} {signature(leaf.value)}" for path, leaf in held.items()}
    return paths | {f"tied to {first}": ", ".join(others) for first, *others in ties(model)}


def metadata(specimen: Specimen) -> Facts:
    """The metadata of the model's Variables."""
    held = contents(nnx.state(specimen.builds.initial()))
    return {f"{path}: {k}": v for path, leaf in held.items() for k, v in leaf.metadata.items()}


def seeded_weights(specimen: Specimen) -> Facts:
    """The weights that the model gets from one seed."""
    held = contents(specimen.builds.initial(), without=nnx.RngState)
    return digests({path: leaf.value for path, leaf in held.items()})


def seeded_outputs(specimen: Specimen) -> Facts:
    """What the model returns as built from one seed, random draws included."""
    return digests(specimen.run(specimen.builds.initial(), specimen.arrays))


def outputs(specimen: Specimen) -> Facts:
    """What the model returns in eval mode, on weights that are the same in every release."""
    calls = EagerCalls(
        specimen.subject,
        lambda: specimen.in_eval(standard(specimen)),
        specimen.run_in_eval,
        [specimen.arrays],
    )
    inputs = {f"input/{number}": x for number, x in enumerate(specimen.arrays)}
    returned = calls.results[0].outputs
    forms = {f"{path}: dtype and shape": signature(x) for path, x in returned.items()}
    entries = {f"{p}: every entry": x for p, x in measured(calls, returned, MOST_OF_OUTPUT).items()}
    return {**digests(inputs | returned), **forms, **entries}


def gradients(specimen: Specimen) -> Facts:
    """The gradients of a training call, on weights that are the same in every release."""
    weights = loss_weights(specimen.run(standard(specimen), specimen.arrays))

    def differentiate(model: Any, arrays: list[Any]) -> dict[str, Any]:
        found = slopes(specimen, weights, model, arrays)
        return {f"gradient of {path}": x for path, x in found.items()}

    calls = EagerCalls(
        specimen.subject, lambda: standard(specimen), differentiate, [specimen.arrays]
    )
    return measured(calls, calls.results[0].outputs, MOST_OF_STATE)


def state_after_training(specimen: Specimen) -> Facts:
    """The statistics, caches and sown values that a training call leaves."""
    calls = EagerCalls(
        specimen.subject, lambda: standard(specimen), specimen.run, [specimen.arrays]
    )
    kinds = contents(calls.make(), (nnx.Param, nnx.RngState))
    held = {path: x for path, x in values_of(calls.results[0].state).items() if path not in kinds}
    return measured(calls, held, MOST_OF_OUTPUT)


def placement(specimen: Specimen) -> Facts:
    """How the model's arrays and outputs are split over devices."""

    def axes(x: Any) -> list[str]:
        spec = tuple(getattr(getattr(x, "sharding", None), "spec", ()))
        return [str(name) for name in (*spec, *[None] * x.ndim)[: x.ndim]] if any(spec) else []

    model = specimen.builds.new()
    arrays = values_of(contents(model, without=nnx.RngState)) | specimen.run(model, specimen.arrays)
    return {path: split for path, x in arrays.items() if (split := axes(x))}


def standard(specimen: Specimen) -> Any:
    """A model whose weights and random streams are the same in every release."""
    model = specimen.builds.initial()
    for path, param in sorted(variables(model, nnx.Param).items()):
        write_raw(param, jax.tree.map(partial(fixed_weights, label=path), read_raw(param)))
    for path, stream in sorted(variables(model, nnx.RngState).items()):
        old = read_raw(stream)
        bits = (uniform(on_host(old).shape, path) * 2**16).astype(on_host(old).dtype)
        write_raw(stream, revived(bits, old))
    return model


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
    checks: SubjectChecks
    body: Callable[[Specimen], Facts]
    impact: Impact
    inputs: str  # "none" or "example"

    @property
    def id(self) -> str:
        return self.checks.id_of(self.body.__name__)

    @property
    def label(self) -> str:
        return f"{self.checks.subject.name}-{self.body.__name__}"

    @property
    def statement(self) -> str:
        return statement_of(self.body)

    def run(self, options: Options) -> Finding:
        if obstacle := self.checks.obstacle(self.body.__name__, self.inputs, options):
            detail = f"Not observed, because {obstacle.id} fails."
            return Finding(self.id, "skipped", detail, self.statement, impact=self.impact)
        allowance: dict[str, list[float]] = {}

        def facts() -> Facts:
            found = self.facts(options)
            near = {aspect: x for aspect, x in found.items() if isinstance(x, Near)}
            allowance.update({aspect: rounded(x.allowance) for aspect, x in near.items()})
            return found

        observed = {"": observe(facts, {})}
        finding = Finding(
            self.id,
            "passed",
            self.statement,
            self.statement,
            impact=self.impact,
            observed=observed,
            allowance=allowance,
        )
        if self.inputs == "none":
            return finding
        specimens = specimens_of(self.checks, options)
        with conditions(specimens.subject):
            program = specimens.example.eager.program
            return replace(finding, noise=4 * program.coarsest_step if program else 0)

    def facts(self, options: Options) -> Facts:
        specimens = specimens_of(self.checks, options)
        with conditions(specimens.subject):
            inputs = specimens.example.inputs if self.inputs == "example" else ()
            # Seed 0 whatever the run's seed, so that any two reports compare.
            return self.body(Specimen(specimens.subject, inputs))


def observations_of(checks: SubjectChecks) -> list[SubjectObservation]:
    return [
        SubjectObservation(checks, state_paths, "loud", "none"),
        SubjectObservation(checks, metadata, "silent", "none"),
        SubjectObservation(checks, seeded_weights, "silent", "none"),
        SubjectObservation(checks, seeded_outputs, "silent", "example"),
        SubjectObservation(checks, outputs, "silent", "example"),
        SubjectObservation(checks, gradients, "silent", "example"),
        SubjectObservation(checks, state_after_training, "silent", "example"),
        SubjectObservation(checks, placement, "silent", "example"),
    ]
