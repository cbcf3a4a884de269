"""A diff as release notes: its causes under headings, worst first."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from nnx_verify.report.model import Cause, Diff, Effect
from nnx_verify.report.sentences import count, listing

HEADINGS: dict[Effect, str] = {
    "silent": "Silent changes to results and checkpoints",
    "raises": "Code that now raises",
    "bug": "New bugs",
    "deprecated": "Deprecations",
    "fixed": "Fixes",
    "added": "Additions",
    "minor": "Other differences",
}
# What is told in one line for all its causes.
IN_BRIEF: dict[Effect, str] = {
    "bug": "Known bugs in what the old release lacks",
    "fixed": "Known bugs that are gone",
    "added": "What can be checked, or called, only now",
    "minor": "Of little consequence",
}


@dataclass(frozen=True)
class Entry:
    status: str
    id: str
    text: str
    section: str = ""
    title: str = ""  # a sentence in the place of the status and the id


def story(diff: Diff) -> Iterator[Entry]:
    causes = [cause for cause in diff.causes if not cause.is_accepted]
    for cause in causes:
        if not cause.is_explained:
            yield entry(cause, "Not explained by the list of changes")
    for effect in get_args(Effect):
        own = [cause for cause in causes if cause.effect == effect and cause.is_explained]
        yield from (entry(cause, HEADINGS[effect]) for cause in own if not cause.is_brief)
        if brief := [cause for cause in own if cause.is_brief]:
            checks = count(len({id for cause in brief for id in cause.checks}), "check")
            title = f"{IN_BRIEF[effect]} ({checks}): {listing((x.id for x in brief), 4)}."
            yield Entry(brief[0].statuses[0], "", "", HEADINGS[effect], title)


def entry(cause: Cause, section: str) -> Entry:
    release = f"{cause.release}: " * bool(cause.release)
    title = f"{release}{cause.title} [{cause.id}, {count(len(cause.checks), 'check')}]"
    return Entry(cause.statuses[0], cause.id, cause.text, section, title if cause.title else "")
