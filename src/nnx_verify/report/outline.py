"""What every renderer says of a report, before it is given a format."""

import re
import shlex
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import get_args

from nnx_verify.report.finding import Finding, Status
from nnx_verify.report.model import Diff, Difference, DiffStatus, Environment, Report, Run
from nnx_verify.report.sentences import count, listing

WORTH_A_LOOK = re.compile(r"^Cannot tell: ", re.MULTILINE)


@dataclass(frozen=True)
class Entry:
    status: str
    id: str
    text: str


@dataclass(frozen=True)
class Outline:
    title: str
    verdict: str
    sides: list[tuple[Environment, str]]  # each with its tally, or its role in a diff
    entries: list[Entry]  # worst first
    notes: list[str] = field(default_factory=list)
    caveat: str = ""  # to be read before the rest


def outline(report: Report) -> Outline:
    return _of_diff(report) if isinstance(report, Diff) else _of_runs(report)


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
    if known := {
        each.known_failure or each.id
        for run in runs
        for each in run.findings
        if each.status == "known"
    }:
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


def _of_diff(diff: Diff) -> Outline:
    problems = _problems([diff.old, diff.new])
    statuses: list[str] = [difference.status for difference in diff.differences]
    if problems or not diff.compared:
        verdict = "Nothing was compared."
    elif statuses:
        tally = _tally(statuses, get_args(DiffStatus))
        verdict = (
            f"{count(len(statuses), 'difference')} in {count(diff.compared, 'check')}: {tally}."
        )
    else:
        verdict = f"No differences in {count(diff.compared, 'check')}."
    if diff.unjudged:
        verdict += f" {count(len(diff.unjudged), 'check')} gave no verdict."
    title = f"nnx-verify diff: {diff.old.name} -> {diff.new.name}"
    unjudged = [Entry("failed", id, reason) for id, reason in diff.unjudged.items()]
    entries = problems + unjudged + _by_cause(diff.differences)
    sides = [(diff.old, "old"), (diff.new, "new")]
    return Outline(title, verdict, sides, entries, _notes(diff), "".join(_also(diff, "Python")))


def _also(diff: Diff, *names: str) -> list[str]:
    pairs = {name: (diff.old.parts[name], diff.new.parts[name]) for name in names}
    return [
        f"{name} differs too ({before} -> {after}), and may be the cause of a difference."
        for name, (before, after) in pairs.items()
        if before and after and before != after
    ]


def _notes(diff: Diff) -> list[str]:
    old, new = diff.old, diff.new
    notes = _also(diff, "JAX", "Optax", "Orbax")
    profiles = [side.settings.get("nnx-profile") for side in (old, new)]
    if all(profiles) and profiles[0] != profiles[1]:
        notes.append(f"The profiles differ ({' -> '.join(map(str, profiles))}), so the cases do.")
    if diff.failing_on_both:
        notes.append(f"Failing on both sides: {listing(diff.failing_on_both)}.")
    if diff.not_compared:
        notes.append(f"Not compared, as one side left it out: {count(diff.not_compared, 'check')}.")
    return notes


def _by_cause(differences: list[Difference]) -> list[Entry]:
    """One entry for a law that moved in the same way on many subjects, or for one known bug."""
    causes: dict[object, list[Difference]] = defaultdict(list)
    for each in differences:
        law, _, bug = re.sub(r"\[.*\]", "", each.id).partition("@")
        ways = frozenset(
            change.kind if change.kind in ("numbers", "new") else _way(change.aspect, change.after)
            for change in each.changes
        )
        # Checks that merely arrive, or that the new run lacks, need no entry each.
        routine = each.after is None or (each.status == "added" and each.after == "passed")
        cause: object = each.status if routine else (bug or law, each.before, each.after, ways)
        if each.after == "skipped":  # one broken factory skips every law of its subject
            cause = (each.status, tuple(re.findall(r"\[.*\]", each.id)))
        causes[cause].append(each)
    entries = []
    for first, *others in causes.values():
        text = first.detail
        if others:
            more = count(len(others), "more check")
            text += f"\nLikewise in {more}: {listing(each.id for each in others)}."
        entries.append(Entry(first.status, first.id, text))
    return entries


def _way(aspect: str, after: object) -> tuple[str, str]:
    return aspect, str(after)
