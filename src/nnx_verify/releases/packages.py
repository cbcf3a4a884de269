"""The packages that go with a target's Flax: those of its day, as wheels."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from nnx_verify.releases import index, installer, sources
from nnx_verify.releases.errors import NoSolution, TargetError
from nnx_verify.releases.targets import GitUrl, Target

UNDER_TEST = ("flax", "jax", "jaxlib")
OLDEST_MINOR = 11
# Their JAX has wheels for it, and their own metadata does not rule it out.
BEFORE_PYTHON_3_14 = SpecifierSet(">=0.11.2,<0.12.3")


class Packages:
    """For any target but `installed`. The index is asked only when `pins` is."""

    def __init__(self, target: Target) -> None:
        source = target.source
        source = sources.checkout(source) if isinstance(source, GitUrl) else source
        assert isinstance(source, Version | Path)
        self.target, self.source = target, source
        self.identity = sources.fingerprint(source) if isinstance(source, Path) else str(source)
        self.answers: dict[tuple[int, tuple[str, ...]], list[str] | NoSolution] = {}

    @cached_property
    def version(self) -> str:
        return (
            sources.declared_version(self.source)
            if isinstance(self.source, Path)
            else str(self.source)
        )

    @cached_property
    def day(self) -> datetime | None:
        jax = self.target.jax
        if isinstance(self.source, Path):
            day = _release_day(self.version)
        elif not (day := index.release_of("flax", self.source).uploaded) and not jax:
            raise TargetError(
                f"The package index does not say when Flax {self.source} came out, so the JAX of "
                f"that day is unknown. Name one: {self.source},jax=VERSION"
            )
        if jax and day:
            jax_day = index.release_of("jax", jax).uploaded
            return jax_day and max(day, jax_day)
        return day

    def pins(self, minor: int) -> list[str]:
        """The versions to install beside Flax on Python 3.`minor`."""
        pins = self._wheels(minor)
        if minor >= 14 and self.version in BEFORE_PYTHON_3_14:
            raise NoSolution(f"Flax {self.version} does not import on Python 3.14 or later.")
        return pins

    def _wheels(self, minor: int) -> list[str]:
        if not self.day:
            return self._resolve(minor)
        cutoff = f"--exclude-newer={(self.day + timedelta(days=1)).isoformat()}"
        try:
            return self._resolve(minor, cutoff)
        except NoSolution as error:
            refusal = error
        for older in range(minor - 1, OLDEST_MINOR - 1, -1):
            try:
                of_the_day = self._resolve(older, cutoff)
            except NoSolution:
                continue
            # JAX stays. Another package moves to its first version with a wheel for this Python.
            floors = [
                pin if pin.partition("==")[0] in UNDER_TEST else pin.replace("==", ">=")
                for pin in of_the_day
            ]
            with suppress(NoSolution):
                return self._resolve(minor, "--resolution=lowest-direct", also=floors)
            raise refusal
        if isinstance(self.source, Path):  # ahead of its version number, it may need newer ones
            return self._resolve(minor)
        raise refusal

    def _resolve(self, minor: int, *options: str, also: list[str] | None = None) -> list[str]:
        if (minor, options) not in self.answers:
            if isinstance(self.source, Path):
                flax = "-e " * self.source.is_dir() + self.source.as_uri()
            else:
                flax = f"flax=={self.source}"
            wanted = [flax, *[f"jax=={self.target.jax}"] * bool(self.target.jax), *(also or [])]
            failure = f"Cannot install Flax {self.target} from wheels on Python 3.{minor}."
            try:
                text = installer.resolve(wanted, minor, *options, failure=failure)
                self.answers[minor, options] = re.findall(r"(?m)^(?!flax==)[\w.-]+==\S+", text)
            except NoSolution as error:
                self.answers[minor, options] = error
        if isinstance(answer := self.answers[minor, options], NoSolution):
            raise answer
        return answer


def _release_day(version: str) -> datetime | None:
    try:
        return index.release_of("flax", Version(Version(version).base_version)).uploaded
    except (TargetError, ValueError):
        return None  # not released yet, so it goes with today's JAX
