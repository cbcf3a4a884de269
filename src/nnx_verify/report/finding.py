"""The verdict on one law, or the record of one observation, in one environment."""

from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["passed", "failed", "known", "skipped"]
# What a change does to a user, worst first: other results with no error, an error, or neither.
Impact = Literal["silent", "loud", "minor"]


@dataclass(frozen=True)
class Finding:
    id: str
    status: Status
    detail: str
    statement: str = ""
    case: str | None = None  # the smallest failing case, as the law's keyword arguments
    known_failure: str | None = None  # the entry whose pinned case this finding ran
    impact: Impact | None = None  # set on observations only
    observed: dict[str, dict[str, Any]] = field(default_factory=dict)  # case -> aspect -> value
    noise: float = 0  # the relative rounding error of observed values, if coarser than float32's
    # For an aspect that holds every entry of an array: how far rounding can move each.
    allowance: dict[str, list[float]] = field(default_factory=dict)
    # What each observed error said, by case and aspect. It is shown and never compared.
    messages: dict[str, dict[str, str]] = field(default_factory=dict)
