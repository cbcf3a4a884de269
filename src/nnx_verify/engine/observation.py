"""Observations: facts that Flax may change, recorded so that two runs can be compared."""

import math
import re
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
MOST_IN_MESSAGE = 200
PLACES = re.compile(r"0x[0-9a-f]+|\d{6,}|(?<![\w./])/[\w.-]+/[^\s'\"]*")  # addresses, ids and paths


class Raised(str):
    """An error as a fact. Its message is kept to be shown, and is no part of the fact."""

    message: str

    @classmethod
    def of(cls, error: Exception, prefix: str = "") -> "Raised":
        fact = cls(prefix + type(error).__name__)
        first_line = str(error).strip().partition("\n")[0]
        fact.message = PLACES.sub("...", first_line[: 2 * MOST_IN_MESSAGE])[:MOST_IN_MESSAGE]
        return fact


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
        facts = {recipe(case): facts_of(self.body, case) for case in self.cases}
        return Finding(
            self.id,
            "passed",
            self.statement,
            self.statement,
            impact=self.impact,
            observed={case: without_messages(each) for case, each in facts.items()},
            messages={case: said for case, each in facts.items() if (said := messages(each))},
        )


def observe(body: Body, arguments: Arguments) -> dict[str, Any]:
    return without_messages(facts_of(body, arguments))


def messages(facts: dict[str, Any]) -> dict[str, str]:
    return {aspect: fact.message for aspect, fact in facts.items() if isinstance(fact, Raised)}


def without_messages(facts: dict[str, Any]) -> dict[str, Any]:
    return {aspect: str(f) if isinstance(f, Raised) else f for aspect, f in facts.items()}


def facts_of(body: Body, arguments: Arguments) -> dict[str, Any]:
    with jax.default_matmul_precision("highest"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return {label(aspect): plain(value) for aspect, value in body(**arguments).items()}
        except Exception as error:
            return {"raises": Raised.of(error)}


def outcome(action: Callable[[], Any]) -> Any:
    """What `action` returns, or the kind of error that it raises: either is a fact."""
    try:
        return action()
    except Exception as error:
        return Raised.of(error, "raises ")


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
        return [label(item) if isinstance(item, tuple | str) else plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else str(value)
    return value if isinstance(value, str | int | None) else str(value)
