"""What a report holds: runs side by side, or the differences between two."""

from dataclasses import dataclass, field
from typing import Any, Literal

from nnx_verify.report.finding import Finding, Impact

DiffStatus = Literal["broke", "fixed", "changed", "added", "removed", "deprecated"]
# What becomes of a program that relied on the old behaviour, worst first.
Effect = Literal["silent", "raises", "bug", "deprecated", "fixed", "added", "minor"]
ChangeKind = Literal["gone", "renamed", "numbers", "altered", "new"]


class ReportError(Exception):
    """A report that cannot be read, written or used as asked."""


@dataclass(frozen=True)
class Problem:
    """Why a target has no findings, or only some."""

    kind: Literal["unavailable", "incomplete", "interrupted"]
    message: str


@dataclass(frozen=True)
class Environment:
    """Where and how the suite ran. A target that was never installed has no versions."""

    flax: str | None
    jax: str | None
    python: str | None
    target: str = ""
    settings: dict[str, Any] = field(default_factory=dict)  # profile, seed and selection
    shard: tuple[int, int] | None = None  # which one, of how many
    not_run: list[str] = field(default_factory=list)  # ids that were left out
    no_verdict: list[str] = field(default_factory=list)  # ids that failed by a crash or an error
    problem: Problem | None = None
    optax: str | None = None
    orbax: str | None = None

    @property
    def name(self) -> str:
        return self.target or self.flax or "unknown"

    @property
    def parts(self) -> dict[str, str | None]:
        """The version of each thing that a verdict may depend on."""
        companions = {"Optax": self.optax, "Orbax": self.orbax}
        return {"Flax": self.flax, "JAX": self.jax, "Python": self.python, **companions}

    @property
    def versions(self) -> str:
        return ", ".join(f"{name} {version}" for name, version in self.parts.items() if version)


@dataclass(frozen=True)
class Run:
    environment: Environment
    findings: list[Finding]

    @classmethod
    def stopped(cls, target: str, problem: Problem) -> "Run":
        return cls(Environment(None, None, None, target, problem=problem), [])

    @property
    def checked(self) -> set[str]:
        return {finding.id for finding in self.findings if finding.status != "skipped"}


@dataclass(frozen=True)
class Change:
    """One recorded value that differs. None stands for the side that lacks the aspect."""

    kind: ChangeKind
    case: str
    aspect: str
    before: Any
    after: Any
    renamed_to: str | None = None


@dataclass(frozen=True)
class Difference:
    id: str
    status: DiffStatus
    detail: str
    statement: str
    impact: Impact
    before: str | None  # the status on each side, or None where the suite lacks the id
    after: str | None
    case: str | None = None
    changes: list[Change] = field(default_factory=list)
    locations: list[str] = field(default_factory=list)  # "path:line" in the user's code


@dataclass(frozen=True)
class Cause:
    """What some differences come from: a listed change, a known bug, or something unknown."""

    id: str
    effect: Effect
    title: str
    text: str
    checks: list[str]
    statuses: list[DiffStatus]
    release: str = ""  # of a listed change
    is_explained: bool = True
    is_brief: bool = False  # it is only counted, unless every difference is asked for
    is_accepted: bool = False


@dataclass(frozen=True)
class Diff:
    old: Environment
    new: Environment
    differences: list[Difference]  # worst first
    compared: int = 0
    failing_on_both: list[str] = field(default_factory=list)
    not_compared: int = 0
    # Checks that look alike on both sides only because one gave no verdict, each with why.
    unjudged: dict[str, str] = field(default_factory=dict)
    causes: list[Cause] = field(default_factory=list)  # worst first
    failing: list[str] = field(default_factory=list)  # the causes that give exit status 1
    command: str = ""  # the user's own, in an upgrade
    notes: list[str] = field(default_factory=list)


Report = list[Run] | Diff
