"""Reads a target such as `0.12.12,jax=0.12.1,nnx_graph_mode=false`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from nnx_verify.releases.credentials import LOGIN, redact
from nnx_verify.releases.errors import UsageError

OLDEST = Version("0.10.0")
OPTION = re.compile(r",\s*([A-Za-z_]\w*)\s*==?\s*([^,]*?)\s*$")
GIT_URL = re.compile(r"(git\+\w+|https?|ssh|git|file)://|git@[\w.-]+:")


@dataclass(frozen=True)
class GitUrl:
    url: str
    ref: str | None = None

    @classmethod
    def parse(cls, text: str) -> "GitUrl":
        text = text.removeprefix("git+").partition("#")[0]
        # A ref follows the path. An @ before the path belongs to the user name.
        match = re.fullmatch(r"(\w+://[^/]*/[^@]*|git@[^@]*)@(.+)", text)
        if match and any("/" in login for login in LOGIN.findall(text)):
            raise UsageError(f"Write each / in the password of {redact(text)} as %2F.")
        return cls(*match.groups()) if match else cls(text)

    def __str__(self) -> str:
        scheme = "git+" if "://" in self.url else ""
        return f"{scheme}{redact(self.url)}{f'@{self.ref}' if self.ref else ''}"


@dataclass(frozen=True)
class Range:
    text: str

    def __str__(self) -> str:
        return self.text


Source = Literal["installed", "latest"] | Version | Range | Path | GitUrl


@dataclass(frozen=True)
class Target:
    source: Source
    jax: Version | None = None
    python: str | None = None  # a version or a path
    flags: tuple[str, ...] = ()  # Flax config flags, each as NAME=VALUE

    def __str__(self) -> str:
        pins = [f"{name}={value}" for name in ("jax", "python") if (value := getattr(self, name))]
        return ",".join([str(self.source), *pins, *self.flags])


def parse_target(text: str) -> Target:
    source, options = text.strip(), dict[str, str]()
    while option := OPTION.search(source):
        name, value = option.groups()
        name = name.lower()
        if name in options or not value:
            raise UsageError(f"The target {redact(text)!r} must give {name} exactly one value.")
        source, options = source[: option.start()].strip(), {name: value, **options}
    jax, python = options.pop("jax", None), options.pop("python", None)
    try:
        jax_version = Version(jax) if jax else None
    except InvalidVersion:
        raise UsageError(f"jax={jax} is not a version, such as jax=0.12.1.") from None
    flags = tuple(f"{name}={value}" for name, value in options.items())
    target = Target(_source(source), jax_version, python, flags)
    if target.source == "installed" and (jax or python):
        raise UsageError(
            "`installed` has the JAX and Python that it has. To choose others, name the Flax "
            f"version: {text.replace('installed', 'VERSION', 1)}"
        )
    return target


def _source(text: str) -> Source:
    if text.lower() == "installed":
        return "installed"
    if text.lower() == "latest":
        return "latest"
    if GIT_URL.match(text):
        return GitUrl.parse(text)
    wanted = re.sub(r"(?i)^flax\s*(?=[<>=!~])", "", text).removeprefix("==").strip()
    try:
        version = Version(wanted)
    except InvalidVersion:
        pass
    else:
        if version < OLDEST:
            raise UsageError(f"Flax {version} is too old: the suite runs on {OLDEST} and later.")
        return Version(f"{version}.0") if str(version).count(".") == 1 else version
    try:
        if wanted:
            SpecifierSet(wanted := f"=={wanted}" if wanted[0].isdigit() else wanted)
            return Range(wanted.replace(" ", ""))
    except InvalidSpecifier:
        pass
    path = Path(text).expanduser()
    if (path / "flax" / "__init__.py").is_file() or (path.suffix == ".whl" and path.is_file()):
        return path.resolve()
    if text and path.exists():
        raise UsageError(f"{text} is neither a Flax checkout (with a flax/ package) nor a wheel.")
    raise UsageError(
        f"{text!r} is not a target, and no file has that name. Give `installed`, `latest`, a "
        "version, a range such as '>=0.12.6', a Flax checkout or wheel, or a git URL."
    )
