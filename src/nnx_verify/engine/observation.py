"""Observations: facts that Flax may change, recorded so that two runs can be compared."""

import inspect
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from nnx_verify.engine.check import id_of, statement_of
from nnx_verify.engine.items import Test, as_test
from nnx_verify.engine.options import Options
from nnx_verify.engine.recipes import Arguments, recipe
from nnx_verify.engine.runtime import unmet
from nnx_verify.report.finding import Finding, Impact
from nnx_verify.snapshots import is_array, to_numpy

Body = Callable[..., Mapping[Any, Any]]


def observation(
    cases: Sequence[Any] = ((),), *, impact: Impact = "silent", needs: Sequence[str] = ()
) -> Callable[[Body], Test]:
    """Declare an observation: a function from a case to named facts. It never fails a run.

    It runs under the release's own defaults, since those are among the things that change.

    Args:
        cases: fixed plain data, smallest first; tuples if the function takes several arguments.
        impact: what a change does to users: "silent", "loud" or "minor".
        needs: names from `flax_arrivals.toml`; a release before them skips the observation.
    """

    def declare(body: Body) -> Test:
        names = list(inspect.signature(body).parameters)
        rows = [(case,) if len(names) == 1 else case for case in cases]
        arguments = [dict(zip(names, row, strict=True)) for row in rows]
        return as_test({"": Observation(id_of(body), body, arguments, impact, needs)}, like=body)

    return declare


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
    if is_array(value):
        array = np.asarray(to_numpy(value))
        return plain((array if array.dtype.kind in "biu" else array.astype(float)).ravel().tolist())
    if isinstance(value, list | tuple):
        return [label(item) if isinstance(item, tuple) else plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else str(value)
    return value if isinstance(value, str | int | None) else str(value)
