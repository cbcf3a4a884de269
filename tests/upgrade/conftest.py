"""`upgrade` from the installed Flax to itself, with faults planted on the new side."""

import json
import os
import textwrap
from types import SimpleNamespace

import pytest

from nnx_verify.cli import main

FLAG = "flax_preserve_adopted_names"  # it means nothing to NNX, and marks the new side
HEAD = "import planted, jax, jax.numpy as jnp, numpy as np, optax; from flax import nnx\n"
PLANTED = """
import inspect, flax
from flax import nnx
globals()["__name__"] = "flax.planted"
if flax.config.{flag}:
{new}
else:
{old}
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "my project").mkdir()
    (tmp_path / "outside").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "outside"), prepend=os.pathsep)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    return folder


@pytest.fixture
def upgrade(project, capsys):
    def run(program, *command, new="pass", old="pass", options=(), file="train.py", sides=None):
        """`lines` has the marks, such as `# A`, of each finding's lines."""
        new, old = (textwrap.indent(textwrap.dedent(code), "    ") for code in (new, old))
        planted = PLANTED.format(flag=FLAG, new=new, old=old)
        (project.parent / "outside" / "planted.py").write_text(planted)
        (project / file).write_text(text := HEAD + textwrap.dedent(program))
        report = project.parent / "report.json"
        words = [
            *(sides or ["installed", f"installed,{FLAG}=true"]),
            "--json",
            str(report),
            *options,
        ]
        status = main(["upgrade", *words, "--", *(command or ["python", file])])
        findings = json.loads(report.read_text())["findings"] if report.exists() else []
        marks = {f"{file}:{n}": x.rpartition("# ")[2] for n, x in enumerate(text.splitlines(), 1)}
        lines = {
            x["id"].removeprefix("upgrade."): [marks[at] for at in x["locations"]] for x in findings
        }
        return SimpleNamespace(status=status, lines=lines, text="".join(capsys.readouterr()))

    return run
