"""Lends today's suite to a target's environment, however this package was installed."""

import hashlib
from importlib.util import find_spec
from pathlib import Path

from nnx_verify.releases.cache import cached, digest

# In a checkout, the last two lie outside the first.
PACKAGES = ("nnx_verify", "nnx_verify.properties", "nnx_verify.strategies")


def folder_of(package: str) -> Path:
    spec = find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parent


def suite_snapshot() -> Path:
    """A folder for PYTHONPATH with this package alone, named by its content to keep bytecode."""
    files = _files()

    def copy(folder: Path) -> None:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    return cached(f"suites/{digest(sorted(_digests(files).items()))}", copy)


def source_digests() -> dict[str, str]:
    """The same in a checkout, whatever an editor left there, as in its wheel."""
    return _digests({n: data for n, data in _files().items() if n.suffix in (".py", ".toml")})


def _files() -> dict[Path, bytes]:
    files = {}
    for package in PACKAGES:
        root = folder_of(package)
        for file in root.rglob("*"):
            name = Path(*package.split("."), file.relative_to(root))
            if "__pycache__" not in name.parts and file.is_file():
                files[name] = file.read_bytes()
        files.pop(Path(*package.split(".")), None)  # where git checked out a link as a file
    return files


def _digests(files: dict[Path, bytes]) -> dict[str, str]:
    return {name.as_posix(): hashlib.sha256(data).hexdigest() for name, data in files.items()}
