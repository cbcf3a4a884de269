"""Of the user's settings for uv, those that say where packages come from and how to get there.

The others (overrides, constraints, cut-off dates, ...) describe the user's project, and uv has no
switch that drops them alone. What the settings mean is left to uv.
"""

import configparser
import os
import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

from nnx_verify.releases.errors import TargetError

Table = dict[str, Any]
YES = ("1", "true", "yes", "on")
# Matches a setting's name in a file and as a variable alike.
ACCESS = re.compile(
    r"index|find.links|offline|cache|link.mode|concurrent|http|proxy|cert|tls|ssl|insecure|keyring"
    r"|credential|auth|managed.python|python.(install|downloads|preference)",
    re.IGNORECASE,
)
PLACES = ("url", "index-url", "extra-index-url", "find-links")


def variables() -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if value and (not name.startswith("UV_") or ACCESS.search(name))
    }
    cert = _pip_settings().get("cert")
    return ({"SSL_CERT_FILE": cert} if cert else {}) | kept | {"UV_NO_WRAP": "1"}


def settings(*, further_sources: bool = False) -> Table:
    """One uv.toml. pip's index comes last, and its further sources only if uv names no index."""
    tables, pip = list(_uv_tables()), _pip_settings()
    names = [*(name for table in tables for name in table), *variables()]
    if "index-url" in pip:
        tables.append({"index-url": pip["index-url"]})
    if not any(re.fullmatch(r"(?i)(uv_)?(default_|extra.)?index(.url)?", name) for name in names):
        if no_index := pip.get("no-index", "").lower() in YES:
            tables.append({"no-index": True})
        if further_sources or no_index:  # they seldom give upload times
            tables.append({name: _present(pip.get(name, "")) for name in PLACES[2:]})
            tables.append({"index-strategy": "unsafe-best-match"})
    merged: Table = {}
    for table in tables:
        for name, value in table.items():
            adds = isinstance(value, list)
            merged[name] = merged.get(name, []) + value if adds else merged.get(name, value)
    return merged


def _uv_tables() -> Iterator[Table]:
    """Strongest first."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        files = [Path(named).absolute()]
    elif os.environ.get("UV_NO_CONFIG", "").lower() in YES:
        files = []
    else:
        user = os.environ.get("APPDATA") or os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        roots = [user, platformdirs.site_config_dir(), os.environ.get("PROGRAMDATA", "/etc")]
        files = [*_project_file(), *(Path(root, "uv", "uv.toml").expanduser() for root in roots)]
    for file in files:
        table = _read(file)
        for part in (table.get("pip", {}), table):
            kept = {name: value for name, value in part.items() if ACCESS.search(name)}
            yield _anchored(kept, file.parent)


def _project_file() -> list[Path]:
    """The nearest file with settings, from the workspace's root if there is one."""
    folders = [Path.cwd(), *Path.cwd().parents]
    root = next((each for each in folders if "workspace" in _read(each / "pyproject.toml")), None)
    for folder in [root] if root else folders:
        if (folder / "uv.toml").is_file():
            return [folder / "uv.toml"]
        if _read(folder / "pyproject.toml"):
            return [folder / "pyproject.toml"]
    return []


def _read(file: Path) -> Table:
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.is_file() else {}
    except (OSError, ValueError) as error:
        raise TargetError(f"Cannot read uv's settings in {file}: {error}") from error
    return table.get("tool", {}).get("uv", {}) if file.name == "pyproject.toml" else table


def _anchored(value: Any, folder: Path, name: str = "") -> Any:
    """A relative place starts at the file that names it."""
    if isinstance(value, dict):
        return {key: _anchored(each, folder, key) for key, each in value.items()}
    if isinstance(value, list):
        return [_anchored(each, folder, name) for each in value]
    return str(folder / str(value)) if name in PLACES and "://" not in str(value) else value


def _present(places: str) -> list[str]:
    """pip passes over a local source that does not exist, where uv would stop."""
    return [
        _anchored(place, Path.cwd(), "url")
        for place in places.split()
        if place.startswith("http") or Path(place.removeprefix("file://")).exists()
    ]


def _pip_settings() -> dict[str, str]:
    """pip's files, weakest first, then its variables. pip itself may not be installed."""
    name = "pip.ini" if os.name == "nt" else "pip.conf"
    folders = [
        platformdirs.site_config_path("pip", appauthor=False),
        Path("/etc"),
        Path.home() / ".pip",
        Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "pip"),
        platformdirs.user_config_path("pip", appauthor=False, roaming=True),
        Path(sys.prefix),
    ]
    named = os.environ.get("PIP_CONFIG_FILE", "")
    parser = configparser.RawConfigParser()
    try:
        if named != os.devnull:
            parser.read([*(folder / name for folder in folders), named], encoding="utf-8-sig")
    except (ValueError, configparser.Error) as error:
        raise TargetError(f"Cannot read pip's settings: {error}") from error
    pairs = [
        pair for part in ("global", "install") if part in parser for pair in parser.items(part)
    ]
    pairs += [(key[4:], value) for key, value in os.environ.items() if key.startswith("PIP_")]
    return {key.lower().replace("_", "-"): value for key, value in pairs if value}
