"""The models that laws work on. Building is slow, so a clone stands in where it is as good."""

import ctypes
import gc
import platform
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.assertions import Problems, differences
from nnx_verify.flax_api import is_object, is_variable, read_raw, write_raw
from nnx_verify.snapshots import is_array, is_key
from nnx_verify.subjects.contents import (
    contents,
    distinct,
    hidden_parts,
    parts,
    reachable,
    steady_repr,
    values_of,
    variables,
)
from nnx_verify.subjects.subject import Subject
from nnx_verify.subjects.values import overwrite, perturbed


class Builds:
    def __init__(self, subject: Subject, seed: int) -> None:
        self.subject, self.seed = subject, seed

    def made(self, seed_offset: int = 0, factory: Callable[[Any], Any] | None = None) -> Any:
        model = (factory or self.subject.build)(self.subject.rngs(self.seed + seed_offset))
        if not is_object(model):
            raise TypeError(f"the factory must return an NNX module, not {type(model).__name__}")
        return model

    @cached_property
    def first(self) -> Any:
        """The first build, which nothing may write to."""
        return self.made()

    @cached_property
    def second(self) -> "Comparison":
        comparison = Comparison(self.made(), self.first)
        self.free_memory()
        return comparison

    def free_memory(self) -> None:
        """A dropped model sits in a reference cycle, and glibc keeps what each thread has freed."""
        built = values_of(contents(self.first)) if "first" in vars(self) else {}
        if (size := bytes_in(built.values())) > 2**26:
            if bytes_in(jax.live_arrays()) > 2.5 * size:
                gc.collect()
            if platform.libc_ver()[0] == "glibc":
                ctypes.CDLL(None).malloc_trim(0)

    def new(self, seed_offset: int = 0, factory: Callable[[Any], Any] | None = None) -> Any:
        """A model straight from its factory."""
        return self.maker(seed_offset, factory)()

    def maker(
        self, seed_offset: int = 0, factory: Callable[[Any], Any] | None = None
    ) -> Callable[[], Any]:
        """`new`, for calling under a trace, where nothing that is kept here may be built."""
        make = partial(self.made, seed_offset, factory)
        # Laws write to their models, and must never write to one that the user keeps.
        return (lambda: nnx.clone(make())) if self.second.shared else lambda: make()

    def initial(self) -> Any:
        """A model with the weights that its factory gives it."""
        return nnx.clone(self.first) if self.second.is_like_a_clone else self.new()

    @cached_property
    def weights(self) -> dict[str, Any]:
        held = {id(x): read_raw(x) for x in variables(self.first).values()}
        for path, param in distinct(variables(self.first, nnx.Param)).items():
            move = partial(perturbed, amount=self.subject.perturb, label=f"{path} {self.seed}")
            held[id(param)] = jax.tree.map(move, read_raw(param))
        return {path: held[id(x)] for path, x in variables(self.first).items()}

    def perturbed(self) -> Any:
        return filled(self.initial(), self.weights)

    @cached_property
    def reseeded(self) -> Any:
        """A spoilt build from another seed, if clones can stand in for it. Spoilt, it is small."""
        model = self.new(seed_offset=1)
        overwrite(model)
        return model

    def unrelated(self) -> Any:
        """A model that has nothing of this seed, for state to be loaded into."""
        return nnx.clone(self.reseeded) if self.second.is_like_a_clone else self.new(seed_offset=1)


def bytes_in(arrays: Iterable[Any]) -> int:
    return sum(x.nbytes for x in arrays if not is_key(x))


def filled(model: Any, values: dict[str, Any]) -> Any:
    """The model, with these values in the Variables at their paths."""
    for path, variable in variables(model).items():
        if path in values:
            own = jax.tree.map(lambda x: x.copy() if isinstance(x, np.ndarray) else x, values[path])
            write_raw(variable, own)
    return model


class Comparison:
    """How two builds from one seed differ."""

    def __init__(self, one: Any, other: Any) -> None:
        seen = {id(variable) for variable in variables(other).values()}
        self.shared = [path for path, x in variables(one).items() if id(x) in seen]
        self.state = differences(contents(one), contents(other))
        self.statics = static_differences(statics(one), statics(other))
        everything = [x for _, x in reachable(one, hidden_parts)]
        leaves = jax.tree.leaves(
            [
                read_raw(x) if is_variable(x) else x
                for x in everything
                if is_variable(x) or is_array(x)
            ]
        )
        self.is_like_a_clone = (
            not (self.shared or self.state or self.statics)
            and sum(map(is_variable, everything)) == len(variables(one))
            and not any(isinstance(x, np.ndarray) for x in leaves)
            and all(is_hashable(x) for x in statics(one).values())
        )


def is_hashable(x: Any) -> bool:
    """What is not may be changed by a call, and a clone would share it."""
    try:
        hash(x)
    except TypeError:
        return False
    return True


def statics(model: Any) -> dict[str, Any]:
    """The values that `nnx.jit` compares to decide whether to trace again."""
    return {
        path: x
        for path, x in reachable(model)
        if not (is_variable(x) or is_array(x) or is_object(x) or parts(x))
    }


def static_differences(got: dict[str, Any], expected: dict[str, Any]) -> Problems:
    def equal(one: Any, other: Any) -> bool:
        try:
            return one is other or bool(one == other)
        except (TypeError, ValueError):
            return False

    return {
        path: f"the static value {steady_repr(x)[:200]} does not equal the earlier one"
        for path, x in got.items()
        if not equal(x, expected.get(path))
    }
