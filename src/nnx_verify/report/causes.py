"""A diff's differences by cause: a listed change, a known bug, or what they have in common."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from nnx_verify.report.changelog import FlaxChange
from nnx_verify.report.model import Cause, Change, Diff, Difference, Effect
from nnx_verify.report.sentences import count, describe, listing

SELF_EXPLAINING = {
    "api.public_names": "Public names are gone.",
    "api.signatures": "Parameters are gone, or have moved.",
    "api.deprecated_names": "Names still import, but are deprecated.",
}
MOST_IN_FULL = 3  # checks of a cause that no entry explains


@dataclass(frozen=True, eq=False)
class Clue:
    """A law with another status, or one observed value that differs."""

    difference: Difference
    change: Change | None = None

    @property
    def text(self) -> str:
        return f"{self.change.case} {self.change.aspect}" if self.change else self.difference.detail

    def shows(self, listed: FlaxChange) -> bool:
        """What is merely new is no sign that something else has gone."""
        is_new = self.change and self.change.kind == "new" and self.difference.id.startswith("api.")
        return listed.explains(self.difference.id, self.text) and not is_new

    @property
    def bug(self) -> str:
        """The known bug behind a law's new status."""
        sides = (self.difference.before, self.difference.after)
        pattern = r"@([\w-]+)$|Known failure ([\w-]+):|shows a known failure: ([\w-]+)"
        found = re.search(pattern, self.difference.id) or re.search(pattern, self.text)
        is_listed = found and not self.change and "failed" not in sides
        return next(filter(None, found.groups())) if found and is_listed else ""

    @property
    def effect(self) -> Effect:
        difference, change = self.difference, self.change
        if not change:
            if difference.after in ("failed", "known"):
                return "minor" if difference.impact == "minor" else "bug"
            if difference.after == "passed":
                return "fixed" if difference.status == "fixed" else "added"
            return "minor" if difference.impact == "minor" else "raises"
        raised, raises = (is_error(change, side) for side in (change.before, change.after))
        if re.search("^deprecated|Warning$", str(change.after)) and not raised:
            return "deprecated"
        if raised or (change.kind == "new" and "alias" not in str(change.after)):
            return "added"
        if difference.id == "api.default_values" and change.kind != "altered":
            return "minor"  # the parameter has gone, as `api.signatures` tells
        if raises or difference.impact == "loud":
            return "raises"
        return "silent" if difference.impact == "silent" else "minor"


def is_error(change: Change, value: object) -> bool:
    if change.aspect == "raises":
        return value not in ("no error", None)
    return isinstance(value, str) and value.startswith("raises ")


def explained(diff: Diff, changes: Sequence[FlaxChange]) -> Diff:
    """An entry of the list is reported only if some difference shows it."""
    groups: dict[object, list[Clue]] = defaultdict(list)
    for difference in diff.differences:
        mine = [change for change in changes if change.may_explain(difference.id)]
        for clue in [Clue(difference, each) for each in difference.changes] or [Clue(difference)]:
            shown = [change for change in mine if clue.shows(change)]
            for change in shown:
                groups[change].append(clue)
            if not shown:
                is_harmless = clue.effect in ("added", "fixed", "minor", "deprecated")
                is_routine = clue.bug or is_harmless or difference.id in SELF_EXPLAINING
                groups[(clue.effect, clue.bug) if is_routine else None].append(clue)
    causes = [listed(change, groups.pop(change)) for change in changes if change in groups]
    causes += map(unlisted, by_likeness(groups.pop(None, [])))
    causes += routine(groups)
    return replace(
        diff, causes=sorted(causes, key=lambda each: get_args(Effect).index(each.effect))
    )


def cause_of(clues: list[Clue], id: str, effect: Effect, title: str, *lines: str) -> Cause:
    checks = list(dict.fromkeys(clue.difference.id for clue in clues))
    statuses = sorted({clue.difference.status for clue in clues})
    return Cause(id, effect, title, "\n".join(filter(None, lines)), checks, statuses)


def told(clues: list[Clue]) -> dict[str, str]:
    """What these clues show, by check."""
    by_check: dict[str, list[Clue]] = defaultdict(list)
    for clue in clues:
        by_check[clue.difference.id].append(clue)
    return {
        id: f"{own[0].difference.statement}\n{describe([x.change for x in own if x.change])}"
        if own[0].change
        else own[0].difference.detail
        for id, own in by_check.items()
    }


