"""The calls to uv: choosing a Python, making an environment, and installing into it."""

import json
import os
import platform
import sys
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version
from uv import find_uv_bin

from nnx_verify.releases.index_settings import index_settings
from nnx_verify.releases.processes import output_of

SUITE_NEEDS_PYTHON = ">=3.11"
# These would install another Flax or JAX than the target names, or install it elsewhere.
IGNORED = ("UV_OVERRIDE", "UV_CONSTRAINT", "UV_EXCLUDE", "UV_PYTHON", "UV_SYSTEM_PYTHON")


def python_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def choose_python(requires: str, day: datetime | None) -> str:
    """This Python if it fits, else the oldest installed one that does, else a request for uv."""
    allowed = SpecifierSet(requires) & SUITE_NEEDS_PYTHON
    proven = allowed
    if day:
        # Python 3.N comes out in October of the year 2011 + N, and has wheels by February.
        proven &= f"<3.{(day - timedelta(days=31)).year - 2011}"
    if proven.contains(platform.python_version(), prereleases=True):
        return sys.executable
    listed = _uv("python", "list", "--only-installed", "--output-format=json")
    found = {
        Version(each["version"]): each["path"]
        for each in json.loads(listed)
        if each["implementation"] == "cpython" and each["variant"] == "default"
    }
    found[Version(platform.python_version().rstrip("+"))] = sys.executable
    for wanted in (proven, allowed):
        if fitting := list(wanted.filter(found)):
            return found[min(fitting)]
    return next((f"3.{minor}" for minor in range(11, 99) if f"3.{minor}.99" in allowed), requires)


def create(environment: Path, python: str) -> None:
    _uv(
        *("venv", "--no-project", "--relocatable", "--python", python, environment),
        failure=f"This target needs Python {python}, which uv can neither find nor download. "
        f"Install it (`uv python install {python}`) and put it on PATH, or name it in the "
        "target: TARGET,python=/path/to/python. With pyenv, list it in PYENV_VERSION.",
    )


def install(
    environment: Path,
    requirements: Iterable[str],
    *,
    what: str,
    day: datetime | None = None,
    keep: Iterable[str] = (),
    further_sources: bool = False,
) -> None:
    """Installs packages as they were on `day`. Those in `keep` stay as they are, whoever asks."""
    arguments = ["pip", "install", "--python", str(python_in(environment)), *requirements]
    if day:
        arguments += ["--exclude-newer", (day + timedelta(days=1)).isoformat()]
    if keep:
        (environment / "keep.txt").write_text("\n".join(keep))
        arguments += ["--excludes", (environment / "keep.txt").as_uri()]
    _uv(*arguments, failure=f"Cannot install {what}.", further_sources=further_sources)


def _uv(*arguments: str | Path, failure: str = "uv failed.", further_sources: bool = False) -> str:
    settings = index_settings()
    variables = {**(settings.for_user_packages if further_sources else {}), **settings.for_uv}
    variables |= {key: value for key, value in os.environ.items() if key not in IGNORED and value}
    command = [find_uv_bin(), "--color=never", "--no-progress", *arguments]
    return output_of(command, failure=failure, variables=variables)
