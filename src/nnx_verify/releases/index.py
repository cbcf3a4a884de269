"""Which releases exist, and when each came out. uv asks the package index."""

import tomllib
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from packaging.version import Version

from nnx_verify.releases import installer
from nnx_verify.releases.errors import NoSolution, TargetError
from nnx_verify.releases.targets import OLDEST, Range, Target

ANY_MINOR = 99  # a Python that is new enough for every release


@dataclass(frozen=True)
class Release:
    version: Version
    uploaded: datetime | None


def newest(requirement: str) -> Release:
    """A yanked release counts only if it is named with ==."""
    failure = "Cannot read the package index. Check the network, and the settings of uv and pip."
    options = ["--no-deps", "--format=pylock.toml"]
    lock = installer.resolve([requirement], ANY_MINOR, *options, failure=failure)
    (package,) = tomllib.loads(lock)["packages"]
    return Release(Version(package["version"]), package["wheels"][0].get("upload-time"))


def release_of(project: str, version: Version) -> Release:
    try:
        return newest(f"{project}=={version}")
    except NoSolution:
        last = newest(project).version
    raise TargetError(f"The package index has no {project} {version}. Its newest is {last}.")


def offered(wanted: str) -> list[Version]:
    """The Flax releases in a range that are not yanked, oldest first."""
    found: list[Version] = []
    with suppress(NoSolution):
        while True:
            others = "".join(f",!={version}" for version in found)
            found.append(newest(f"flax>={OLDEST},{wanted}{others}").version)
    return sorted(found)


def yanked_between(low: Version, high: Version) -> list[Version]:
    """uv lists no yanked release, so this asks for each number that two neighbours pass over."""
    for text in (f"{low.major}.{low.minor}.{low.micro + 1}", f"{low.major}.{low.minor + 1}.0"):
        if Version(text) < high:
            with suppress(NoSolution):
                found = newest(f"flax=={text}").version
                return [found, *yanked_between(found, high)]
    return []


def expand(target: Target) -> list[Target]:
    """`latest` or a range as the releases that it means, whichever Python they need."""
    if isinstance(target.source, Range):
        chosen = offered(target.source.text)
    elif target.source == "latest":
        chosen = [newest(f"flax>={OLDEST}").version]
    else:
        return [target]
    if not chosen:
        last = newest("flax").version
        raise TargetError(
            f"No Flax release from {OLDEST} on matches {target.source}. The newest is {last}."
        )
    return [replace(target, source=version) for version in chosen]
