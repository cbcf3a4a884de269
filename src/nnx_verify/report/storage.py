"""The JSON format of reports, and writing a file whole or not at all."""

import json
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import msgspec

from nnx_verify.report.finding import Finding
from nnx_verify.report.migrations import current_recipe
from nnx_verify.report.model import Diff, Environment, Report, ReportError, Run

FORMAT = 1


@dataclass(frozen=True)
class StoredFinding(Finding):
    environment: int = 0  # a position in the report's environments


@dataclass(frozen=True)
class StoredRuns:
    environments: list[Environment]
    findings: list[StoredFinding]


def to_json(report: Report) -> str:
    if isinstance(report, Diff):
        body = {
            "kind": "diff",
            "environments": [report.old, report.new],
            "compared": report.compared,
            "not_compared": report.not_compared,
            "failing_on_both": report.failing_on_both,
            "unjudged": report.unjudged,
            "causes": report.causes,
            "failing": report.failing,
            "command": report.command,
            "notes": report.notes,
        }
        findings = msgspec.to_builtins(report.differences)
    else:
        body = {"kind": "run", "environments": [run.environment for run in report]}
        findings = [
            {**vars(finding), "environment": position}
            for position, run in enumerate(report)
            for finding in run.findings
        ]
    # A finding a line: small files, and a committed baseline changes only where a finding does.
    head = json.dumps({"format": FORMAT, **msgspec.to_builtins(body)}).removesuffix("}")
    lines = ",\n".join(map(json.dumps, findings))
    return f'{head}, "findings": [\n{lines}\n]}}\n'


def load(path: Path) -> list[Run]:
    """The runs in a saved report. Anything else raises a ReportError that names the file."""
    try:
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise ReportError(f"Cannot read the report {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise ReportError(f"{path} is damaged, or is not a JSON report: {error}.") from error
    version = data.get("format") if isinstance(data, dict) else None
    if type(version) is not int or version < 1:
        raise ReportError(f'{path} is not an nnx-verify report: it has no "format" number.')
    if version > FORMAT:
        raise ReportError(
            f"{path} has the newer format {version}, and this nnx-verify reads format {FORMAT}. "
            "Upgrade nnx-verify."
        )
    if data.get("kind") == "diff":
        raise ReportError(f"{path} is the report of a diff. Give one from `nnx-verify run --json`.")
    try:
        return _runs(msgspec.convert(data, StoredRuns))
    except (msgspec.ValidationError, ValueError) as error:
        raise ReportError(f"{path} is damaged: {error}.") from error


def _runs(stored: StoredRuns) -> list[Run]:
    if not stored.environments:
        raise ValueError("it lists no environment")
    runs = [Run(environment, []) for environment in stored.environments]
    times = Counter((row.environment, row.id) for row in stored.findings)
    for row in stored.findings:
        if row.environment not in range(len(runs)):
            raise ValueError(f"{row.id} belongs to an environment that is not listed")
        if times[row.environment, row.id] > 1:
            raise ValueError(f"{row.id} is listed more than once")
        fields = {name: value for name, value in vars(row).items() if name != "environment"}
        fields["case"] = row.case and current_recipe(row.case)
        for name in ("observed", "messages"):
            fields[name] = {current_recipe(case): seen for case, seen in fields[name].items()}
        runs[row.environment].findings.append(Finding(**fields))
    return runs


def write_atomically(path: Path, text: str) -> None:
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            path.write_text(text, encoding="utf-8")
            return
        destination = path.resolve()
        draft = destination.with_name(f".{destination.name}.{os.getpid()}")
        try:
            draft.write_text(text, encoding="utf-8")
            draft.replace(destination)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ReportError(f"Cannot write {path}: {error.strerror}.") from error
