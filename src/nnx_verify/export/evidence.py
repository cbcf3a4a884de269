"""A finding as a saved report has it, from a run or from a diff."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from nnx_verify.export import ExportError
from nnx_verify.export.order import ABSENT, Order
from nnx_verify.releases.cache import cache_folder
from nnx_verify.report.changelog import flax_changes_between
from nnx_verify.report.migrations import current_recipe
from nnx_verify.report.model import Difference, Environment, Report, ReportError, Run
from nnx_verify.report.storage import FORMAT, load, to_json, write_atomically


@dataclass(frozen=True)
class Evidence:
    order: Order
    environment: Environment  # where it fails, or has changed
    is_news: bool = True  # a failure or a change, as against an observation at rest
    sound: Environment | None = None  # where it does not


@dataclass(frozen=True)
class StoredDiff:
    environments: tuple[Environment, Environment]
    findings: list[Difference]


def last_report() -> Path:
    return cache_folder() / "last" / "report.json"


def remember(report: Report) -> None:
    """Keep a report for `export ID`. A cache that cannot be written costs only that."""
    with suppress(OSError, ReportError):
        last_report().parent.mkdir(parents=True, exist_ok=True)
        write_atomically(last_report(), to_json(report))


def evidence_in(path: Path, id: str) -> Evidence:
    diff = stored_diff(path)
    found = from_diff(diff, id) if diff else from_runs(load(path), id)
    case = found.order.case and current_recipe(found.order.case)
    before = {current_recipe(each): facts for each, facts in found.order.before.items()}
    return replace(found, order=replace(found.order, case=case, before=before))


def stored_diff(path: Path) -> StoredDiff | None:
    try:
        data = json.loads(path.read_bytes())
        if data["kind"] != "diff" or data["format"] not in range(1, FORMAT + 1):
            return None
    except (OSError, ValueError, RecursionError, LookupError, TypeError):
        return None  # `load` says what is wrong with it
    try:
        return msgspec.convert(data, StoredDiff)
    except msgspec.ValidationError as error:
        raise ReportError(f"{path} is damaged: {error}.") from error


def from_diff(diff: StoredDiff, id: str) -> Evidence:
    old, new = diff.environments
    found = next((each for each in diff.findings if each.id == id), None)
    if not found:
        raise ExportError("The diff does not list it.")
    if found.changes:
        # A diff words a missing fact as None, or as "no error".
        before = {
            change.aspect: ABSENT
            if change.kind == "new" or (change.aspect, change.before) == ("raises", "no error")
            else change.before
            for change in found.changes
            if change.case == found.case
        }
        origin = f"The values are those of {place(old)}. They differ on {place(new)}."
        first = next(change for change in found.changes if change.case == found.case)
        listed = flax_changes_between(old.flax, new.flax)
        fitting = (
            x.id for x in listed if x.check and x.explains(id, f"{first.case} {first.aspect}")
        )
        order = Order(id, None, {found.case or "": before}, next(fitting, ""), origin)
        return Evidence(order, new, sound=old)
    for status, side, other in ((found.after, new, old), (found.before, old, new)):
        if status in ("failed", "known"):
            order = Order(id, found.case, origin=f"It fails on {place(side)}.")
            return Evidence(order, side, sound=other)
    raise ExportError(f"The diff has it as {found.status}, with no failure and no changed value.")


def from_runs(runs: list[Run], id: str) -> Evidence:
    found = [(f, run.environment) for run in runs for f in run.findings if f.id == id]
    for status in ("failed", "known"):
        for finding, side in found:
            if finding.status == status:
                return Evidence(Order(id, finding.case, origin=f"It fails on {place(side)}."), side)
    for finding, side in found:
        if finding.observed:
            origin = f"The values are those of {place(side)}."
            return Evidence(Order(id, before=finding.observed, origin=origin), side, is_news=False)
        if finding.known_failure:  # fixed there, but its pinned case still makes a test
            return Evidence(Order(id), side, is_news=False)
    if found:
        raise ExportError(f"The report has it as {found[0][0].status}, with no failing case.")
    raise ExportError("The report does not list it.")


def place(environment: Environment) -> str:
    options = environment.target.split(",")[1:]
    flags = [each for each in options if each.startswith(("flax_", "nnx_"))]
    return ", ".join([environment.versions, *flags])


def flags_note(flags: Sequence[str]) -> str:
    return f"The target had {' and '.join(flags)}, which this file does not set." if flags else ""
