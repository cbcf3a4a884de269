"""The list of changes: what each Flax release did to users' programs, and what to do about it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Literal

import msgspec
from packaging.version import Version

# What becomes of a program that relied on the old behaviour.
Effect = Literal["silent", "raises", "deprecated", "fixed", "added"]


@dataclass(frozen=True)
class FlaxChange:
    """One thing that Flax did in one release."""

    id: str
    release: str
    effect: Effect
    summary: str  # one sentence, in Flax's own terms
    remedy: str = ""  # one sentence
    before: str = ""  # code for the release before
    after: str = ""  # code that does the same from `release` on
    evidence: tuple[str, ...] = ()  # the laws and observed values that show it

    def lies_between(self, old: str, new: str) -> bool:
        """Whether one of two Flax versions has this change and the other does not."""
        earlier, later = sorted(Version(Version(each).base_version) for each in (old, new))
        return earlier < Version(self.release) <= later


@cache
def flax_changes() -> Mapping[str, FlaxChange]:
    """Every change by its id, oldest first."""
    lists = [file for file in files(__name__).iterdir() if file.name.endswith(".toml")]
    tables = msgspec.toml.decode("\n".join(file.read_text("utf-8") for file in lists))
    changes = [msgspec.convert({"id": id, **table}, FlaxChange) for id, table in tables.items()]
    return {each.id: each for each in sorted(changes, key=lambda each: Version(each.release))}


def flax_changes_between(old: str, new: str) -> list[FlaxChange]:
    return [each for each in flax_changes().values() if each.lies_between(old, new)]
