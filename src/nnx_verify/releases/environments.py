"""The isolated, cached environment of a target. The user's own is never changed."""

import json
import os
import re
import site
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from importlib import metadata
from pathlib import Path

from packaging.version import Version

from nnx_verify.releases import installer, pythons, sources
from nnx_verify.releases.cache import cached, digest
from nnx_verify.releases.errors import NoSolution
from nnx_verify.releases.installer import packages_in, python_in
from nnx_verify.releases.packages import UNDER_TEST, Packages
from nnx_verify.releases.pythons import Python
from nnx_verify.releases.targets import GitUrl, Target

# Every target gets our own versions of these, so that two sides differ in Flax and JAX alone.
RUNNERS = ("hypothesis", "pytest", "pytest-split", "pytest-timeout", "pytest-xdist")
# From 0.12.13, Flax does not bring Orbax on every Python.
LIBRARIES = ("filelock", "orbax-checkpoint", "packaging", "platformdirs")
THEIR_COMPANIONS = ("ml-dtypes", "numpy", "optax", "orbax-checkpoint", "scipy")


@dataclass(frozen=True)
class Dependencies:
    """A project's, as its own files declare them."""

    files: tuple[Path, ...] = ()
    options: tuple[str, ...] = ()  # for uv: extras and groups
    project: str = ""  # its name, since a requirements file may list the project itself


def interpreter(
    target: Target,
    requirements: Sequence[str] = (),
    python: Python | None = None,
    say: Callable[[str], None] = lambda message: None,
    dependencies: Dependencies = Dependencies(),
) -> Path:
    """The Python that has the target's Flax, and `requirements` beside it."""
    if target.source == "installed" and not requirements:
        return Path(sys.executable)
    flax = None if target.source == "installed" else Packages(target)
    if flax:
        python = (
            pythons.named(target.python) if target.python else python or pythons.serving([flax])
        )
    tools = [*(f"{name}=={metadata.version(name)}" for name in RUNNERS), *LIBRARIES]
    extras = [_extra(requirement) for requirement in requirements]
    version = target.source if isinstance(target.source, Version) else None

    def build(folder: Path) -> None:
        say(f"{target}: installing")
        if flax and python:
            _install_flax(folder, flax, python)
            installer.install(folder, tools, what="pytest and Hypothesis", keep=UNDER_TEST)
        else:
            _extend_installed(folder)
        if flax and dependencies.files:
            _install_dependencies(folder, dependencies, say)
        if extras:
            installer.install(
                folder,
                [argument for arguments, _ in extras for argument in arguments],
                what=" and ".join(requirements),
                keep=UNDER_TEST + (() if flax else THEIR_COMPANIONS),
                named_by_user=True,
            )

    def usable(folder: Path) -> bool:
        """An environment dies with the Python that it links to, or when its Flax is replaced."""
        if not python_in(folder).exists():
            return False
        found = metadata.distributions(name="flax", path=[str(packages_in(folder))])
        return not version or [Version(each.version) for each in found] == [version]

    identity = (flax.identity, python.identity) if flax and python else sys.prefix
    stamps = [stamp for _, stamp in extras]
    if flax and dependencies.files:  # they may include others, and leave versions open
        declared = [file.read_bytes() for file in dependencies.files]
        stamps.append(digest(dependencies, declared, date.today()))
    key = digest(identity, target.jax, tools, stamps)
    label = version or ("local" if flax else "installed")
    return python_in(cached(f"environments/{label}-{key}", build, usable))


def _extra(requirement: str) -> tuple[list[str], str]:
    """uv's arguments for a `--with` requirement, and a text that changes when its meaning does."""
    place, bracket, extras = requirement.partition("[")
    path = Path(place).expanduser()
    if (place.startswith(".") or "/" in place or path.suffix == ".whl") and os.path.exists(path):
        path = path.resolve()
        return sources.requirement(path, bracket + extras), sources.fingerprint(path) + extras
    if url := re.search(r"git\+\S+", requirement):
        return [requirement], requirement + sources.commit_of(GitUrl.parse(url.group()))
    # Both sides of a diff must get the same version, so an open requirement holds for a day.
    pinned = "==" in requirement and "*" not in requirement
    return [requirement], requirement + ("" if pinned else str(date.today()))


def _install_flax(folder: Path, flax: Packages, python: Python) -> None:
    source, pins = flax.source, flax.pins(python.minor)
    installer.create(folder, python.path)
    itself = sources.requirement(source) if isinstance(source, Path) else [f"flax=={source}"]
    installer.install(folder, [*itself, *pins], what=f"Flax {flax.target}")
    # The recorder holds the Flax that gets imported against this.
    promise = {
        "version": str(source) if isinstance(source, Version) else None,
        "folder": str(source) if isinstance(source, Path) and source.is_dir() else None,
    }
    (folder / "nnx-verify.json").write_text(json.dumps(promise))


def _install_dependencies(folder: Path, wanted: Dependencies, say: Callable[[str], None]) -> None:
    """Versions that suit the target's JAX. If the project's pins allow none, they give way."""
    files = [*(f"--requirements={file}" for file in wanted.files), *wanted.options]
    found = metadata.distributions(path=[str(packages_in(folder))])
    pins = [f"{each.name}=={each.version}" for each in found if each.name in ("jax", "jaxlib")]
    install = partial(
        installer.install, folder, what="the project's dependencies", named_by_user=True
    )
    own = [wanted.project] * bool(wanted.project)
    try:
        install([*files, *pins], keep=["flax", *own])
    except NoSolution:
        say(f"Setting aside the project's pins on JAX and on {', '.join(THEIR_COMPANIONS)}.")
        install(files, keep=[*UNDER_TEST, *THEIR_COMPANIONS, *own])


def _extend_installed(folder: Path) -> None:
    """An environment that sees the user's packages behind its own."""
    installer.create(folder, sys.executable)
    own = site.getsitepackages() + [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)
    lines = [f"import site; site.addsitedir({each!a})\n" for each in own]
    (packages_in(folder) / "~installed.pth").write_text("".join(lines))  # ~ sorts last
