"""What every renderer says of a report, before it is given a format."""

import re
import shlex
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import get_args

from nnx_verify.report.finding import Finding, Status
from nnx_verify.report.model import Diff, DiffStatus, Environment, Report, Run
from nnx_verify.report.sentences import count, listing
from nnx_verify.report.story import Entry, story

WORTH_A_LOOK = re.compile(r"^Cannot tell: ", re.MULTILINE)


@dataclass(frozen=True)
class Outline:
    title: str
    verdict: str
    sides: list[tuple[Environment, str]]  # each with its tally, or its role in a diff
    entries: list[Entry]  # worst first
    notes: list[str] = field(default_factory=list)
    caveat: str = ""  # to be read before the rest


def outline(report: Report, *, every_check: bool = False) -> Outline:
    return _of_diff(report, every_check) if isinstance(report, Diff) else _of_runs(report)


def is_fixed(finding: Finding) -> bool:
    return finding.status == "passed" and finding.detail.startswith("Fixed:")


def _tally(statuses: list[str], order: tuple[str, ...]) -> str:
    times = Counter(statuses)
    return ", ".join(f"{times[status]} {status}" for status in order if times[status])


def _problems(environments: list[Environment]) -> list[Entry]:
    return [
        Entry(each.problem.kind, each.name, each.problem.message)
        for each in environments
        if each.problem
    ]


def _of_runs(runs: list[Run]) -> Outline:
    problems = _problems([run.environment for run in runs])
    failures = _across(runs, "failed")
    verdicts = []
    if failures:
        verdicts.append(f"{count(len(failures), 'check')} failed.")
    if problems:
        verdicts.append(f"{count(len(problems), 'target')} could not be checked in full.")
    if not verdicts:
        checked = any(run.checked for run in runs)
        verdicts.append("No new failures." if checked else "Nothing was checked.")
    sides = [
        (run.environment, _tally([each.status for each in run.findings], get_args(Status)))
        for run in runs
    ]
    notes = [
        f"This is shard {shard[0]}/{shard[1]}: `nnx-verify merge` gives the whole verdict."
        for shard in {run.environment.shard for run in runs}
        if shard
    ]
    still = [each for run in runs for each in run.findings if each.status == "known"]
    pinned = {each.id.partition("@")[0] for each in still if each.known_failure}
    if known := {each.known_failure or each.id for each in still} - pinned:
        notes.append(f"Known Flax bugs, still there: {listing(sorted(known))}.")
    entries = problems + failures + _across(runs, "fixed")
    if not any(run.checked for run in runs):
        entries += _across(runs, "skipped")
    else:
        entries += [each for each in _across(runs, "skipped") if WORTH_A_LOOK.search(each.text)]
    return Outline("nnx-verify run", " ".join(verdicts), sides, entries, notes)


def _across(runs: list[Run], status: str) -> list[Entry]:
    """One entry for each id with this status, however many targets share it."""
    where: dict[str, list[tuple[Environment, Finding]]] = defaultdict(list)
    for run in runs:
        for finding in run.findings:
            if status == ("fixed" if is_fixed(finding) else finding.status):
                where[finding.id].append((run.environment, finding))
    entries = []
    for id, places in where.items():
        environment, finding = places[-1]
        lines = [finding.detail]
        if len(runs) > 1:
            lines.insert(0, f"On {', '.join(each.name for each, _ in places)}.")
        if status == "failed" and environment.target not in ("", "installed"):
            lines += _rerun(environment, finding)
        entries.append(Entry(status, id, "\n".join(lines)))
    return entries


def _rerun(environment: Environment, finding: Finding) -> list[str]:
    """A finding's own pytest command would run on the installed Flax, not on this target."""
    if finding.id.startswith(("collection.", "subjects.")):
        return []
    command = ["nnx-verify", "run", environment.target, "--", "--nnx-law", finding.id]
    flags = environment.settings.get("nnx-flax-config", [])
    command += [f"--nnx-flax-config={flag}" for flag in flags if flag not in environment.target]
    if finding.case and not finding.known_failure:
        command += ["--nnx-case", finding.case]
    return [f"On this target: {shlex.join(command)}"]


def _of_diff(diff: Diff, every_check: bool) -> Outline:
    problems = _problems([diff.old, diff.new])
    statuses: list[str] = [difference.status for difference in diff.differences]
    if problems or not diff.compared:
        verdict = "Nothing was compared."
    elif diff.command:
        verdict = _of_upgrade(diff)
    elif statuses:
        tally = _tally(statuses, get_args(DiffStatus))
        verdict = (
            f"{count(len(statuses), 'difference')} in {count(diff.compared, 'check')}: {tally}."
        )
    else:
        verdict = f"No differences in {count(diff.compared, 'check')}."
    if diff.unjudged:
        verdict += f" {count(len(diff.unjudged), 'check')} gave no verdict."
    command = "upgrade" if diff.command else "diff"
    title = f"nnx-verify {command}: {diff.old.name} -> {diff.new.name}"
    unjudged = [Entry("failed", id, reason) for id, reason in diff.unjudged.items()]
    entries, notes = [*problems, *unjudged, *story(diff)], _notes(diff)
    if every_check:
        entries += [Entry(x.status, x.id, x.detail, "Every difference") for x in diff.differences]
    elif not diff.command and any(len(x.checks) > 1 or x.is_brief for x in diff.causes):
        notes.append("--all shows each check.")
    sides = [(diff.old, "old"), (diff.new, "new")]
    return Outline(title, verdict, sides, entries, notes, "".join(_also(diff, "Python")))


def _of_upgrade(diff: Diff) -> str:
    left = [
        x for x, cause in zip(diff.differences, diff.causes, strict=True) if not cause.is_accepted
    ]
    if harmful := [each for each in left if each.status != "deprecated"]:
        lines = count(len({place for each in harmful for place in each.locations}), "line")
        return f"Not ready for {diff.new.name}: {count(len(harmful), 'change')}, at {lines}."
    but = ", but for deprecations" if left else ", but for what is accepted" * bool(diff.causes)
    return f"The command does the same under {diff.new.name}{but}."


def _also(diff: Diff, *names: str) -> list[str]:
    pairs = {name: (diff.old.parts[name], diff.new.parts[name]) for name in names}
    return [
        f"{name} differs too ({before} -> {after}), and may be the cause of a difference."
        for name, (before, after) in pairs.items()
        if before and after and before != after
    ]


def _notes(diff: Diff) -> list[str]:
    old, new = diff.old, diff.new
    # In an upgrade, the other packages matter only to what the list does not explain.
    is_open = not diff.command or any(
        not cause.release and cause.effect != "deprecated" for cause in diff.causes
    )
    notes = [*diff.notes, *_also(diff, "JAX", "Optax", "Orbax") * is_open]
    profiles = [side.settings.get("nnx-profile") for side in (old, new)]
    if all(profiles) and profiles[0] != profiles[1]:
        notes.append(f"The profiles differ ({' -> '.join(map(str, profiles))}), so the cases do.")
    if diff.failing_on_both:
        notes.append(f"Failing on both sides: {listing(diff.failing_on_both)}.")
    if diff.not_compared:
        notes.append(f"Not compared, as one side left it out: {count(diff.not_compared, 'check')}.")
    return notes
