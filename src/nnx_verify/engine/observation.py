"""Observations: facts that Flax may change, recorded so that two runs can be compared."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from nnx_verify.assertions import Near
from nnx_verify.engine.check import statement_of
from nnx_verify.engine.recipes import Arguments, recipe
from nnx_verify.engine.runtime import unmet
from nnx_verify.options import Options
from nnx_verify.report.finding import Finding, Impact
from nnx_verify.snapshots import is_array, to_numpy

Body = Callable[..., Mapping[Any, Any]]


@dataclass(frozen=True)
class Observation:
    id: str
    body: Body
    cases: Sequence[Arguments]
    impact: Impact
    needs: Sequence[str]

    @property
    def statement(self) -> str:
        return statement_of(self.body)

    def run(self, options: Options) -> Finding:
        if reason := unmet(self.needs):
            return Finding(self.id, "skipped", reason, self.statement, impact=self.impact)
        observed = {recipe(case): observe(self.body, case) for case in self.cases}
        return Finding(
            self.id, "passed", self.statement, self.statement, impact=self.impact, observed=observed
        )


def observe(body: Body, arguments: Arguments) -> dict[str, Any]:
    with jax.default_matmul_precision("highest"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return {label(aspect): plain(value) for aspect, value in body(**arguments).items()}
        except Exception as error:
            return {"raises": type(error).__name__}


def outcome(action: Callable[[], Any]) -> Any:
    """What `action` returns, or the kind of error that it raises: either is a fact."""
    try:
        return action()
    except Exception as error:
        return f"raises {type(error).__name__}"


def label(aspect: Any) -> str:
    return "/".join(map(str, aspect)) if isinstance(aspect, tuple) else str(aspect)


def plain(value: Any) -> Any:
    """A value as JSON holds it. An array becomes the flat list of its numbers."""
    if isinstance(value, Near):
        return plain(value.value)
    if is_array(value):
        array = np.asarray(to_numpy(value))
        return plain((array if array.dtype.kind in "biu" else array.astype(float)).ravel().tolist())
    if isinstance(value, list | tuple):
        return [label(item) if isinstance(item, tuple) else plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else str(value)
    return value if isinstance(value, str | int | None) else str(value)
