"""Plain eager calls of a model, and the judge of what else should equal them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from nnx_verify.assertions import Near, assert_same, differences
from nnx_verify.rounding import Rounding, computable, unmeasured
from nnx_verify.snapshots import is_inexact
from nnx_verify.subjects.contents import Contents, as_contents, contents, signature, values_of
from nnx_verify.subjects.programs import Program
from nnx_verify.subjects.subject import Subject

Arrays = list[Any]  # the arrays among a call's arguments
Call = Callable[[Any, Arrays], dict[str, Any]]


@dataclass(frozen=True)
class Result:
    """What a call returned, and what the model held afterwards."""

    outputs: dict[str, Any]
    state: Contents

    @property
    def everything(self) -> Contents:
        return as_contents(self.outputs) | self.state


class EagerCalls:
    """One call for each of `inputs`, in a row, of the model that `make` gives."""

    def __init__(
        self, subject: Subject, make: Callable[[], Any], call: Call, inputs: Sequence[Arrays]
    ):
        self.subject, self.make, self.call, self.inputs = subject, make, call, list(inputs)
        self.origin = self  # whose program serves
        model = make()
        self.results = [Result(call(model, arrays), contents(model)) for arrays in inputs]

    def on(self, inputs: Sequence[Arrays]) -> "EagerCalls":
        """The same calls with other values of the same shapes."""
        other = EagerCalls(self.subject, self.make, self.call, inputs)
        other.origin = self.origin
        return other

    @cached_property
    def program(self) -> Program | None:
        """None if the model needs concrete values. Results are named "number of the call:path"."""

        def calls(model: Any, inputs: Sequence[Arrays]) -> dict[str, Any]:
            results: dict[str, Any] = {}
            for number, arrays in enumerate(inputs):
                with jax.named_scope(f"call {number}"):
                    found = self.call(model, arrays) | values_of(contents(model))
                results |= {f"{number}:{path}": x for path, x in found.items()}
            return results

        with suppress(Exception):
            return Program(calls, self.make(), self.inputs)
        return None

    @cached_property
    def rounding(self) -> Rounding | None:
        with suppress(Exception):
            if self.origin.program:
                return self.origin.program.rounding(self.inputs)
        return None

    def near(
        self, call: int, got: dict[str, Any], expected: dict[str, Any], exact: bool
    ) -> dict[str, Near]:
        rtol, atol = self.subject.rtol, self.subject.atol
        if rtol is not None or atol is not None:
            return {path: within(x, rtol, atol) for path, x in expected.items()}
        if exact:
            return {}
        if not self.rounding:
            return {path: unmeasured(x) for path, x in expected.items()}
        sides = ({f"{call}:{path}": x for path, x in side.items()} for side in (got, expected))
        return dict(zip(expected, self.rounding.near(*sides).values(), strict=True))

    def assert_matches(
        self, call: int, got: Contents, expected: Contents, when: str, *, reordered: bool = False
    ) -> None:
        """`got` equals this part of a call's result, up to rounding.

        Args:
            reordered: it came from other kernels. The same ones repeat bit for bit on one CPU.
        """
        # A transform turns the Python numbers among the data into arrays.
        got = {
            p: x
            for p, x in got.items()
            if p in expected or x.kind != "array" or np.ndim(x.value) or p.startswith("output")
        }
        if unequal := differences(got, expected):
            one, other = values_of(got), values_of(expected)
            paths = [
                p for p in unequal if p in other and signature(one.get(p)) == signature(other[p])
            ]
            exact = not reordered and all(is_on_one_cpu(one[path]) for path in paths)
            if paths == list(unequal):
                near = self.near(call, one, {path: other[path] for path in paths}, exact)
                expected = expected | {p: replace(expected[p], value=x) for p, x in near.items()}
            else:  # what is no matter of rounding is told first
                expected = expected | {path: got[path] for path in paths}
            assert_same(got, expected, when)

    def assert_repeated_by(
        self, run: Call, model: Any, call: int, when: str, *, reordered: bool = False
    ) -> None:
        """Running `model` gives the outputs of that call, and leaves the same state."""
        got = Result(run(model, self.inputs[call]), contents(model)).everything
        self.assert_matches(call, got, self.results[call].everything, when, reordered=reordered)

    def assert_outputs(
        self, call: int, outputs: dict[str, Any], when: str, *, reordered: bool = False
    ) -> None:
        expected = as_contents(self.results[call].outputs)
        self.assert_matches(call, as_contents(outputs), expected, when, reordered=reordered)


def within(expected: Any, rtol: float | None, atol: float | None) -> Near:
    """The user's own tolerances. With no `atol`, small entries get `rtol` of a small one."""
    if not is_inexact(expected):
        return Near(expected, 0)
    size = np.nan_to_num(np.abs(computable(expected)), posinf=0)
    if rtol is None:
        return Near(expected, unmeasured(expected).allowance + atol)
    small = np.quantile(size[size > 0], 0.25) if size.any() else 0
    return Near(expected, rtol * size + (rtol * 4 * small if atol is None else atol))


def is_on_one_cpu(x: Any) -> bool:
    devices = x.devices() if isinstance(x, jax.Array) else jax.devices()[:1]
    return [device.platform for device in devices] == ["cpu"]
