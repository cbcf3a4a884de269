"""A small world for the command line: a package index with toy releases, and a toy suite."""

import io
import json
import os
import shutil
import sys
import sysconfig
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from nnx_verify.cli import main
from nnx_verify.releases import environments, invocation, snapshot, stored_runs

PYTEST_HOME = str(Path(pytest.__file__).parents[1])
OWN_PYTHON = f"3.{sys.version_info.minor}"
JAX = """
import os
def devices(): assert os.environ.get("JAX_PLATFORMS", "cpu") == "cpu"
"""


def wheel(name, version, files, requires=(), python=">=3.11", tag="py3-none-any"):
    info = f"{name}-{version}.dist-info"
    fields = [f"Name: {name}", f"Version: {version}", f"Requires-Python: {python}"]
    fields += [f"Requires-Dist: {each}" for each in requires]
    files = files | {
        f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", *fields, ""]),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return data.getvalue()


def flax_files(*, holds=True, names=("Dict", "Linear")):
    nnx = f"from jax import registry\nHOLDS = {holds}\nNAMES = {names}\n"
    return {"flax/__init__.py": "", "flax/nnx.py": nnx}


def published():
    """Name, version, month of 2025, and what else sets the release apart."""
    yield "jax", "1.0", 1, {"files": {"jax.py": JAX + "registry = 1"}}
    yield "jax", "2.0", 4, {"files": {"jax.py": JAX + "registry = 2"}}
    yield "jax", "3.0", 11, {"files": {"jax.py": ""}}  # no Flax imports with it
    later = flax_files(holds=False, names=("Linear",))
    yield "flax", "0.10.0", 2, {"files": flax_files(), "requires": ["jax"]}
    yield "flax", "0.10.1", 3, {"files": flax_files(), "requires": ["jax"]}
    yield "flax", "0.11.0", 5, {"files": later, "requires": ["jax"], "yanked": True}
    yield "flax", "0.11.1", 6, {"files": later, "requires": ["jax"]}
    yield "flax", "0.12.0", 7, {"files": later, "requires": ["no-such-package"]}
    yield "flax", "0.13.0", 8, {"files": later, "python": ">=3.50"}
    yield "flax", "0.14.0rc1", 9, {"files": later}
    yield "mine", "1.0", 12, {"files": {"mine.py": ""}, "requires": ["flax==0.11.1", "jax>=3"]}
    yield "impostor", "1.0", 12, {"files": {"flax/__init__.py": "__version__ = '0.9'"}}
    # Wheels for some Pythons only. These releases lie outside the ranges that other tests search.
    own, older = (f"cp3{sys.version_info.minor - back}-none-any" for back in (0, 1))
    yield "store", "1.0", 1, {"files": {"store.py": "VERSION = 1"}, "tag": older}
    yield "store", "1.5", 1, {"files": {}, "source_only": True}
    yield "store", "2.0", 9, {"files": {"store.py": "VERSION = 2"}, "tag": own}
    yield "store", "3.0", 10, {"files": {"store.py": "VERSION = 3"}, "tag": own}
    yield "store", "4.0", 11, {"files": {}, "source_only": True}
    yield "flax", "0.12.5", 8, {"files": later, "requires": ["jax", "store"]}
    yield "jaxlib", "1.0", 1, {"files": {}, "tag": older}
    yield "jaxlib", "2.0", 11, {"files": {}, "tag": own}
    yield "flax", "0.12.6", 8, {"files": later, "requires": ["jax", "jaxlib"]}
    yield "flax", "0.12.7", 8, {"files": later, "requires": ["jax"], "python": f">={OWN_PYTHON}"}
    # Stands in for pytest and its plugins, by pointing at ours.
    paths = f"{PYTEST_HOME}\n{sysconfig.get_path('platlib')}\n"
    yield "runners", "1.0", 12, {"files": {"runners.pth": paths}}


@pytest.fixture(scope="session")
def index():
    pages, wheels = {}, {}
    for name, version, month, traits in published():
        yanked = traits.pop("yanked", False)
        filename = f"{name}-{version}-{traits.get('tag', 'py3-none-any')}.whl"
        if traits.pop("source_only", False):
            filename = f"{name}-{version}.tar.gz"
        wheels[filename] = wheel(name, version, **traits)
        pages.setdefault(name, []).append(
            {
                "filename": filename,
                "url": f"/files/{filename}",
                "hashes": {},
                "size": len(wheels[filename]),
                "requires-python": traits.get("python", ">=3.11"),
                "upload-time": f"2025-{month:02}-15T00:00:00Z",
                "yanked": yanked,
            }
        )

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.partition("?")[0].strip("/").rpartition("/")[2]
            page = {"meta": {"api-version": "1.1"}, "name": name, "files": pages.get(name)}
            body = json.dumps(page).encode() if name in pages else wheels.get(name, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}/simple", wheels=wheels)
        server.shutdown()


PRELUDE = """
import os, signal, time
from types import SimpleNamespace
import pytest
from flax import nnx
from nnx_verify.plugin.items import as_test
from nnx_verify.report.finding import Finding

def check(body):
    id = "toy." + body.__name__.removeprefix("test_")
    def run(options):
        result = body()
        if isinstance(result, dict):
            return Finding(id, "passed", "", "Facts.", impact="loud", observed={"": result})
        return Finding(id, result or "passed", "The detail.", "It holds.")
    return as_test({"": SimpleNamespace(id=id, statement="It holds.", run=run)}, like=body)
"""
LAWS = """
@check
def test_holds(): return "passed" if nnx.HOLDS else "failed"
@check
def test_names(): return {f"nnx.{name}": "class" for name in nnx.NAMES}
@check
def test_steady(): pass
"""


class World:
    def __init__(self, root, capsys):
        self.root, self.capsys = root, capsys
        self.installed = root / "installed"

    def write(self, files, into=None):
        for name, text in files.items():
            path = (into or self.installed) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def suite(self, laws):
        self.write({"toy/__init__.py": "", "toy/test_toy.py": PRELUDE + laws})

    def __call__(self, *words, workers=0):
        """Runs a command. `.text` is what it printed, `.findings` what it wrote to `out.json`."""
        words = [str(word) for word in words]
        if workers is not None:
            words += ["--"] * ("--" not in words) + [f"-n{workers}"]
        out = Path("out.json")
        out.unlink(missing_ok=True)
        if words[0] in ("run", "diff", "bisect", "merge") and "--json" not in words:
            words[1:1] = ["--json", str(out)]
        status = main(words)
        report = json.loads(out.read_text()) if out.exists() else {}
        rows = report.get("findings", [])
        return SimpleNamespace(
            status=status,
            text="".join(self.capsys.readouterr()),
            report=report,
            findings={row["id"]: row["status"] for row in rows},
            details={row["id"]: row["detail"] for row in rows},
        )


@pytest.fixture
def cli(tmp_path, tmp_path_factory, index, monkeypatch, capsys):
    """The command line, with a toy Flax installed and the toy suite in place of the real one."""
    world = World(tmp_path, capsys)
    world.write(flax_files() | {"jax.py": JAX + "registry = 0"})
    world.suite(LAWS)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.syspath_prepend(world.installed)
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    shared = tmp_path_factory.getbasetemp()
    variables = {
        "PYTHONPATH": world.installed,
        "XDG_CACHE_HOME": shared / "cache",
        "UV_CACHE_DIR": shared / "uv",
        "UV_DEFAULT_INDEX": index.url,
        "UV_NO_CONFIG": 1,
        "UV_HTTP_RETRIES": 0,
        "UV_PYTHON_DOWNLOADS": "never",
        "PIP_CONFIG_FILE": os.devnull,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    shutil.rmtree(stored_runs.runs_folder(), ignore_errors=True)  # tests share environments only
    monkeypatch.setattr(invocation, "BUILT_IN", "toy")
    monkeypatch.setattr(snapshot, "PACKAGES", ("nnx_verify", "toy"))
    monkeypatch.setattr(environments, "RUNNERS", ())
    monkeypatch.setattr(environments, "LIBRARIES", ("runners",))
    return world
