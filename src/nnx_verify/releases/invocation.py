"""The pytest command line and variables for a target, shielded from the user's own set-up.

No argument needs a path to exist, since xdist hands them all to workers on other machines.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nnx_verify.releases.cache import cache_folder
from nnx_verify.releases.errors import UsageError
from nnx_verify.releases.installer import packages_in
from nnx_verify.releases.pythons import Python
from nnx_verify.releases.snapshot import folder_of, suite_snapshot
from nnx_verify.releases.targets import Target
from nnx_verify.report.model import Environment

BUILT_IN = "nnx_verify.properties"
PLUGINS = ("nnx_verify.plugin", "hypothesispytest", "xdist", "timeout", "pytest-split")
MOST_WORKERS = 8  # each imports JAX and takes about a gigabyte
DEVICE_CHOICE = ("JAX_PLATFORM_NAME", "JAX_DEFAULT_DEVICE", "PJRT_NAMES_AND_LIBRARY_PATHS")
FIXED = (
    f"--config-file={os.devnull}",
    "--noconftest",
    "--disable-plugin-autoload",
    "-pno:cacheprovider",
    "--import-mode=importlib",
    "--continue-on-collection-errors",
    "--max-worker-restart=100",
    "--timeout=900",
    # This method ends the worker. A signal would be raised inside Hypothesis, which would go on
    # to shrink the hang with no clock running.
    "--timeout-method=thread",
    "--color=no",
    "--tb=short",
    "--quiet",
)


@dataclass(frozen=True)
class Request:
    """What to run in each target."""

    pytest_args: Sequence[str] = ()
    subjects: Path | None = None
    requirements: Sequence[str] = ()
    python: Python | None = None  # for targets that name none
    rerun: bool = False  # even if a finished run is stored

    def plus(self, *pytest_args: str) -> "Request":
        """With more arguments, which the user's own override."""
        return replace(self, pytest_args=[*pytest_args, *self.pytest_args])

    def drawn_as(self, earlier: Environment) -> "Request":
        """With the profile and the seed of an earlier run, which give the same cases."""
        names = [name for name in ("nnx-profile", "nnx-seed") if name in earlier.settings]
        return self.plus(*(f"--{name}={earlier.settings[name]}" for name in names))

    @property
    def has_gateways(self) -> bool:
        return any(argument.startswith("--tx") for argument in self.pytest_args)


def pytest_arguments(target: Target, request: Request, events: Path) -> list[str]:
    arguments = [*FIXED, *(f"-p{plugin}" for plugin in PLUGINS), f"--nnx-record={events}"]
    arguments.append(f"--durations-path={events}.none")  # every shard must split alike
    if request.subjects:
        arguments += [
            "--pyargs",
            "nnx_verify.plugin.subjects_suite",
            f"--nnx-subjects={request.subjects}",
        ]
    else:
        arguments += ["--pyargs", BUILT_IN, *(f"-p{module}" for module in _conftests(BUILT_IN))]
    arguments += [f"--nnx-flax-config={flag}" for flag in target.flags]
    if not request.has_gateways:
        return [*arguments, "--numprocesses=auto", "--dist=worksteal", *request.pytest_args]
    if target.source != "installed":
        raise UsageError(f"With --tx each gateway checks the Flax that it has, not {target}.")
    arguments += ["--dist=load", "-pnnx_verify.releases.gateways"]
    return [*arguments, *_paths_attached(request.pytest_args)]


def _paths_attached(arguments: Sequence[str]) -> list[str]:
    """xdist refuses to send a word that names a file here, as in `--junitxml junit.xml`."""
    words: list[str] = []
    for word in arguments:
        if words and re.fullmatch(r"-\w|--[\w-]+", words[-1]) and os.path.exists(word):
            words[-1] += f"={word}" if words[-1].startswith("--") else word
        else:
            words.append(word)
    return words


def variables_in(target: Target, python: Path) -> dict[str, str]:
    """The user's variables, less those that do not fit the target's environment."""
    variables = dict(os.environ)
    if target.source != "installed":
        variables.pop("PYTHONHOME", None)
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        packages = packages_in(python.parents[1])
        if not any((packages / plugin).exists() for plugin in ("jax_plugins", "libtpu")):
            variables = {key: value for key, value in variables.items() if key not in DEVICE_CHOICE}
            variables["JAX_PLATFORMS"] = "cpu"
    return variables


def variables_for(target: Target, python: Path) -> dict[str, str]:
    inherited = variables_in(target, python)
    variables = {key: value for key, value in inherited.items() if not key.startswith("PYTEST_")}
    variables.pop("PYTHONOPTIMIZE", None)  # it would strip the laws' assertions
    variables.pop("PYTHONWARNINGS", None)
    if target.source != "installed":
        variables["PYTHONPATH"] = str(suite_snapshot())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return variables | {
        "HYPOTHESIS_STORAGE_DIRECTORY": str(cache_folder() / "hypothesis"),
        "PYTEST_XDIST_AUTO_NUM_WORKERS": str(min(cores or 1, MOST_WORKERS)),
        "PYTHONSAFEPATH": "1",  # a flax/ in the current folder is not the target
    }


def _conftests(package: str) -> list[str]:
    """The suite's own conftest modules, which --noconftest turns off along with the user's."""
    root = folder_of(package)
    files = sorted(root.rglob("conftest.py"))
    return [".".join([package, *file.relative_to(root).with_suffix("").parts]) for file in files]