def listed(change: FlaxChange, clues: list[Clue]) -> Cause:
    clues = sorted(clues, key=lambda clue: change.rank_of(clue.difference.id, clue.text))
    seen = [text for id, text in told(clues).items() if id.startswith("subjects.")]
    if change.effect == "silent" and not seen and clues[0].change:
        seen = [f"Seen: {describe([clues[0].change]).splitlines()[0]}"]
    cause = cause_of(clues, change.id, change.effect, change.summary, *seen[:1], change.advice)
    if change.is_rare and not any(id.startswith("subjects.") for id in cause.checks):
        results = seen[:1] * (cause.checks[0] == "calls.results")
        cause = replace(
            cause, title=f"{change.summary} {change.remedy}".strip(), text="".join(results)
        )
    return replace(cause, release=change.release)


def unlisted(clues: list[Clue]) -> Cause:
    clues = sorted(clues, key=lambda clue: get_args(Effect).index(clue.effect))
    (first, text), *others = told(clues).items()
    lines, seen = [text], {law_of(first)}
    for id, text in list(others):
        if law_of(id) not in seen and len(seen) < MOST_IN_FULL and not id.startswith("subjects."):
            seen.add(law_of(id))
            others.remove((id, text))
            lines.append(f"Also {id}: {text.partition(chr(10) * 2 + 'Flax ')[0]}")
    if others:
        lines.append(f"Likewise in {count(len(others), 'more check')}: {listing(dict(others))}.")
    return replace(cause_of(clues, first, clues[0].effect, "", *lines), is_explained=False)


def law_of(id: str) -> str:
    return re.sub(r"\[.*\]", "", id)


def traits(clue: Clue) -> Iterator[tuple[str, ...]]:
    """What a clue may have in common with others of its cause, most telling first."""
    difference, change = clue.difference, clue.change
    if difference.after == "skipped":  # one broken factory skips every law of its subject
        yield "skipped", *re.findall(r"\[.*\]", difference.id)
        return
    if error := re.search(r"(?m)^\w+(Error|Exception): .{1,60}", "" if change else clue.text):
        yield "error", re.sub(r"\d+|'\w*'", "", error[0])
    yield "law", law_of(difference.id)
    layer = re.search(r'(?:\[|name="|nnx\.)([A-Z]\w+)', f"{difference.id} {change and clue.text}")
    if layer and not difference.id.startswith("subjects."):
        yield "layer", layer[1]


def by_likeness(clues: list[Clue]) -> Iterator[list[Clue]]:
    """Each time, the trait that the most checks share."""
    known = {clue: list(traits(clue)) for clue in clues}
    while known:
        sharing: dict[tuple[str, ...], list[Clue]] = defaultdict(list)
        for clue, own in known.items():
            for trait in own:
                sharing[trait].append(clue)
        group = max(sharing.values(), key=lambda group: len({x.difference.id for x in group}))
        for clue in set(group):
            del known[clue]
        yield group


def routine(groups: dict[object, list[Clue]]) -> Iterator[Cause]:
    """Known bugs that come or go, and what harms no program."""
    for clues in groups.values():
        effect, bug = clues[0].effect, clues[0].bug
        observed = [clue for clue in clues if clue.change]
        if bug and effect in ("bug", "fixed"):
            said = (re.search(r"Known failure [\w-]+: (.*)", clue.text) for clue in clues)
            cause = cause_of(clues, bug, effect, next((x[1] for x in said if x), bug))
            yield replace(cause, is_brief=effect == "fixed" or cause.statuses == ["added"])
            continue
        for id, text in told(observed).items():
            own = [clue for clue in observed if clue.difference.id == id]
            cause = cause_of(own, id, effect, "", text)
            if id in SELF_EXPLAINING and effect in ("raises", "deprecated"):
                cause = replace(cause, title=SELF_EXPLAINING[id], text=names_in(own))
            yield replace(
                cause, is_brief=effect in ("added", "minor") and not id.startswith("subjects.")
            )
        for law in dict.fromkeys(law_of(clue.difference.id) for clue in clues if not clue.change):
            own = [x for x in clues if not x.change and law_of(x.difference.id) == law]
            first = own[0].difference
            cause = cause_of(own, first.id, effect, "", first.detail.partition("\n\n")[0])
            yield replace(cause, is_brief=effect != "fixed")


def names_in(clues: list[Clue]) -> str:
    changes = [replace(clue.change, case="") for clue in clues if clue.change]
    if clues[0].effect == "deprecated":
        return "\n".join(f"{change.aspect} is {change.after}." for change in changes)
    return describe(changes)
