"""One recorded run of the user's command."""

__lazy_modules__ = ["psutil"]

import hashlib
import json
import os
import subprocess
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import psutil

from nnx_verify.recording import links
from nnx_verify.recording.plan import VARIABLE, Event, Kind, Plan
from nnx_verify.releases import installer
from nnx_verify.releases.invocation import variables_in
from nnx_verify.releases.processes import child, output_of
from nnx_verify.releases.targets import Target
from nnx_verify.report.model import Environment
from nnx_verify.upgrade.workspace import Workspace

INSPECTION = """
import importlib.metadata, importlib.util, json, platform
names = {"flax": "flax", "jax": "jax", "optax": "optax", "orbax": "orbax-checkpoint"}
found = {key: [*importlib.metadata.distributions(name=name)] for key, name in names.items()}
versions = {key: each[0].version if each else None for key, each in found.items()}
versions["python"] = platform.python_version()
print(json.dumps([importlib.util.find_spec("flax").origin, versions]))
"""
MOST_OUTPUT = 2**22  # bytes, from the end


@dataclass(frozen=True)
class Recording:
    status: int
    events: list[Event]
    output: str
    files: dict[str, str]  # a digest of each that it wrote

    def of(self, *kinds: Kind) -> list[Event]:
        return [event for event in self.events if event.kind in kinds]

    @property
    def calls(self) -> list[Event]:
        return self.of("build", "method", "function", "transformed", "read", "save")

    @property
    def versions(self) -> dict[str, Any]:
        return next((json.loads(event.text) for event in self.of("start")), {})


@dataclass(frozen=True)
class Side:
    """The command in one environment."""

    target: Target
    python: Path
    environment: Environment
    flax: Path  # the file that `import flax` must load
    command: Sequence[str]
    workspace: Workspace
    is_package: bool
    suite: Path  # a snapshot of this package, which holds the recorder
    progress: Callable[[str], AbstractContextManager[object]]
    watch: Sequence[str] = ()

    def run(self, purpose: str, **changes: Any) -> Recording:
        with self.progress(f"{self.target}: {purpose}"):
            workspace, scratch = self.workspace, self.workspace.root.parent
            workspace.renew()
            plan = Plan(str(workspace.root), str(scratch / "events"), links=workspace.links)
            plan = replace(plan, flags=list(self.target.flags), watch=list(self.watch), **changes)
            if self.is_package:
                plan = replace(plan, packages=str(scratch / "packages"))
                installer.install_in_place(self.python, workspace.root, Path(plan.packages))
            (scratch / "plan").write_text(json.dumps(asdict(plan)))
            Path(plan.log).write_bytes(b"")
            command = [*map(workspace.moved, self.command)]
            links.protect_from(
                plan.links, [*command[:1], *(str(workspace.root / x) for x in command)]
            )
            with (scratch / "output").open("w+b") as output:
                status = self.wait_for(command, self.variables(plan, scratch / "plan"), output)
                output.seek(max(0, output.tell() - MOST_OUTPUT))
                text = output.read().decode(errors="replace")
            workspace.require_originals_unchanged()
            lines = Path(plan.log).read_bytes().split(b"\n")[:-1]
            events = [msgspec.json.decode(line, type=Event) for line in lines]
            files = {str(path): digest_of(path) for path in workspace.written()}
            return Recording(status, events, text.replace(f"{workspace.root}{os.sep}", ""), files)

    def variables(self, plan: Plan, file: Path) -> dict[str, str]:
        workspace, ours = self.workspace, self.suite
        variables = variables_in(self.target, self.python)
        theirs = [*map(workspace.moved, variables.get("PYTHONPATH", "").split(os.pathsep))]
        # An editable install of the project would lead back to the user's own folder.
        own = [each for each in (workspace.root / "src", workspace.root) if each.is_dir()]
        paths = [ours / "nnx_verify" / "recording" / "startup", ours, *theirs, *own]
        programs = [self.python.parent, Path(plan.packages or self.python.parent.parent, "bin")]
        plugins = [variables.get("PYTEST_PLUGINS"), "nnx_verify.recording.pytest_plugin"]
        return variables | {
            VARIABLE: str(file),
            "PATH": os.pathsep.join(map(str, [*programs, variables.get("PATH", os.defpath)])),
            "PWD": plan.root,
            "PYTEST_PLUGINS": ",".join(filter(None, plugins)),
            "PYTHONHASHSEED": variables.get("PYTHONHASHSEED", "0"),
            "PYTHONPATH": os.pathsep.join(map(str, filter(None, paths))),
            "PYTHONUNBUFFERED": "1",
        }

    def wait_for(self, command: list[str], variables: dict[str, str], output: Any) -> int:
        options = {"cwd": self.workspace.root, "stdout": output, "stderr": subprocess.STDOUT}
        try:
            with child(command, env=variables, **options) as process:
                return process.wait()
        finally:
            for each in psutil.process_iter():  # also those that left their parent
                with suppress(psutil.Error):
                    if each.environ().get(VARIABLE) == variables[VARIABLE]:
                        each.kill()


def inspect_environment(target: Target, python: Path) -> tuple[Environment, Path]:
    variables = variables_in(target, python) | {"PYTHONSAFEPATH": "1"}
    if target.source != "installed":
        variables.pop("PYTHONPATH", None)
    said = output_of(
        [python, "-c", INSPECTION], failure=f"{target} has no Flax.", variables=variables
    )
    flax, versions = json.loads(said.splitlines()[-1])
    return Environment(**versions, target=str(target)), Path(flax).resolve()


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
