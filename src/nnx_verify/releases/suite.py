"""Runs pytest inside a target, shielded from the user's own pytest set-up."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nnx_verify.releases.cache import cache_folder
from nnx_verify.releases.errors import TargetError, UsageError
from nnx_verify.releases.processes import child, output_of, tail
from nnx_verify.releases.record import Record, death
from nnx_verify.releases.snapshot import suite_snapshot
from nnx_verify.releases.targets import Target
from nnx_verify.report.model import Environment, Problem, Run
from nnx_verify.report.sentences import count, listing

BUILT_IN = ("--pyargs", "nnx_verify.properties")
PLUGINS = ("nnx_verify.plugin", "hypothesispytest", "xdist", "timeout", "pytest-split")
MOST_WORKERS = 8  # each imports JAX and takes about a gigabyte
# The thread method ends the worker. A signal would be raised inside Hypothesis, which would go
# on to shrink the hang with no clock running.
CONFIG = "[pytest]\ntimeout = 900\ntimeout_method = thread\n"
PYTEST_USAGE_ERROR = 4


@dataclass(frozen=True)
class Request:
    """What to run in each target."""

    pytest_args: Sequence[str] = ()
    subjects: Path | None = None
    requirements: Sequence[str] = ()

    def plus(self, *pytest_args: str) -> "Request":
        return replace(self, pytest_args=[*pytest_args, *self.pytest_args])


def run_suite(
    target: Target,
    python: Path,
    request: Request,
    on_progress: Callable[[Record], None] = lambda record: None,
) -> tuple[Run, Record]:
    variables = _variables(target)
    with tempfile.TemporaryDirectory(prefix="nnx-verify-") as scratch:
        command = [str(python), "-m", "pytest", *_arguments(target, request, Path(scratch))]
        record, status, output = _follow(command, variables, Path(scratch), on_progress)
    environment = Environment(
        flax=record.versions.get("flax"),
        jax=record.versions.get("jax"),
        python=record.versions.get("python"),
        target=str(target),
        settings=record.settings,
        shard=record.shard,
    )
    # The import takes seconds, so it is tried on its own only when the run gives cause.
    worked = any(finding.status == "passed" for finding in record.findings)
    listed = "--collect-only" in request.pytest_args and status == 0
    suspect = record.collection_errors or not (worked or listed)
    if suspect and (problem := _import_problem(target, python, variables, environment)):
        return Run(replace(environment, problem=problem), []), record
    if status == PYTEST_USAGE_ERROR and not record.collection_errors:
        raise UsageError(f"pytest refused to run on {target}:\n{_complaint(output)}")
    for node in sorted(record.running):  # without workers, the check took pytest down with it
        record.fail(node, death("in this check"))
    problem = None if listed else _incompleteness(record, status, output)
    not_run = sorted([*record.not_run, *record.unreported])
    return Run(replace(environment, not_run=not_run, problem=problem), record.findings), record


def _arguments(target: Target, request: Request, scratch: Path) -> list[str]:
    (scratch / "pytest.ini").write_text(CONFIG)
    arguments = list(BUILT_IN)
    if request.subjects:
        arguments = ["--pyargs", "nnx_verify.subjects.suite", f"--nnx-subjects={request.subjects}"]
    arguments += [f"--config-file={scratch / 'pytest.ini'}", f"--rootdir={scratch}"]
    arguments += [f"--nnx-record={scratch / 'events'}", f"--durations-path={scratch / 'none'}"]
    arguments += ["--noconftest", "--import-mode=importlib", "--continue-on-collection-errors"]
    arguments += ["--max-worker-restart=100", "--color=no", "--tb=short", "-q"]
    for plugin in (*PLUGINS, "no:cacheprovider"):
        arguments += ["-p", plugin]
    if any(argument.startswith("--tx") for argument in request.pytest_args):
        arguments.append("--dist=load")  # -n would put local workers in place of the gateways
    else:
        arguments.append("--numprocesses=auto")
    arguments += [f"--nnx-flax-config={flag}" for flag in target.flags]
    return [*arguments, *request.pytest_args]


def _variables(target: Target) -> dict[str, str]:
    variables = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
    variables.pop("PYTHONOPTIMIZE", None)  # it would strip the laws' assertions
    variables.pop("PYTHONWARNINGS", None)
    if target.source != "installed":
        variables.pop("PYTHONHOME", None)
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        variables["PYTHONPATH"] = str(suite_snapshot())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return variables | {
        "HYPOTHESIS_STORAGE_DIRECTORY": str(cache_folder() / "hypothesis"),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_XDIST_AUTO_NUM_WORKERS": str(min(cores or 1, MOST_WORKERS)),
        "PYTHONSAFEPATH": "1",  # a flax/ in the current folder is not the target
    }


def _follow(
    command: list[str],
    variables: dict[str, str],
    scratch: Path,
    on_progress: Callable[[Record], None],
) -> tuple[Record, int, str]:
    record, unfinished, status = Record(), b"", None
    with (
        (scratch / "output").open("wb") as output,
        (scratch / "events").open("w+b") as events,
        child(command, env=variables, stdout=output, stderr=subprocess.STDOUT) as process,
    ):
        while status is None:
            time.sleep(0.05)
            status = process.poll()
            *lines, unfinished = (unfinished + events.read()).split(b"\n")
            for line in lines:
                record.add(json.loads(line))
            on_progress(record)
    return record, status, (scratch / "output").read_text("utf-8", "replace")


def _import_problem(
    target: Target, python: Path, variables: dict[str, str], environment: Environment
) -> Problem | None:
    try:
        output_of([python, "-c", "from flax import nnx"], failure="", variables=variables)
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
    return None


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
    return Problem("incomplete", message if failed else f"{message}\n{tail(output)}")


def _complaint(output: str) -> str:
    lines = [line for line in output.splitlines() if "error" in line.lower()]
    lines = [line for line in lines if "usage: " not in line]
    return "\n".join(dict.fromkeys(lines)) or tail(output)
