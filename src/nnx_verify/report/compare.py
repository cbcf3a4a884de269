"""The differences between two runs, worst first."""

import re
from collections import defaultdict
from operator import add
from typing import get_args

from nnx_verify.report.causes import explained
from nnx_verify.report.changelog import flax_changes_between
from nnx_verify.report.changes import changes_between
from nnx_verify.report.finding import Finding, Impact
from nnx_verify.report.gate import Gate
from nnx_verify.report.model import Diff, Difference, DiffStatus, Environment, Run
from nnx_verify.report.sentences import describe

STRICT = Gate(fail_on=get_args(DiffStatus))
# A pair of statuses that is not here is no difference. None: that side's suite lacks the id.
TRANSITIONS: dict[tuple[str | None, str | None], tuple[DiffStatus, Impact, str]] = {
    ("passed", "failed"): ("broke", "loud", "It held, and now it fails."),
    ("passed", "known"): ("broke", "loud", "It held, and now a known Flax bug breaks it."),
    ("passed", "skipped"): ("removed", "loud", "It held, and now it cannot be checked."),
    ("passed", None): ("removed", "minor", "It held, and the new run does not have it."),
    ("failed", "passed"): ("fixed", "minor", "It failed, and now it holds."),
    ("failed", "known"): ("changed", "minor", "It still fails, now as a known failure."),
    ("failed", "skipped"): ("removed", "loud", "It failed, and now it cannot be checked."),
    ("failed", None): ("removed", "minor", "It failed, and the new run does not have it."),
    ("known", "passed"): ("fixed", "minor", "A known Flax bug broke it, and now it holds."),
    ("known", "failed"): ("changed", "loud", "It still fails, but no longer as a known failure."),
    ("known", "skipped"): ("removed", "loud", "A known failure can no longer be checked."),
    ("known", None): ("removed", "minor", "The new run does not have this known failure."),
    ("skipped", "passed"): ("added", "minor", "It could not be checked, and now it holds."),
    ("skipped", "failed"): ("added", "loud", "It could not be checked, and now it fails."),
    ("skipped", "known"): ("added", "loud", "It can now be checked, and has a known Flax bug."),
    (None, "passed"): ("added", "minor", "The old run does not have it. It holds."),
    (None, "failed"): ("added", "loud", "The old run does not have it. It fails."),
    (None, "known"): ("added", "minor", "The old run does not have this known failure."),
}


def compare(old: Run, new: Run, *, use_list: bool = True, gate: Gate = STRICT) -> Diff:
    if old.environment.problem or new.environment.problem:
        return Diff(old.environment, new.environment, [])
    before = {finding.id: finding for finding in old.findings}
    after = {finding.id: finding for finding in new.findings}
    # What one side chose not to run has not changed. A new failure is never dropped, though.
    failing = {id for id, finding in after.items() if finding.status == "failed"}
    left_out = (set(old.environment.not_run) - failing) | set(new.environment.not_run)
    ids = sorted((before.keys() | after.keys()) - left_out)
    same_cases = _draws(old.environment) == _draws(new.environment)
    differences = [
        difference
        for id in ids
        if (difference := _difference(id, before.get(id), after.get(id), same_cases))
    ]
    on_both = sorted(id for id in failing & before.keys() if before[id].status == "failed")
    unjudged = {id: before[id].detail for id in on_both if id in old.environment.no_verdict}
    unjudged |= {id: after[id].detail for id in on_both if id in new.environment.no_verdict}
    blind, moved = set[str](), {each.id for each in differences}
    for group in _by_subject(ids):
        findings = [side[id] for side in (after, before) for id in group if id in side]
        if not any(map(_shows_something, findings)) and not moved & set(group):
            cause = min(findings, key=lambda each: (each.status != "failed", bool(each.observed)))
            reason = f"Nothing of this subject could be compared, on either side.\n{cause.detail}"
            unjudged[cause.id] = "\n".join([reason, *map(str, cause.observed.values())])
            blind |= set(group)
    diff = Diff(
        old.environment,
        new.environment,
        sorted(differences, key=_rank),
        compared=len((old.checked | new.checked) - left_out - blind - unjudged.keys()),
        failing_on_both=on_both,
        unjudged=unjudged,
        not_compared=len((old.checked | new.checked) & left_out),
    )
    changes = flax_changes_between(old.environment.flax, new.environment.flax) if use_list else []
    return gate.applied_to(explained(diff, changes))


def _by_subject(ids: list[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for id in ids:
        if subject := re.match(r"subjects\.[^[]*\[(.*)\]", id, re.DOTALL):
            groups[subject[1]].append(id)
    return list(groups.values())


def _shows_something(finding: Finding) -> bool:
    only_errors = finding.observed and all(
        {*each} == {"raises"} for each in finding.observed.values()
    )
    return finding.status == "passed" and not only_errors


def _draws(environment: Environment) -> list[object]:
    return [environment.settings.get(name) for name in ("nnx-profile", "nnx-seed", "nnx-case")]


def _difference(
    id: str, old: Finding | None, new: Finding | None, same_cases: bool
) -> Difference | None:
    if old and new and old.status == new.status == "passed":
        return _changed_observation(old, new, same_cases)
    statuses = (old.status if old else None, new.status if new else None)
    if statuses not in TRANSITIONS:
        return None
    status, impact, sentence = TRANSITIONS[statuses]
    sides = [side for side in (new, old) if side]
    # The side that did not pass is the one with something to say.
    witness = next((side for side in sides if side.status != "passed"), sides[0])
    evidence = "" if witness.status == "passed" else witness.detail
    if evidence and witness is old:
        evidence = f"Before: {evidence}"
    detail = f"{sentence}\n{evidence}".strip()
    return Difference(id, status, detail, witness.statement, impact, *statuses, witness.case)


def _changed_observation(old: Finding, new: Finding, same_cases: bool) -> Difference | None:
    before, after = old.observed, new.observed
    if not same_cases and before.keys() & after.keys():
        before = {case: aspects for case, aspects in before.items() if case in after}
        after = {case: after[case] for case in before}
    allowances = {
        aspect: list(map(add, old.allowance[aspect], new.allowance[aspect]))
        for aspect in old.allowance.keys() & new.allowance.keys()
    }
    changes = changes_between(before, after, min(old.noise, new.noise), allowances)
    if not old.allowance:  # a report from before every entry was recorded
        changes = [each for each in changes if each.aspect not in new.allowance]
    if not changes:
        return None
    worst = next((change for change in changes if change.kind != "new"), None)
    impact = (new.impact or old.impact or "silent") if worst else "minor"
    detail = f"{new.statement}\n{describe(changes)}".strip()
    case = (worst or changes[0]).case
    return Difference(
        new.id, "changed", detail, new.statement, impact, old.status, new.status, case, changes
    )


def _rank(difference: Difference) -> tuple[object, ...]:
    kinds = {change.kind for change in difference.changes}
    return (
        difference.status != "broke",
        get_args(Impact).index(difference.impact),
        ("broke", "changed", "removed", "fixed", "added").index(difference.status),
        "numbers" not in kinds,
        "altered" not in kinds,
    )
