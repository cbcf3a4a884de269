"""A subject with one tuple of inputs, and the results that several laws need."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.assertions import CannotTell, differences
from nnx_verify.engine.runtime import jax_settings
from nnx_verify.flax_api import is_object, is_variable, read_raw, write_raw
from nnx_verify.snapshots import is_array
from nnx_verify.subjects.builds import Builds
from nnx_verify.subjects.calls import Arrays, Call, EagerCalls
from nnx_verify.subjects.contents import anywhere, is_numeric, numbers_in, signature, variables
from nnx_verify.subjects.programs import Flow
from nnx_verify.subjects.subject import Subject
from nnx_verify.subjects.values import varied


def is_stateful(x: Any) -> bool:
    return is_object(x) or is_variable(x)


def is_traced(x: Any) -> bool:
    return is_array(x) and is_numeric(x)


def is_copy(new: Any, old: Any) -> bool:
    is_large = isinstance(new, jax.Array) and isinstance(old, jax.Array) and new.size > 2**16
    return is_large and new.sharding == old.sharding and not differences(new, old)


@dataclass
class Compiled:
    """What was compiled for a specimen. Those that differ only in array values may share it."""

    jitted: Call | None = None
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
        self.compiled = Compiled()
        self.builds = Builds(subject, seed)

    def on(self, inputs: Sequence[Any]) -> "Specimen":
        """The same model on other inputs."""
        other = Specimen(self.subject, inputs, self.seed)
        other.builds = self.builds
        return other

    def fresh(self) -> Any:
        """A new model with perturbed Params, the same each time."""
        return self.builds.perturbed()

    def used(self) -> Any:
        """A fresh model after its first call, which moves its counters and statistics."""
        model = self.fresh()
        self.run(model, self.arrays)
        return model

    def in_eval(self, model: Any = None) -> Any:
        model = self.fresh() if model is None else model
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
            self.compiled.traces += 1
            return self.run(model, arrays)

        self.compiled.jitted = self.compiled.jitted or nnx.jit(run)
        before = [(param, read_raw(param)) for param in variables(model, nnx.Param).values()]
        with jax_settings({"jax_disable_most_optimizations": True}):
            outputs = self.compiled.jitted(model, arrays)
        for param, old in before:  # jit hands back a copy of each, which would double the memory
            if is_copy(read_raw(param), old):
                write_raw(param, old)
        return outputs

    def run_compiled(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """One unoptimised compilation costs a fraction of one for each operation."""
        hasty = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}
        key = f"{name} {[signature(x) for x in jax.tree.leaves(arguments)]}"
        if key not in self.compiled.hasty:
            self.compiled.hasty[key] = jax.jit(function).lower(*arguments).compile(hasty)
        return self.compiled.hasty[key](*arguments)

    @cached_property
    def eager(self) -> EagerCalls:
        """Two plain calls of a fresh model. The second has other inputs, if it accepts them."""
        with suppress(Exception):
            calls = EagerCalls(
                self.subject, self.fresh, self.run, [self.arrays, varied(self.arrays)]
            )
            if not any(anywhere(np.isnan, x.value) for x in calls.results[1].everything.values()):
                return calls
        return EagerCalls(self.subject, self.fresh, self.run, [self.arrays, self.arrays])

    @cached_property
    def evaluated(self) -> EagerCalls:
        """One plain call of a fresh model in eval mode."""
        return EagerCalls(self.subject, self.in_eval, self.run_in_eval, [self.arrays])

    @cached_property
    def flow(self) -> Flow:
        """Every value inside the two eager calls."""
        with suppress(Exception):
            if self.eager.program:
                return self.eager.program.flow()
        raise CannotTell("the call cannot be traced and followed one operation at a time.")
