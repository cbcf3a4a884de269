"""What a process has imported, and whether that is the Flax that its target names."""

import json
import platform
import sys
from importlib import metadata
from pathlib import Path

from packaging.version import Version

DISTRIBUTIONS = {"flax": "flax", "jax": "jax", "optax": "optax", "orbax": "orbax-checkpoint"}


def versions() -> dict[str, str | None]:
    found: dict[str, str | None] = {"python": platform.python_version()}
    for name, distribution in DISTRIBUTIONS.items():
        installed = next((each.version for each in metadata.distributions(name=distribution)), None)
        # A package on PYTHONPATH hides the installed one.
        found[name] = getattr(sys.modules.get(name), "__version__", installed)
    return found


def wrong_flax() -> str | None:
    """An environment that the command line built says which Flax it is for."""
    note, flax = Path(sys.prefix, "nnx-verify.json"), sys.modules.get("flax")
    if not (flax and note.exists()):
        return None
    promise, version = json.loads(note.read_bytes()), versions()["flax"]
    home = Path(promise["folder"] or sys.prefix).resolve()
    place = Path(next(iter(flax.__path__))).resolve()
    is_named = not promise["version"] or Version(promise["version"]) == Version(version or "0")
    if is_named and place.is_relative_to(home):
        return None
    return (
        f"The Flax that gets imported is {version} from {place}, which is not this target's. "
        "A --with package or the --subjects file may bring a flax/ of its own."
    )
