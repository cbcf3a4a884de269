"""An environment in which Flax's source can be swapped, with the packages of a cached release."""

import json
from pathlib import Path

from packaging.version import Version

from nnx_verify.releases import index, installer
from nnx_verify.releases.errors import TargetError
from nnx_verify.releases.installer import packages_in, python_in


def release_near(version: Version) -> Version:
    """The release that a commit calls itself, or the last before it if that is not out."""
    try:
        return index.release_of("flax", Version(version.base_version)).version
    except TargetError:
        return index.newest(f"flax<{version.base_version}").version


def overlay(base: Path, folder: Path) -> tuple[Path, Path]:
    """A Python that sees the packages of the Python `base`, and the place of its own flax/."""
    installer.create(folder, base)
    own, behind = packages_in(folder), packages_in(base.parents[1])
    (own / "release.pth").write_text(f"import site; site.addsitedir({str(behind)!a})\n")
    # Should a commit's flax/ be no package, the release's must not be checked in its place.
    (folder / "nnx-verify.json").write_text(json.dumps({"version": None, "folder": None}))
    return python_in(folder), own / "flax"
