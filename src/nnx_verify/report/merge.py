"""Joins saved runs: the shards of a target become one run, and targets stand side by side."""

from collections import Counter, defaultdict
from dataclasses import replace

from nnx_verify.report.model import ReportError, Run
from nnx_verify.report.sentences import listing

SELECTION = {"nnx-law", "keyword", "markexpr", "deselect"}


def merge(runs: list[Run]) -> list[Run]:
    by_target: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_target[run.environment.name].append(run)
    return [_join(target, shards) for target, shards in by_target.items()]


def _join(target: str, shards: list[Run]) -> Run:
    first = shards[0].environment
    if len(shards) == 1 and first.shard is None:
        return shards[0]
    _check_numbers(target, [run.environment.shard for run in shards])
    findings = {finding.id: finding for run in shards for finding in run.findings}
    problem = next((run.environment.problem for run in shards if run.environment.problem), None)
    not_run = {id for run in shards for id in run.environment.not_run} - findings.keys()
    if not problem:
        _check_alike(target, shards)
        if not_run and not SELECTION & first.settings.keys():
            raise ReportError(f"No shard of {target} ran {listing(sorted(not_run))}.")
    # A check that two shards ran keeps its failure.
    findings |= {
        each.id: each for run in shards for each in run.findings if each.status == "failed"
    }
    no_verdict = sorted({id for run in shards for id in run.environment.no_verdict})
    whole = replace(
        first, shard=None, not_run=sorted(not_run), no_verdict=no_verdict, problem=problem
    )
    return Run(whole, [findings[id] for id in sorted(findings)])


def _check_numbers(target: str, labels: list[tuple[int, int] | None]) -> None:
    shards = [label for label in labels if label]
    if len(shards) < len(labels):
        raise ReportError(f"{target} is in several reports, and not all of them are shards.")
    totals = sorted({total for _, total in shards})
    if len(totals) > 1:
        raise ReportError(f"The shards of {target} come from splits into {totals} parts.")
    times = Counter(number for number, _ in shards)
    if twice := [f"{number}/{totals[0]}" for number in times if times[number] > 1]:
        raise ReportError(f"Shard {listing(twice)} of {target} is given more than once.")
    if missing := [f"{n}/{totals[0]}" for n in range(1, totals[0] + 1) if n not in times]:
        raise ReportError(f"Shard {listing(missing)} of {target} is missing.")


def _check_alike(target: str, shards: list[Run]) -> None:
    environments = [run.environment for run in shards]
    traits = {name: [each.parts[name] for each in environments] for name in environments[0].parts}
    traits["Python"] = [str(each.python).rsplit(".", 1)[0] for each in environments]
    for name in sorted({name for each in environments for name in each.settings}):
        values = [each.settings.get(name, "not set") for each in environments]
        traits[f"settings, at {name}"] = [
            " ".join(map(str, value)) if isinstance(value, list) else str(value) for value in values
        ]
    for trait, seen in traits.items():
        if len(set(seen)) > 1:
            raise ReportError(
                f"The shards of {target} differ in {trait}: {listing(map(str, seen))}."
            )
    suites = {
        frozenset(run.environment.not_run) | {finding.id for finding in run.findings}
        for run in shards
        if run.findings
    }
    if len(suites) > 1:
        odd = frozenset.union(*suites) - frozenset.intersection(*suites)
        raise ReportError(f"Only some shards of {target} know {listing(sorted(odd))}.")
