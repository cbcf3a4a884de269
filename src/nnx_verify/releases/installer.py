"""The calls to uv."""

__lazy_modules__ = ["tomli_w"]

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import tomli_w
from uv import find_uv_bin

from nnx_verify.releases import uv_settings
from nnx_verify.releases.credentials import redact
from nnx_verify.releases.errors import NoSolution, TargetError
from nnx_verify.releases.processes import output_of

WHEELS_ONLY = "--only-binary=:all:"


def python_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def packages_in(environment: Path) -> Path:
    return next(environment.glob("Lib/site-packages" if os.name == "nt" else "lib/*/site-packages"))


def installed_minors() -> set[int]:
    listed = json.loads(_uv("python", "list", "--only-installed", "--output-format=json"))
    return {each["version_parts"]["minor"] for each in listed}


def create(environment: Path, python: str | Path) -> None:
    _uv(
        *("venv", "--no-project", "--relocatable", "--python", python, environment),
        failure=f"This target needs Python {python}, which uv can neither find nor download. "
        f"Install it (`uv python install {python}`) and put it on PATH, or name it in the "
        "target: TARGET,python=/path/to/python. With pyenv, list it in PYENV_VERSION.",
    )


def resolve(requirements: Sequence[str], minor: int, *options: str, failure: str) -> str:
    """The wheels that meet the requirements on Python 3.`minor`, which need not be installed."""
    with tempfile.TemporaryDirectory(prefix="nnx-verify-") as folder:
        (wanted := Path(folder, "wanted.txt")).write_text("\n".join(requirements), "utf-8")
        return _uv(
            *("pip", "compile", str(wanted), "--no-header", "--no-annotate", WHEELS_ONLY, *options),
            *("--python", sys.executable, f"--python-version=3.{minor}"),
            failure=failure,
        )


def install(
    environment: Path,
    requirements: Sequence[str],
    *,
    what: str,
    keep: Iterable[str] = (),
    named_by_user: bool = False,
) -> None:
    """Installs wheels. The packages in `keep` stay as they are, whoever asks."""
    command = ["pip", "install", "--python", str(python_in(environment)), *requirements]
    if keep:
        (environment / "keep.txt").write_text("\n".join(keep))
        command += ["--excludes", (environment / "keep.txt").as_uri()]
    if any(redact(each) != each for each in requirements):
        command.append("--no-cache")  # uv's cache would keep the URL

    def run(option: str) -> None:
        _uv(*command, option, failure=f"Cannot install {what}.", further_sources=named_by_user)

    try:
        run(WHEELS_ONLY)
    except TargetError:
        if not named_by_user:
            raise
        run("--no-deps")  # what the user named may be built, but not its dependencies
        run(WHEELS_ONLY)
    for origin in packages_in(environment).glob("*.dist-info/direct_url.json"):
        fields = json.loads(origin.read_bytes())
        origin.write_text(json.dumps(fields | {"url": redact(fields["url"])}))


def install_in_place(python: Path, project: Path, folder: Path) -> None:
    """Puts a project's scripts, its metadata and a link to its source in a folder of their own."""
    shutil.rmtree(folder, ignore_errors=True)
    _uv(
        *("pip", "install", "--no-deps", f"--python={python}", f"--target={folder}"),
        f"--editable={project}",
        failure="Cannot install the project itself.",
        further_sources=True,
    )


def _uv(*arguments: str | Path, failure: str = "uv failed.", further_sources: bool = False) -> str:
    with tempfile.TemporaryDirectory(prefix="nnx-verify-") as folder:  # only we can read it
        settings = uv_settings.settings(further_sources=further_sources)
        (file := Path(folder, "uv.toml")).write_text(tomli_w.dumps(settings), "utf-8")
        command = [find_uv_bin(), "--color=never", "--no-progress", "--config-file", str(file)]
        try:
            return output_of(
                [*command, *arguments], failure=failure, variables=uv_settings.variables()
            )
        except TargetError as error:
            if "No solution found" in str(error):
                raise NoSolution(str(error)) from error
            raise
