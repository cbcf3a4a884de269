"""The isolated, cached environment of a target. The user's own is never changed."""

import json
import os
import re
import site
import sys
from collections.abc import Callable, Sequence
from datetime import date
from importlib import metadata
from pathlib import Path

from packaging.version import Version

from nnx_verify.releases import installer, pythons, sources
from nnx_verify.releases.cache import cached, digest
from nnx_verify.releases.installer import packages_in, python_in
from nnx_verify.releases.packages import UNDER_TEST, Packages
from nnx_verify.releases.pythons import Python
from nnx_verify.releases.targets import GitUrl, Target

# Every target gets our own versions of these, so that two sides differ in Flax and JAX alone.
RUNNERS = ("hypothesis", "pytest", "pytest-split", "pytest-timeout", "pytest-xdist")
LIBRARIES = ("filelock", "packaging", "platformdirs")
THEIR_COMPANIONS = ("ml-dtypes", "numpy", "optax", "orbax-checkpoint", "scipy")


def interpreter(
    target: Target,
    requirements: Sequence[str] = (),
    python: Python | None = None,
    on_build: Callable[[], None] = lambda: None,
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
        on_build()
        if flax and python:
            _install_flax(folder, flax, python)
            installer.install(folder, tools, what="pytest and Hypothesis", keep=UNDER_TEST)
        else:
            _extend_installed(folder)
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
    key = digest(identity, target.jax, tools, [stamp for _, stamp in extras])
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


def _extend_installed(folder: Path) -> None:
    """An environment that sees the user's packages behind its own."""
    installer.create(folder, sys.executable)
    own = site.getsitepackages() + [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)
    lines = [f"import site; site.addsitedir({each!a})\n" for each in own]
    (packages_in(folder) / "~installed.pth").write_text("".join(lines))  # ~ sorts last
