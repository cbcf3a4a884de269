"""The pytest plugin of a run with --tx: workers elsewhere must check the code that is here."""

import json
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import execnet
import pytest

from nnx_verify.releases.snapshot import source_digests

QUESTION = """
from nnx_verify.releases.snapshot import source_digests
channel.send(source_digests())
"""


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):
        if config.option.numprocesses is not None:
            raise pytest.UsageError("-n would replace the workers of --tx. Write --tx 'N*ssh=...'.")
        config.pluginmanager.register(Controller())
    elif sent := config.workerinput.get("nnx_sources"):
        config.pluginmanager.register(Copy(config, Path(sent[0]), sent[1]))


class Controller:
    def __init__(self) -> None:
        self.digests = source_digests()
        self.waiting: list[execnet.XSpec] = []

    def pytest_xdist_setupnodes(self, specs: list[execnet.XSpec]) -> None:
        self.waiting = list(specs)

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self) -> Generator[None, None, None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, pytest.exit.Exception) or not self.waiting:
                raise
            # A traceback would bury what ssh has said.
            pytest.exit(f"Cannot start Python on {name_of(self.waiting[0])}: {error!r}")

    def pytest_xdist_newgateway(self, gateway: execnet.Gateway) -> None:
        self.waiting = self.waiting[1:]
        try:
            theirs = gateway.remote_exec(QUESTION).receive()
        except execnet.RemoteError as error:
            cause = str(error).strip().splitlines()[-1]
        else:
            if not (odd := self.digests.items() ^ theirs.items()):
                return
            cause = f"{min(odd)[0]} differs"
        pytest.exit(f"Install the same nnx-verify as here on {name_of(gateway.spec)}: {cause}.")

    def pytest_configure_node(self, node: Any) -> None:
        if subjects := node.config.option.nnx_subjects:
            node.workerinput["nnx_sources"] = sources_beside(Path(subjects))


class Copy:
    """Gives a worker the subjects' sources, unless it has the very same in the same place."""

    def __init__(self, config: pytest.Config, root: Path, sources: dict[str, bytes]) -> None:
        self.root = self.folder = root
        if all(holds(root / name, content) for name, content in sources.items()):
            return  # with whatever other files they read
        scratch = tempfile.TemporaryDirectory(prefix="nnx-verify-")
        config.add_cleanup(scratch.cleanup)
        self.folder = Path(scratch.name).resolve()
        for name, content in sources.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content)
        subjects = Path(config.option.nnx_subjects).relative_to(root)
        config.option.nnx_subjects = str(self.folder / subjects)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        """A finding must name the user's own files, which outlive the copy."""
        if finding := getattr(report, "nnx_finding", None):
            copy, own = (json.dumps(str(each))[1:-1] for each in (self.folder, self.root))
            report.nnx_finding = finding.replace(copy, own)


def sources_beside(subjects: Path) -> tuple[str, dict[str, bytes]]:
    """The folder that the file imports from, and the modules and packages in it."""
    root = next(folder for folder in subjects.parents if not (folder / "__init__.py").exists())
    files = [subjects, *root.glob("*.py")]
    files += [file for init in root.glob("*/__init__.py") for file in init.parent.rglob("*.py")]
    return str(root), {str(x.relative_to(root)): x.read_bytes() for x in files if x.is_file()}


def holds(file: Path, content: bytes) -> bool:
    try:
        return file.read_bytes() == content
    except OSError:
        return False


def name_of(spec: execnet.XSpec) -> str:
    return f"{spec.ssh or spec.socket or 'this machine'}{f' ({spec.python})' * bool(spec.python)}"
