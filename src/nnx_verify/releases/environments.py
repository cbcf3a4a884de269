"""The isolated, cached environment of a target. The user's own is never changed."""

import re
import site
import sys
from collections.abc import Callable, Sequence
from datetime import date, datetime
from importlib import metadata
from pathlib import Path

from packaging.version import Version

from nnx_verify.releases import index, installer, sources
from nnx_verify.releases.cache import cached, digest
from nnx_verify.releases.errors import TargetError
from nnx_verify.releases.installer import python_in
from nnx_verify.releases.processes import output_of
from nnx_verify.releases.targets import GitUrl, Target

# Every target gets our own versions of these, so that two sides differ in Flax and JAX alone.
RUNNERS = ("hypothesis", "pytest", "pytest-split", "pytest-timeout", "pytest-xdist")
LIBRARIES = ("filelock", "packaging", "platformdirs")
UNDER_TEST = ("flax", "jax", "jaxlib")
THEIR_COMPANIONS = ("ml-dtypes", "numpy", "optax", "orbax-checkpoint", "scipy")


def interpreter(
    target: Target,
    requirements: Sequence[str] = (),
    on_build: Callable[[], None] = lambda: None,
) -> Path:
    """The Python that has the target's Flax, and `requirements` beside it."""
    if target.source == "installed" and not requirements:
        return Path(sys.executable)
    source = sources.checkout(target.source) if isinstance(target.source, GitUrl) else target.source
    tools = [*(f"{name}=={metadata.version(name)}" for name in RUNNERS), *LIBRARIES]
    extras = [_extra(requirement) for requirement in requirements]

    def build(folder: Path) -> None:
        on_build()
        if isinstance(source, Version | Path):
            _install_flax(folder, source, target)
            installer.install(folder, tools, what="pytest and Hypothesis", keep=UNDER_TEST)
        else:
            _extend_installed(folder)
        if extras:
            installer.install(
                folder,
                [argument for arguments, _ in extras for argument in arguments],
                what=", ".join(requirements),
                keep=UNDER_TEST + (THEIR_COMPANIONS if source == "installed" else ()),
                further_sources=True,
            )

    if isinstance(source, Path):
        label, identity = "local", sources.fingerprint(source)
    else:
        label, identity = str(source), sys.prefix if source == "installed" else ""
    python = target.python or sys.version_info[:2]
    key = digest(identity, target.jax, python, tools, [stamp for _, stamp in extras])
    # An environment dies with the Python that it links to.
    folder = cached(f"environments/{label}-{key}", build, lambda each: python_in(each).exists())
    return python_in(folder)


def _extra(requirement: str) -> tuple[list[str], str]:
    """uv's arguments for a `--with` requirement, and a text that changes when its meaning does."""
    place, bracket, extras = requirement.partition("[")
    path = Path(place).expanduser()
    if (place.startswith(".") or "/" in place or path.suffix == ".whl") and path.exists():
        path = path.resolve()
        return sources.requirement(path, bracket + extras), sources.fingerprint(path) + extras
    if url := re.search(r"git\+\S+", requirement):
        return [requirement], requirement + sources.commit_of(GitUrl.parse(url.group()))
    # Both sides of a diff must get the same version, so an open requirement holds for a day.
    pinned = "==" in requirement and "*" not in requirement
    return [requirement], requirement + ("" if pinned else str(date.today()))


def _install_flax(folder: Path, source: Version | Path, target: Target) -> None:
    if isinstance(source, Version):
        release = index.release_of("flax", source)
        flax, requires_python, day = [f"flax=={source}"], release.requires_python, release.uploaded
        if not day and not target.jax:
            raise TargetError(
                f"The package index does not say when Flax {source} came out, so the JAX of that "
                f"day is unknown. Name one: {source},jax=VERSION"
            )
    else:
        declared = sources.declared(source)
        flax, requires_python = sources.requirement(source), declared.requires_python
        day = _release_day(declared.version)
    if target.jax:
        flax.append(f"jax=={target.jax}")
        if day:
            jax_day = index.release_of("jax", target.jax).uploaded
            day = jax_day and max(day, jax_day)
    installer.create(folder, target.python or installer.choose_python(requires_python, day))
    try:
        installer.install(folder, flax, what=f"Flax {target}", day=day)
    except TargetError:
        if isinstance(source, Version) or not day:
            raise
        # A checkout that is ahead of its version number may need newer packages.
        installer.install(folder, flax, what=f"Flax {target}")


def _release_day(version: str) -> datetime | None:
    try:
        return index.release_of("flax", Version(Version(version).base_version)).uploaded
    except (TargetError, ValueError):
        return None  # not released yet, so it goes with today's JAX


def _extend_installed(folder: Path) -> None:
    """An environment that sees the user's packages behind its own."""
    installer.create(folder, sys.executable)
    script = "import sysconfig; print(sysconfig.get_path('purelib'))"
    packages = output_of([python_in(folder), "-c", script], failure="The new Python does not run.")
    own = site.getsitepackages() + [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)
    lines = [f"import site; site.addsitedir({each!a})\n" for each in own]
    Path(packages.strip(), "~installed.pth").write_text("".join(lines))  # ~ sorts last
