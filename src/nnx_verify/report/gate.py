"""Which causes a team has accepted, and which of the rest fail its build."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from nnx_verify.report.model import Cause, Diff
from nnx_verify.report.sentences import count, listing
from nnx_verify.report.text import matches


@dataclass(frozen=True)
class Gate:
    fail_on: Collection[str]
    accepted: Sequence[str] = ()  # ids of causes, or patterns that cover all their checks

    def applied_to(self, diff: Diff) -> Diff:
        causes = [replace(each, is_accepted=bool(self.accepting(each))) for each in diff.causes]
        notes = list(diff.notes)
        if taken := [cause.id for cause in causes if cause.is_accepted]:
            notes.append(f"Accepted {count(len(taken), 'cause')}: {listing(taken)}.")
        used = {entry for cause in causes for entry in self.accepting(cause)}
        if diff.compared and (stale := [each for each in self.accepted if each not in used]):
            notes.append(f"Accepted, but no longer applies: {listing(stale, len(stale))}.")
        failing = [
            cause.id
            for cause in causes
            if not (cause.is_accepted or set(cause.statuses).isdisjoint(self.fail_on))
        ]
        return replace(diff, causes=causes, notes=notes, failing=failing)

    def accepting(self, cause: Cause) -> set[str]:
        """The name of a cause that nothing explains is that of a check, and covers only that."""
        if cause.is_explained and (named := {x for x in self.accepted if matches(cause.id, x)}):
            return named
        covering = [{x for x in self.accepted if matches(id, x)} for id in cause.checks]
        return set[str]().union(*covering) if all(covering) else set()
