"""Finds the package index that the user has configured, for uv or else for pip."""

import configparser
import os
import re
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import platformdirs

from nnx_verify.releases.errors import TargetError

YES = ("1", "true", "yes", "on")


@dataclass(frozen=True)
class IndexSettings:
    extra: list[str] = field(default_factory=list)  # asked first, as uv does
    default: str | None = None  # None: the public index
    offline: bool = False
    certificates: str | None = None
    # pip's settings as uv's variables. uv reads its own settings by itself.
    for_uv: dict[str, str] = field(default_factory=dict)
    for_user_packages: dict[str, str] = field(default_factory=dict)


def index_settings() -> IndexSettings:
    try:
        tables, pip = list(_uv_tables()), _pip_settings()
    except (OSError, ValueError, configparser.Error) as error:
        raise TargetError(f"Cannot read the settings of uv or pip: {error}") from error
    indexes = list(_uv_indexes(tables))
    extra = [url for url, is_default in indexes if not is_default]
    default = next((url for url, is_default in indexes if is_default), None)
    offline = os.environ.get("UV_OFFLINE", "").lower() in YES or any(
        table.get("no-index") or table.get("offline") for table in tables
    )
    certificates = os.environ.get("SSL_CERT_FILE") or pip.get("cert")
    for_uv = {"SSL_CERT_FILE": certificates} if certificates else {}
    if default or offline:
        return IndexSettings(extra, default, offline, certificates, for_uv)

    if default := pip.get("index-url"):
        for_uv["UV_DEFAULT_INDEX"] = default
    # pip's further sources seldom give upload times, so they serve `--with` alone.
    further = {}
    if links := _present(pip.get("find-links", "")):
        further["UV_FIND_LINKS"] = ",".join(links)
    if not extra and (urls := _present(pip.get("extra-index-url", ""))):
        further |= {"UV_INDEX": " ".join(urls), "UV_INDEX_STRATEGY": "unsafe-best-match"}
    if offline := pip.get("no-index", "").lower() in YES:
        for_uv |= further | {"UV_OFFLINE": "1"}
    return IndexSettings(extra, default, offline, certificates, for_uv, further)


def _present(places: str) -> list[str]:
    """pip passes over a local source that does not exist, where uv would stop."""
    return [
        place
        for place in places.split()
        if place.startswith("http") or Path(place.removeprefix("file://")).exists()
    ]


def _uv_indexes(tables: list[dict[str, Any]]) -> Iterator[tuple[str, bool]]:
    """Each index and whether it is the default one, strongest setting first."""
    for variable in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL"):
        for entry in os.environ.get(variable, "").split():
            named = re.fullmatch(r"([\w.-]+)=(.+)", entry)
            url = _with_credentials(*named.groups()) if named else entry
            yield url, variable in ("UV_DEFAULT_INDEX", "UV_INDEX_URL")
    for table in tables:
        for index in table.get("index", []):
            if "url" in index and not index.get("explicit") and index.get("format") != "flat":
                url = _with_credentials(index.get("name", ""), index["url"])
                yield url, bool(index.get("default"))
        yield from ((url, False) for url in table.get("extra-index-url", []))
        if "index-url" in table:
            yield table["index-url"], True


def _with_credentials(name: str, url: str) -> str:
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", name).upper()
    login = [quote(os.environ.get(f"{prefix}_{part}", ""), "") for part in ("USERNAME", "PASSWORD")]
    return url.replace("://", f"://{':'.join(login)}@", 1) if any(login) else url


def _uv_tables() -> Iterator[dict[str, Any]]:
    if named := os.environ.get("UV_CONFIG_FILE"):
        tables = [_uv_table(Path(named))]
    elif os.environ.get("UV_NO_CONFIG", "").lower() in YES:
        tables = []
    else:
        folders = [Path.cwd(), *Path.cwd().parents]
        nearby = (folder / name for folder in folders for name in ("uv.toml", "pyproject.toml"))
        user = os.environ.get("APPDATA") or os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        system = [os.environ.get("PROGRAMDATA", "/etc"), platformdirs.site_config_dir()]
        shared = [Path(root, "uv", "uv.toml").expanduser() for root in [user, *reversed(system)]]
        tables = [next(filter(None, map(_uv_table, nearby)), {}), *map(_uv_table, shared)]
    for table in tables:
        yield from (table.get("pip", {}), table)


def _uv_table(path: Path) -> dict[str, Any]:
    table = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.is_file() else {}
    return table.get("tool", {}).get("uv", {}) if path.name == "pyproject.toml" else table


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
    if named != os.devnull:
        parser.read([*(folder / name for folder in folders), named], encoding="utf-8-sig")
    pairs = [
        pair for part in ("global", "install") if part in parser for pair in parser.items(part)
    ]
    pairs += [(key[4:], value) for key, value in os.environ.items() if key.startswith("PIP_")]
    return {key.lower().replace("_", "-"): value for key, value in pairs if value}
