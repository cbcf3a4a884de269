"""Asks the package index which releases exist, and when each came out."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from nnx_verify.releases.errors import TargetError
from nnx_verify.releases.index_settings import IndexSettings, index_settings
from nnx_verify.releases.targets import OLDEST, Range, Target

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage

TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Release:
    version: Version
    uploaded: datetime | None
    requires_python: str
    yanked: bool


def releases(project: str) -> list[Release]:
    """Oldest first. A release counts as yanked when all its files are."""
    files: dict[Version, list[DistributionPackage]] = {}
    for file in _files(project, index_settings()):
        try:
            files.setdefault(Version(file.version or ""), []).append(file)
        except InvalidVersion:
            continue  # no installer would take it either
    return [
        Release(
            version,
            min((file.upload_time for file in group if file.upload_time), default=None),
            group[0].requires_python or "",
            all(file.is_yanked for file in group),
        )
        for version, group in sorted(files.items())
    ]


def release_of(project: str, version: Version) -> Release:
    known = releases(project)
    for release in known:
        if release.version == version:
            return release
    newest = ", ".join(str(release.version) for release in known[-5:])
    raise TargetError(f"The package index has no {project} {version}. Its newest are {newest}.")


def expand(target: Target) -> list[Target]:
    """`latest` or a range as the releases that it means, whichever Python they need."""
    source = target.source
    if source != "latest" and not isinstance(source, Range):
        return [target]
    offered = [each.version for each in releases("flax") if not each.yanked]
    offered = [version for version in offered if version >= OLDEST]
    if isinstance(source, Range):
        chosen = list(SpecifierSet(source.text).filter(offered))
    else:
        chosen = [version for version in offered if not version.is_prerelease][-1:]
    if not chosen:
        raise TargetError(f"No Flax release from {OLDEST} on matches {source}.")
    return [replace(target, source=version) for version in chosen]


def _files(project: str, settings: IndexSettings) -> "list[DistributionPackage]":
    # Slow to import, and a cached environment needs no index.
    import pypi_simple

    if settings.offline:
        raise TargetError(
            "Releases come from the package index, which uv or pip is set not to use."
        )
    urls = [*settings.extra, settings.default or pypi_simple.PYPI_SIMPLE_ENDPOINT]
    for url in urls:
        try:
            if not url.startswith("http"):
                page = Path(unquote(urlsplit(url).path), project, "index.html")
                return pypi_simple.ProjectPage.from_html(project, page.read_bytes()).packages
            with pypi_simple.PyPISimple(url) as index:
                index.s.verify = settings.certificates or True
                return index.get_project_page(project, timeout=TIMEOUT_SECONDS).packages
        except (pypi_simple.NoSuchProjectError, FileNotFoundError):
            continue
        except (OSError, ValueError, pypi_simple.UnsupportedRepoVersionError) as error:
            raise TargetError(
                f"Cannot read the package index at {url}. Check the network, and the index "
                f"settings of uv and pip.\n{error}"
            ) from error
    raise TargetError(f"The package index at {' or '.join(urls)} has no {project}.")
