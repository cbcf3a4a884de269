"""The list of changes: what each Flax release did to users' programs, and what to do about it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from textwrap import indent

import msgspec
from packaging.version import Version

from nnx_verify.report.model import Effect
from nnx_verify.report.text import matches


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
    setup: str = ""  # makes `before` and `after` into programs, together with `check`
    check: str = ""  # an assertion that the old behaviour holds
    is_rare: bool = False  # few programs meet it, so a diff gives it one line
    # What shows it: "ID", or "ID: words" for the values whose case and aspect have those words.
    evidence: tuple[str, ...] = ()

    def program(self, code: str) -> str:
        code = indent(code, " " * 8 * self.setup.endswith(":"))  # in a constructor
        return "\n".join(filter(None, [self.setup, code, f"assert {self.check}"]))

    def may_explain(self, id: str) -> bool:
        return any(matches(id, each.partition(": ")[0]) for each in self.evidence)

    def rank_of(self, id: str, text: str) -> int:
        """The position of the first evidence that fits, or else their number."""
        for position, each in enumerate(self.evidence):
            pattern, _, words = each.partition(": ")
            if matches(id, pattern) and matches(text, f"*{words}*"):
                return position
        return len(self.evidence)

    def explains(self, id: str, text: str) -> bool:
        return self.rank_of(id, text) < len(self.evidence)

    @property
    def advice(self) -> str:
        before, after = (
            code.replace(":\n    ", ": ").replace("\n", "; ") for code in (self.before, self.after)
        )
        return f"{self.remedy} {f'`{before}` -> `{after}`' * bool(before)}".strip()


@cache
def flax_changes() -> Mapping[str, FlaxChange]:
    """Every change by its id, oldest first."""
    lists = [file for file in files(__name__).iterdir() if file.name.endswith(".toml")]
    tables = msgspec.toml.decode("\n".join(file.read_text("utf-8") for file in lists))
    changes = [msgspec.convert({"id": id, **table}, FlaxChange) for id, table in tables.items()]
    return {each.id: each for each in sorted(changes, key=lambda each: Version(each.release))}


def flax_changes_between(old: str | None, new: str | None) -> list[FlaxChange]:
    """The changes that `new` has and `old` has not."""
    if not (old and new):
        return []
    earlier, later = (Version(Version(each).base_version) for each in (old, new))
    return [each for each in flax_changes().values() if earlier < Version(each.release) <= later]
