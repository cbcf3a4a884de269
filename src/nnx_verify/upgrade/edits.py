"""Lines to edit, and the findings that they make: one for each cause."""

import linecache
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nnx_verify.recording.plan import Event
from nnx_verify.report.changelog import FlaxChange
from nnx_verify.report.finding import Impact
from nnx_verify.report.model import Cause, Difference, DiffStatus, Effect

STATUSES: dict[Effect, tuple[DiffStatus, Impact]] = {
    "silent": ("changed", "silent"),
    "raises": ("broke", "loud"),
    "deprecated": ("deprecated", "minor"),
}
STATEMENT = "The command does the same under both releases."


@dataclass(frozen=True)
class Edit:
    id: str  # of a listed change, or of what was seen
    effect: Effect
    event: Event
    text: str


def source_at(project: Path, place: str) -> str:
    file, _, number = place.rpartition(":")
    return linecache.getline(str(project / file), int(number)).strip() if file else ""


def findings(
    edits: list[Edit], changes: Sequence[FlaxChange], project: Path
) -> tuple[list[Difference], list[Cause]]:
    groups: dict[tuple[str, Effect, FlaxChange | None], list[Edit]] = defaultdict(list)
    for edit in sorted(edits, key=lambda edit: list(STATUSES).index(edit.effect)):
        fitting = (
            x for x in changes if x.id == edit.id or x.explains(f"upgrade.{edit.id}", edit.text)
        )
        change = next(fitting, None)
        groups[change.id if change else edit.id, edit.effect, change].append(edit)
    found, causes = [], []
    for (name, effect, change), group in groups.items():
        places = sorted({edit.event.line for edit in group} - {""}, key=in_order)
        id, text = f"upgrade.{name}", text_of(group, places, change, project)
        (status, impact), after = STATUSES[effect], "failed" if effect == "raises" else "passed"
        found.append(
            Difference(id, status, text, STATEMENT, impact, "passed", after, locations=places)
        )
        causes.append(
            Cause(name, effect, "", text, [id], [status], change.release if change else "")
        )
    return found, causes


def in_order(place: str) -> tuple[str, int]:
    file, _, number = place.rpartition(":")
    return file, int(number)


def text_of(edits: list[Edit], places: list[str], change: FlaxChange | None, project: Path) -> str:
    lines = []
    for line in places:
        lines.append(f"{line}: {source_at(project, line)}")
        if inner := sorted({x.event.place for x in edits if x.event.line == line} - {line}):
            lines.append(f"  through {', '.join(inner)}, in a dependency")
    # Flax's errors and warnings say at length what the list says in a sentence.
    seen = [edit.text for edit in edits if not change or edit.effect == "silent"]
    lines += list(dict.fromkeys(seen))[:6]
    lines += [f"Flax {change.release}: {change.summary}", change.advice] if change else []
    return "\n".join(lines)
