"""What the project in a folder needs installed."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from nnx_verify.releases.environments import Dependencies
from nnx_verify.releases.errors import UsageError

FOR_TESTS = ("test", "tests")


@dataclass(frozen=True)
class Project:
    dependencies: Dependencies
    is_package: bool  # it is installed too, for its scripts and its metadata


def read_project(folder: Path) -> Project:
    pyproject, requirements = folder / "pyproject.toml", folder / "requirements.txt"
    try:
        settings = tomllib.loads(pyproject.read_text("utf-8-sig")) if pyproject.is_file() else {}
    except ValueError as error:
        raise UsageError(f"Cannot read {pyproject.name}: {error}") from error
    own = settings.get("project", {})
    is_declared = bool(own) or "poetry" in settings.get("tool", {})
    files = [pyproject] * is_declared + [requirements] * requirements.is_file()
    extras, groups = own.get("optional-dependencies", {}), settings.get("dependency-groups", {})
    options = [f"--extra={name}" for name in FOR_TESTS if name in extras]
    options += [f"--group={pyproject}:{name}" for name in ("dev", *FOR_TESTS) if name in groups]
    is_package = is_declared and "build-system" in settings
    return Project(Dependencies(tuple(files), tuple(options), own.get("name", "")), is_package)
