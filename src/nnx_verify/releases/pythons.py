"""Chooses a Python for some targets. The choice is cached, as an empty virtual environment."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nnx_verify.releases import installer
from nnx_verify.releases.cache import cached, digest
from nnx_verify.releases.errors import NoSolution, TargetError
from nnx_verify.releases.installer import python_in
from nnx_verify.releases.packages import BEFORE_PYTHON_3_14, OLDEST_MINOR, Packages

OWN_MINOR = sys.version_info.minor


@dataclass(frozen=True)
class Python:
    path: Path
    minor: int
    identity: str  # the same however it was asked for


def named(request: str) -> Python:
    """The Python of a version or a path."""
    request = sys.executable if request == f"3.{OWN_MINOR}" else request
    place = Path(request).resolve() if Path(request).exists() else None
    return _remembered((request, place), lambda folder: installer.create(folder, request))


def serving(targets: Sequence[Packages], only: Python | None = None) -> Python:
    """The user's own if all have wheels for it, else the nearest. `only` leaves no choice."""

    def choose(folder: Path) -> None:
        errors: list[TargetError] = []
        for minor in [only.minor] if only else _minors():
            try:
                for target in targets:
                    target.pins(minor)
            except NoSolution as error:
                errors.append(error)
                continue
            try:
                return installer.create(folder, (only or named(f"3.{minor}")).path)
            except TargetError as error:
                errors.insert(0, error)
        raise errors[0]

    wanted = [
        (each.identity, each.target.jax, each.version in BEFORE_PYTHON_3_14) for each in targets
    ]
    return _remembered((wanted, only.identity if only else sys.base_prefix), choose)


def shared(targets: Sequence[Packages], given: Sequence[str]) -> Python | None:
    """One Python for these targets, if there is one: that of the other sides, where given."""
    with suppress(TargetError):
        fixed, alone = list(map(named, given)), [serving([target]) for target in targets]
        if len({each.identity for each in [*fixed[:1], *alone]}) <= 1:
            return [*fixed, *alone][0]
        return serving(targets, *fixed[:1])
    return None


def _minors() -> Iterator[int]:
    yield OWN_MINOR
    installed = installer.installed_minors()
    others = set(range(OLDEST_MINOR, max(OWN_MINOR, *installed, 0) + 3)) - {OWN_MINOR}
    yield from sorted(others, key=lambda each: (each not in installed, abs(each - OWN_MINOR), each))


def _remembered(key: object, create: Callable[[Path], None]) -> Python:
    folder = cached(f"pythons/{digest(key)}", create, lambda each: python_in(each).exists())
    lines = (folder / "pyvenv.cfg").read_text("utf-8").splitlines()
    version = dict(line.split(" = ", 1) for line in lines if " = " in line)["version_info"]
    base = python_in(folder).resolve()
    return Python(python_in(folder), int(version.split(".")[1]), f"{version} {base}")
