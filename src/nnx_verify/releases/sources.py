"""Packages that do not come from an index: checkouts, wheels and git repositories."""

import hashlib
import os
import re
import shutil
import tomllib
import zipfile
from pathlib import Path

from packaging.metadata import parse_email

from nnx_verify.releases.cache import cached, digest
from nnx_verify.releases.credentials import redact
from nnx_verify.releases.errors import TargetError
from nnx_verify.releases.processes import output_of
from nnx_verify.releases.targets import GitUrl

METADATA_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "flax/version.py")


def requirement(path: Path, extras: str = "") -> list[str]:
    """A folder is installed in place, so that a cached environment sees each edit."""
    return ["--editable", f"{path}{extras}"] if path.is_dir() else [f"{path}{extras}"]


def fingerprint(path: Path) -> str:
    """Changes when the package at `path` must be installed again."""
    files = [path / name for name in METADATA_FILES] if path.is_dir() else [path]
    contents = [hashlib.sha256(file.read_bytes()).digest() for file in files if file.is_file()]
    return digest(str(path), contents)


def declared_version(path: Path) -> str:
    """What a Flax checkout or wheel says of itself."""
    try:
        if path.is_file():
            with zipfile.ZipFile(path) as wheel:
                (name,) = (n for n in wheel.namelist() if n.endswith(".dist-info/METADATA"))
                fields, _ = parse_email(wheel.read(name))
            if fields.get("name", "").lower() != "flax":
                raise TargetError(f"{path} is a wheel of {fields.get('name')}, not of Flax.")
            return fields.get("version", "")
        project = tomllib.loads((path / "pyproject.toml").read_text("utf-8")).get("project", {})
        version = project.get("version") or "".join(
            re.findall(
                r"__version__ = ['\"](.+)['\"]", (path / "flax/version.py").read_text("utf-8")
            )
        )
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise TargetError(f"Cannot read {path} as a Flax checkout or wheel: {error}") from error
    return version


def commit_of(source: GitUrl) -> str:
    """The commit that the ref means now, since a branch moves."""
    ref = source.ref or "HEAD"
    if re.fullmatch(r"[0-9a-f]{40}", ref):
        return ref
    listed = _git(source, "ls-remote", "--", source.url, ref, f"{ref}^{{}}")
    commits = {name: commit for commit, name in map(str.split, listed.splitlines())}
    for name in (ref, f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}"):
        if name in commits:
            return commits[name]
    if re.fullmatch(r"[0-9a-f]{7,}", ref):
        return ref
    raise TargetError(f"{GitUrl(source.url)} has no branch, tag or commit {ref}.")


def checkout(source: GitUrl) -> Path:
    commit = commit_of(source)

    def clone(folder: Path) -> None:
        _git(source, "clone", "--filter=blob:none", "--no-checkout", "--", source.url, folder)
        if (source.ref or "").startswith("refs/"):  # such as a pull request, which a clone omits
            _git(source, "-C", folder, "fetch", "origin", commit)
        _git(source, "-C", folder, "checkout", "--detach", commit)
        shutil.rmtree(folder / ".git")  # several of its files hold the URL, with any token

    return cached(f"checkouts/{commit}", clone)


def _git(source: GitUrl, *arguments: str | Path) -> str:
    # Inside a git hook, these two would point every command at the user's own repository.
    variables = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_INDEX_FILE")}
    variables["GIT_TERMINAL_PROMPT"] = "0"
    try:
        return output_of(
            ["git", *arguments], failure=f"Cannot fetch {source}.", variables=variables
        )
    except TargetError as error:  # also of a command that finds the URL in the clone
        raise TargetError(redact(str(error), source=source.url)) from None
