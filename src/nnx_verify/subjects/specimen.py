"""A subject with one tuple of inputs, and the results that several laws need."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.flax_api import is_object, is_variable, read_raw, write_raw
from nnx_verify.snapshots import is_array
from nnx_verify.subjects.agreement import (
    Tolerance,
    anywhere,
    differences,
    distance,
    reject,
    signature,
)
from nnx_verify.subjects.contents import (
    Contents,
    as_contents,
    contents,
    frozen,
    is_numeric,
    numbers_in,
    variables,
)
from nnx_verify.subjects.subject import Subject
from nnx_verify.subjects.values import jiggled, perturbed, varied

Arrays = list[Any]  # the arrays among a call's arguments
Run = Callable[[Any, Arrays], dict[str, Any]]
# For each float type as a jaxpr names it, narrowest first: one rounding, and a model's worth.
ROUNDING = {
    r"f8\w*": (2**-4, 2e-1),
    "bf16": (2**-8, 3e-2),
    "f16": (2**-11, 4e-3),
    "f32": (2**-22, 2e-5),
}


@dataclass(frozen=True)
class Result:
    """What a call returned, and what the model held afterwards."""

    outputs: dict[str, Any]
    state: Contents

    @property
    def everything(self) -> Contents:
        return as_contents(self.outputs) | self.state


def is_stateful(x: Any) -> bool:
    return is_object(x) or is_variable(x)


def is_traced(x: Any) -> bool:
    return is_array(x) and is_numeric(x)


@dataclass
class Programs:
    """What was compiled for a specimen. Those that differ only in array values may share it."""

    jitted: Run | None = None
    traces: int = 0  # of `jitted`
    hasty: dict[str, Any] = field(default_factory=dict)


class Specimen:
    def __init__(self, subject: Subject, inputs: Sequence[Any] | None = None, seed: int = 0):
        self.subject, self.seed = subject, seed
        self.inputs = tuple(subject.inputs if inputs is None else inputs)
        self.parts, self.structure = jax.tree.flatten(self.inputs, is_leaf=is_stateful)
        self.arrays = [
            x if isinstance(x, jax.Array) else jax.device_put(x)
            for x in filter(is_traced, self.parts)
        ]
        self.programs = Programs()
        self.origin = self  # the specimen whose weights this one shares

    def on(self, inputs: Sequence[Any]) -> "Specimen":
        """The same model on other inputs."""
        other = Specimen(self.subject, inputs, self.seed)
        other.origin = self.origin
        return other

    @cached_property
    def shared_between_builds(self) -> list[str]:
        one, other = (self.subject.build(self.subject.rngs(self.seed)) for _ in range(2))
        seen = {id(variable) for variable in variables(one).values()}
        return [path for path, variable in variables(other).items() if id(variable) in seen]

    def build(self, seed_offset: int = 0, factory: Callable[[Any], Any] | None = None) -> Any:
        """A model as its factory makes it."""
        model = (factory or self.subject.build)(self.subject.rngs(self.seed + seed_offset))
        # Laws write to their models, and must never write to one that the user keeps.
        return nnx.clone(model) if self.origin.shared_between_builds else model

    @cached_property
    def weights(self) -> dict[str, Any]:
        model = self.build()
        unique = {id(v): (path, v) for path, v in sorted(variables(model, nnx.Param).items())}
        for path, param in unique.values():
            move = partial(perturbed, amount=self.subject.perturb, label=f"{path} {self.seed}")
            write_raw(param, jax.tree.map(move, read_raw(param)))
        return {path: read_raw(variable) for path, variable in variables(model).items()}

    def fresh(self) -> Any:
        """A new model with perturbed Params, the same each time."""
        weights, model = self.origin.weights, self.build()
        for path, variable in variables(model).items():
            if path in weights:
                write_raw(variable, jax.tree.map(frozen, weights[path]))
        return model

    def used(self) -> Any:
        """A fresh model after its first call, which moves its counters and statistics."""
        model = self.fresh()
        self.run(model, self.arrays)
        return model

    def in_eval(self, model: Any) -> Any:
        view = self.subject.eval(model)
        return view if is_object(view) else model

    def arguments(self, arrays: Arrays) -> tuple[Any, ...]:
        """The inputs anew, around these arrays, since a call may change what it is given."""
        supply = iter(arrays)
        parts = [
            next(supply) if is_traced(x) else nnx.clone(x) if is_stateful(x) else x
            for x in self.parts
        ]
        return tuple(jax.tree.unflatten(self.structure, parts))

    def run(self, model: Any, arrays: Arrays) -> dict[str, Any]:
        return numbers_in(self.subject.call(model, *self.arguments(arrays)))

    def run_in_eval(self, model: Any, arrays: Arrays) -> dict[str, Any]:
        call = self.subject.eval_call or self.subject.call
        return numbers_in(call(model, *self.arguments(arrays)))

    def jitted(self, model: Any, arrays: Arrays) -> dict[str, Any]:
        def run(model: Any, arrays: Arrays) -> dict[str, Any]:
            self.programs.traces += 1
            return self.run(model, arrays)

        self.programs.jitted = self.programs.jitted or nnx.jit(run)
        return self.programs.jitted(model, arrays)

    def run_compiled(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """One unoptimised compilation costs a fraction of one for each operation."""
        hasty = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}
        key = f"{name} {[signature(x) for x in jax.tree.leaves(arguments)]}"
        if key not in self.programs.hasty:
            self.programs.hasty[key] = jax.jit(function).lower(*arguments).compile(hasty)
        return self.programs.hasty[key](*arguments)

    @cached_property
    def eager(self) -> "Reference":
        """Two plain calls of a fresh model. The second has other inputs, if it accepts them."""
        with suppress(Exception):
            reference = Reference(self, [self.arrays, [varied(x) for x in self.arrays]])
            if not any(anywhere(np.isnan, x) for x in reference.results[1].outputs.values()):
                return reference
        return Reference(self, [self.arrays, self.arrays])

    @cached_property
    def rounding(self) -> tuple[float, float]:
        """That of the narrowest float that a call computes with, seen outside or not."""
        model = self.fresh()
        text = " ".join(str(getattr(x.value, "dtype", "")) for x in contents(model).values())
        text = text.replace("float", "f")
        with suppress(Exception):  # a model that cannot be traced is judged by its weights
            run = nnx.jit(lambda model, arrays: self.run(model, arrays))
            graphdef, state = nnx.split(model)
            trace = jax.make_jaxpr(lambda s, arrays: run(nnx.merge(graphdef, s), arrays))
            text += str(trace(state, self.arrays))
        found = (sizes for name, sizes in ROUNDING.items() if re.search(rf"\b{name}\b", text))
        return next(found, ROUNDING["f32"])


class Reference:
    """The results of some eager calls in a row, and the judge of what else should equal them."""

    def __init__(
        self, specimen: Specimen, calls: Sequence[Arrays], *, in_eval: bool = False
    ) -> None:
        self.specimen, self.calls, self.in_eval = specimen, calls, in_eval
        self.results = self.results_of(specimen.fresh(), calls)

    def results_of(self, model: Any, calls: Sequence[Arrays]) -> list[Result]:
        run: Run = self.specimen.run
        if self.in_eval:
            model, run = self.specimen.in_eval(model), self.specimen.run_in_eval
        return [Result(run(model, arrays), contents(model)) for arrays in calls]

    @cached_property
    def sensitivity(self) -> list[dict[str, float]]:
        """How far each result moves when weights and inputs move by one rounding error.

        A deep model amplifies rounding, and a sum that cancels is nothing but rounding.
        """
        step, _ = self.specimen.rounding
        model = self.specimen.fresh()
        for path, param in variables(model, nnx.Param).items():
            write_raw(param, jax.tree.map(partial(jiggled, step=step, label=path), read_raw(param)))
        calls = [[jiggled(x, step, "input") for x in arrays] for arrays in self.calls]
        moves = self.distances(self.results_of(model, calls))
        del model
        # What moves as far when nothing has changed is random, not sensitive.
        repeats = self.distances(self.results_of(self.specimen.fresh(), self.calls))
        return [
            {path: far for path, far in moved.items() if repeated.get(path, 0) < far / 16}
            for moved, repeated in zip(moves, repeats, strict=True)
        ]

    def distances(self, others: list[Result]) -> list[dict[str, float]]:
        pairs = [(a.everything, b.everything) for a, b in zip(others, self.results, strict=True)]
        return [
            {path: distance(one[path].value, own[path].value) for path in one.keys() & own.keys()}
            for one, own in pairs
        ]

    def assert_matches(
        self, call: int, got: Contents, expected: Contents, when: str, *, reordered: bool = False
    ) -> None:
        """`got` equals this part of a call's result, up to rounding.

        Args:
            reordered: it came from other kernels, so its rounding errors are others too.
        """
        subject = self.specimen.subject
        if subject.rtol is not None or subject.atol is not None:
            rtol = self.specimen.rounding[1] if subject.rtol is None else subject.rtol
            reject(differences(got, expected, lambda _: Tolerance(rtol, subject.atol)), when)
        elif differences(got, expected, lambda _: Tolerance(ROUNDING["f32"][1], None)):
            rtol, moves = self.specimen.rounding[1], self.sensitivity[call] if reordered else {}
            allowed = {path: Tolerance(rtol, None, 4 * moves.get(path, 0)) for path in got}
            reject(differences(got, expected, allowed.__getitem__), when)

    def assert_repeated_by(
        self, run: Run, model: Any, call: int, when: str, *, reordered: bool = False
    ) -> None:
        """Running `model` gives the outputs of that call, and leaves the same state."""
        got = Result(run(model, self.calls[call]), contents(model)).everything
        self.assert_matches(call, got, self.results[call].everything, when, reordered=reordered)

    def assert_outputs(self, call: int, outputs: dict[str, Any], when: str) -> None:
        expected = as_contents(self.results[call].outputs)
        self.assert_matches(call, as_contents(outputs), expected, when)
