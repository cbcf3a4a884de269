"""How hard a run searches."""

from contextvars import ContextVar
from dataclasses import dataclass
from math import ceil


@dataclass(frozen=True)
class Profile:
    effort: float  # multiplies each law's number of examples
    explores: bool = False  # fresh cases, wider shapes, and JAX's default compiler settings

    def examples(self, usual: int) -> int:
        return max(2, ceil(usual * self.effort))


PROFILES = {
    "quick": Profile(effort=0.1),
    "default": Profile(effort=1),
    "thorough": Profile(effort=10, explores=True),
}
# Strategies read this as they draw, to widen their shapes.
EXPLORING = ContextVar("exploring", default=False)


@dataclass(frozen=True)
class Options:
    profile: str = "default"
    seed: int | None = None
    shrink: bool = True
    case: str | None = None  # a recipe to replay in place of the search

    def __post_init__(self) -> None:
        if self.profile not in PROFILES:
            raise ValueError(f"profile must be one of {', '.join(PROFILES)}, not {self.profile!r}")
