"""The specimens of one subject: one for its example inputs, or several from its strategy."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
from hypothesis.strategies import SearchStrategy

from nnx_verify.assertions import show
from nnx_verify.engine.runtime import check_conditions
from nnx_verify.engine.search import FAILURES, Failure, smallest_failure
from nnx_verify.flax_api import use_mesh
from nnx_verify.options import PROFILES, Options
from nnx_verify.snapshots import is_inexact, on_host
from nnx_verify.subjects.contents import signature, steady_repr
from nnx_verify.subjects.specimen import Compiled, Specimen, is_stateful, is_traced
from nnx_verify.subjects.subject import Subject
from nnx_verify.subjects.values import uniform

Inputs = tuple[Any, ...]
MOST_KEPT = 16


@contextmanager
def conditions(subject: Subject) -> Iterator[None]:
    """The user's own Flax and JAX settings, but with matrix products in full precision."""
    with (
        check_conditions(),
        use_mesh(subject.mesh) if subject.mesh is not None else nullcontext(),
        subject.context(),
    ):
        yield


class Specimens:
    def __init__(self, subject: Subject, options: Options) -> None:
        self.subject, self.options = subject, options
        self.is_generated = isinstance(subject.inputs, SearchStrategy)
        self.kept: dict[object, Specimen] = {}
        self.compiled: dict[str, Compiled] = {}

    @cached_property
    def without_inputs(self) -> Specimen:
        return Specimen(self.subject, (), (self.options.seed or 0) % 2**31)

    @cached_property
    def example(self) -> Specimen:
        """The same on every release. Of a strategy, the simplest, with noise in place of zeros."""
        if not self.is_generated:
            return self.without_inputs.on(self.subject.inputs)

        def noisy(x: Any) -> Any:
            is_blank = is_traced(x) and is_inexact(x) and not on_host(x).any()
            return uniform(x.shape, "input").astype(x.dtype) if is_blank else x

        def stop(inputs: Inputs) -> None:
            raise AssertionError

        first = self.generate(stop, replace(self.options, shrink=False))
        assert first is not None
        return self.on(jax.tree.map(noisy, first.case, is_leaf=is_stateful))

    def on(self, inputs: Inputs) -> Specimen:
        """Every law meets the same generated inputs, so their specimens are worth keeping."""
        if not isinstance(inputs, tuple):
            raise TypeError(
                f"the strategy must give tuples of arguments, not {type(inputs).__name__}; "
                "wrap it in st.tuples"
            )
        specimen = self.without_inputs.on(inputs)
        statics = [x for x in specimen.parts if not is_traced(x)]
        if not all(isinstance(x, str | int | float) for x in statics):
            return specimen
        kinds = [signature(x) if is_traced(x) else [x] for x in specimen.parts]
        form = f"{specimen.structure} {kinds}"
        specimen.compiled = self.compiled.setdefault(form, specimen.compiled)
        key = (form, *(on_host(x).tobytes() for x in specimen.arrays))
        if key in self.kept or len(self.kept) < MOST_KEPT:
            return self.kept.setdefault(key, specimen)
        return specimen

    def generate(self, test: Callable[[Inputs], None], options: Options) -> Failure[Inputs] | None:
        # Only the exploring profile uses Hypothesis's own generator, which users' strategies
        # need for their floats. It multiplies the number of examples by ten.
        profile = PROFILES[options.profile]
        seed = options.seed if profile.explores else options.seed or 0
        return smallest_failure(
            test,
            self.subject.inputs,
            name=self.subject.name,
            examples=int(profile.effort),
            options=replace(options, profile="thorough", seed=seed),
        )

    def failure(self, law: Callable[[Specimen], None], inputs: str) -> Failure[Inputs] | None:
        """How a law fails on "none" of the inputs, on the "example", or on "all"."""
        try:
            with conditions(self.subject):
                if inputs == "all" and self.is_generated:
                    return self.generate(lambda drawn: law(self.on(drawn)), self.options)
                law(self.without_inputs if inputs == "none" else self.example)
        except FAILURES as error:
            return Failure((), error)
        return None


def describe(inputs: Inputs) -> str:
    def text(x: Any) -> str:
        return f"{signature(x)} {show(np.asarray(on_host(x)))}" if is_traced(x) else steady_repr(x)

    return "; ".join(map(text, jax.tree.leaves(inputs, is_leaf=is_stateful)))[:1000]
