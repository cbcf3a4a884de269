"""Names a run by all that its findings depend on. In doubt, it has no name and is not reused."""

import argparse
import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from nnx_verify.options import PROFILES
from nnx_verify.releases.cache import digest
from nnx_verify.releases.installer import packages_in
from nnx_verify.releases.invocation import Request, variables_for
from nnx_verify.releases.targets import Target

# Any other variable counts, since any library may read one. These only place the shell and the
# CI step, or lead to the index.
IDLE_VARIABLE = re.compile(
    r"_|PATH|PWD|OLDPWD|SHLVL|PS1|COLUMNS|LINES|WINDOWID|STY|VIRTUAL_ENV\w*|\w*SESSION_ID"
    r"|(TERM|TMUX|SSH|VSCODE|GITHUB|UV|PIP)(_\w+)?|(?i:\w+_proxy)"
)


def run_key(target: Target, python: Path, request: Request) -> str | None:
    if not isinstance(target.source, Version) or request.subjects:
        return None
    if (options := _repeatable_options(request.pytest_args)) is None:
        return None
    environment = python.parents[1]
    if any(packages_in(environment).glob("*.dist-info/direct_url.json")):
        return None  # a package from a folder or a URL
    variables = variables_for(target, python)  # its PYTHONPATH names the suite by its contents
    if variables.get("JAX_PLATFORMS", "") not in ("", "cpu"):
        return None  # we know neither the device nor its driver
    in_play = sorted(each for each in variables.items() if not IDLE_VARIABLE.fullmatch(each[0]))
    try:
        files = _stamps(environment)
    except OSError:
        return None
    machine = platform.node(), platform.machine()  # machines may share a cache, and round apart
    return f"{target.source}-{digest(str(target), options, in_play, str(python), files, machine)}"


def _repeatable_options(arguments: Sequence[str]) -> argparse.Namespace | None:
    """None unless each is known to read no file, to write none and to draw the same cases."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--nnx-profile", choices=list(PROFILES), default="default")
    parser.add_argument("--nnx-no-shrink", action="store_true")
    parser.add_argument("--numprocesses", "-n")
    for name in ("--nnx-law", "--nnx-flax-config"):
        parser.add_argument(name, action="append")
    for name in ("--nnx-seed", "-k", "--timeout", "--group", "--splits", "--splitting-algorithm"):
        parser.add_argument(name)
    try:
        options, others = parser.parse_known_args(arguments)
    except argparse.ArgumentError:
        return None
    reads_file = any(each.startswith("@") for each in arguments)  # even as an option's value
    is_fresh = PROFILES[options.nnx_profile].explores and options.nnx_seed is None
    return None if others or reads_file or is_fresh else options


def _stamps(environment: Path) -> list[tuple[str, int, int]]:
    """Its name outlives a rebuild with newer packages, or an edit. Links lead to its Python."""
    stamps = []
    for folder, folders, names in os.walk(environment):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for name in names:
            status = os.stat(path := os.path.join(folder, name))
            stamps.append((path, status.st_size, status.st_mtime_ns))
    return sorted(stamps)
