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
    complete: bool = True  # `before` has all the facts of its cases, not just those that changed
    origin: str = ""  # a sentence on where the finding was seen


@dataclass(frozen=True)
class Answer:
    text: str = ""
    verdict: str = ""  # what the file did in the target: "fails", "passes" or "is skipped"
    refusal: str = ""
