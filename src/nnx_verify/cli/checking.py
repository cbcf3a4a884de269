"""Takes a target from its name to its run, and shows progress on standard error."""

__lazy_modules__ = ["rich.progress"]

import argparse
import os
import re
import sys
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from importlib.machinery import PathFinder
from pathlib import Path

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)

from nnx_verify.releases import pythons, stored_runs
from nnx_verify.releases.environments import interpreter
from nnx_verify.releases.errors import TargetError, UsageError
from nnx_verify.releases.index import expand
from nnx_verify.releases.invocation import Request
from nnx_verify.releases.packages import Packages
from nnx_verify.releases.record import Record
from nnx_verify.releases.run_key import run_key
from nnx_verify.releases.suite import run_suite
from nnx_verify.releases.targets import Target
from nnx_verify.report.model import Problem, Run
from nnx_verify.report.terminal import plain

LOG_SECONDS = 20  # between lines of progress, where there is no terminal to draw a bar on


def request_from(arguments: argparse.Namespace) -> Request:
    extras, rerun = requirements(arguments.requirements), getattr(arguments, "rerun", False)
    return Request(arguments.after_dashes, arguments.subjects, extras, rerun=rerun)


def requirements(given: list[str]) -> list[str]:
    for requirement in given:
        if not requirement.strip() or requirement.startswith("-"):
            raise UsageError(f"--with takes a requirement or a path, not {requirement!r}.")
    return given


def say(message: str) -> None:
    Console(stderr=True).print(plain(message, "dim"), soft_wrap=True)


def single(target: Target) -> Target:
    """The one release that a target means."""
    first, *others = expand(target)
    if others:
        raise UsageError(f"{target} matches {len(others) + 1} releases, and one is needed here.")
    return first


def prepare(target: Target, request: Request) -> Path:
    return interpreter(target, request.requirements, request.python, say)


def working(message: str) -> AbstractContextManager[object]:
    """Shows that something slow goes on."""
    if (console := Console(stderr=True)).is_terminal:
        columns = [
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            TimeElapsedColumn(),
        ]
        (bar := Progress(*columns, console=console, transient=True)).add_task(message)
        return bar
    say(message)
    return nullcontext()


def on_one_python(request: Request, sides: Sequence[Target | Run]) -> Request:
    """The request with a Python that serves every side, if there is one."""
    given, free = [], []
    try:
        for side in sides:
            if isinstance(side, Run):
                given += re.findall(r"^\d+\.\d+", side.environment.python or "")
            elif side.python or side.source == "installed":
                given.append(side.python or sys.executable)
            else:
                free.append(Packages(side))
                pythons.serving(free[-1:])
    except TargetError:
        return request  # that side will say what is wrong with it
    if not free:
        return request
    if not (python := pythons.shared(free, given)):
        say("No Python here serves every side, so Python may be the cause of a difference.")
    return replace(request, python=python)


def unavailable(target: Target, error: TargetError) -> Run:
    return Run.stopped(str(target), Problem("unavailable", str(error)))


def check(target: Target, request: Request) -> Run:
    folders = list(filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    spec = PathFinder.find_spec("flax", folders)
    if target.source == "installed" and spec and spec.origin:
        say(f"{target}: PYTHONPATH makes this the Flax in {Path(spec.origin).parent}")
    try:
        return _reuse_or_run(target, prepare(target, request), request)
    except TargetError as error:
        return unavailable(target, error)


def _reuse_or_run(target: Target, python: Path, request: Request) -> Run:
    if not (key := run_key(target, python, request)):
        return _run_with_progress(target, python, request)
    if not request.rerun and (stored := stored_runs.recall(key)):
        run, finished = stored
        say(f"{target}: reused the run of {finished:%Y-%m-%d %H:%M}; --rerun runs it again")
        return run
    stored_runs.forget(key)  # if this run crashes, an earlier one must not speak for it
    run = _run_with_progress(target, python, request)
    if run_key(target, python, request) == key:  # nothing was edited meanwhile
        stored_runs.store(key, run)
    return run


def _run_with_progress(target: Target, python: Path, request: Request) -> Run:
    console = Console(stderr=True)
    name = TextColumn("{task.description}", markup=False)
    columns = [name, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()]
    bar = Progress(*columns, console=console, transient=True, refresh_per_second=2)
    task, logged = bar.add_task(str(target), total=None), time.monotonic()

    def show(record: Record) -> None:
        nonlocal logged
        done, total = len(record.verdicts), len(record.plan)
        bar.update(task, completed=done, total=total or None)
        if not console.is_terminal and total and time.monotonic() - logged > LOG_SECONDS:
            logged = time.monotonic()
            say(f"{target}: {done}/{total}")

    if not console.is_terminal:
        say(f"{target}: running")
        return run_suite(target, python, request, show)[0]
    with bar:
        return run_suite(target, python, request, show)[0]
