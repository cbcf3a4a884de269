"""What the command asks of a target, and what comes back. Both travel as JSON."""

from dataclasses import dataclass, field
from typing import Any

ABSENT = "absent"  # in place of a fact that an observation does not have


@dataclass(frozen=True)
class Order:
    """With only an id, the target looks for the case itself."""

    id: str
    case: str | None = None  # of a law, as a recipe
    before: dict[str, dict[str, Any]] = field(default_factory=dict)  # case -> aspect -> value
    change: str = ""  # the listed one that the finding shows
    origin: str = ""  # a sentence on where the finding was seen
    reference: str = ""  # the Python of another Flax, which may not have the finding


@dataclass(frozen=True)
class Program:
    """Statements that end in one assertion."""

    code: str
    summary: str
    error: str = ""  # what it raises in the target
    runs_on: str = ""  # the releases that have what it calls
    releases: str = ""  # where it is known to fail
    link: str = ""
    is_skipped: bool = False
    warns: bool = False  # a warning is its failure
    is_replay: bool = False  # it needs nnx-verify
    could_be_plain: bool = False  # given a Flax that does not have the finding
    case: str | None = None
