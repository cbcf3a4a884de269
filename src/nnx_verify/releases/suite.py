"""Runs pytest inside a target, and judges whether the run was whole."""

import json
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from nnx_verify.releases.errors import TargetError, UsageError
from nnx_verify.releases.invocation import Request, pytest_arguments, variables_for
from nnx_verify.releases.processes import child, output_of, tail
from nnx_verify.releases.record import Record, death
from nnx_verify.releases.targets import Target
from nnx_verify.report.model import Environment, Problem, Run
from nnx_verify.report.sentences import count, listing

PYTEST_USAGE_ERROR = 4


def run_suite(
    target: Target,
    python: Path,
    request: Request,
    on_progress: Callable[[Record], None] = lambda record: None,
) -> tuple[Run, Record]:
    variables = variables_for(target, python)
    with tempfile.TemporaryDirectory(prefix="nnx-verify-") as scratch:
        events = Path(scratch, "events")
        command = [str(python), "-m", "pytest", *pytest_arguments(target, request, events)]
        record, status, output = _follow(command, variables, events, on_progress)
    environment = Environment(
        flax=record.versions.get("flax"),
        jax=record.versions.get("jax"),
        python=record.versions.get("python"),
        optax=record.versions.get("optax"),
        orbax=record.versions.get("orbax"),
        target=str(target),
        settings=record.settings,
        shard=record.shard,
    )
    if record.wrong_flax:
        return Run.stopped(str(target), Problem("unavailable", record.wrong_flax)), record
    # The import takes seconds, so it is tried on its own only when the run gives cause.
    worked = any(finding.status == "passed" for finding in record.findings)
    listed = "--collect-only" in request.pytest_args and status == 0
    suspect = record.collection_errors or not (worked or listed)
    if request.has_gateways:  # what imports here says nothing of them
        problem = _workers_problem(record)
    else:
        problem = _start_problem(target, python, request, environment) if suspect else None
    if problem:
        return Run(replace(environment, problem=problem), []), record
    if status == PYTEST_USAGE_ERROR and not record.collection_errors:
        raise UsageError(f"pytest refused to run on {target}:\n{_complaint(output)}")
    for node in sorted(record.running):  # without workers, the check took pytest down with it
        record.fail(node, death("in this check"))
    problem = None if listed else _incompleteness(record, status, output)
    not_run = sorted([*record.not_run, *record.unreported])
    environment = replace(
        environment, not_run=not_run, no_verdict=sorted(record.no_verdict), problem=problem
    )
    return Run(environment, record.findings), record


def _follow(
    command: list[str],
    variables: dict[str, str],
    events: Path,
    on_progress: Callable[[Record], None],
) -> tuple[Record, int, str]:
    record, unfinished, status = Record(), b"", None
    with (
        events.with_name("output").open("wb") as output,
        events.open("w+b") as stream,
        child(command, env=variables, stdout=output, stderr=subprocess.STDOUT) as process,
    ):
        while status is None:
            time.sleep(0.05)
            status = process.poll()
            *lines, unfinished = (unfinished + stream.read()).split(b"\n")
            for line in lines:
                record.add(json.loads(line))
            on_progress(record)
    return record, status, events.with_name("output").read_text("utf-8", "replace")


def _start_problem(
    target: Target, python: Path, request: Request, environment: Environment
) -> Problem | None:
    command: list[str | Path] = [
        python,
        "-m",
        "nnx_verify.engine.startup",
        "subjects" if request.subjects else "laws",
    ]
    try:
        said = output_of(command, failure="", variables=variables_for(target, python))
    except TargetError as error:
        flax = environment.flax or "VERSION"
        advice = f"Try this Flax with the JAX of its release day: nnx-verify run {flax}"
        if target.source == "installed":
            advice = f"Install a JAX that this Flax works with. {advice}"
        elif not target.jax:
            advice = f"Name another JAX: {target},jax=VERSION"
        versions = environment.versions or "this environment"
        cause = tail(str(error), lines=1)
        return Problem(
            "unavailable", f"flax.nnx does not import with {versions}.\n{cause}\n{advice}"
        )
    cause = tail(said, lines=1)
    return Problem("unavailable", cause) if cause.startswith("JAX cannot start") else None


def _workers_problem(record: Record) -> Problem | None:
    if record.verdicts or not record.collection_errors:
        return None
    cause = tail(next(iter(record.collection_errors.values())))
    return Problem("unavailable", f"A worker could not load the suite.\n{cause}")


def _incompleteness(record: Record, status: int, output: str) -> Problem | None:
    failed = any(finding.status == "failed" for finding in record.findings)
    if record.workers_differ:
        return Problem("incomplete", "The workers have different versions of Flax or JAX.")
    if missing := record.unreported:
        message = f"{count(len(missing), 'check')} never reported: {listing(missing)}."
    elif status in (0, 5) or (status == 1 and failed):  # 5: nothing was selected
        return None
    else:
        message = f"pytest ended with status {status}."
    if re.search("(?m)^Exit: ", output):  # pytest says it again, in a banner
        output = re.sub(r"(?m)^!+ _pytest.outcomes.Exit: .*\n", "", output)
    return Problem("incomplete", message if failed else f"{message}\n{tail(output)}")


def _complaint(output: str) -> str:
    lines = [line for line in output.splitlines() if "error" in line.lower()]
    lines = [line for line in lines if "usage: " not in line]
    return "\n".join(dict.fromkeys(lines)) or tail(output)
