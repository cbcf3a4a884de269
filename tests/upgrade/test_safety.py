"""No run touches the user's folder, sees another's, or outlives the command."""

import psutil
import pytest

from nnx_verify.releases.errors import UsageError
from nnx_verify.upgrade import workspace
from nnx_verify.upgrade.project import read_project


def test_runs_write_to_copies_and_leave_no_process(upgrade, project, monkeypatch):
    monkeypatch.setattr(workspace, "LARGE", 1000)
    files = dict.fromkeys(("data", "best", "log", "shell"), b"1" * 2000) | {"small": b"1"}
    for name, content in files.items():
        (project / name).write_bytes(content)
    program = f"""
import os, pathlib, subprocess, sys
nnx.Rngs(0)
assert os.path.islink("data") and len(open("data").read()) == 2000 and not os.path.exists("new")
assert open("small").read() == "1"
for name in ("new", "small", "best"): pathlib.Path(name).write_text("2")
with open("log", "a") as log: log.write("2")
assert len(open("log").read()) == 2001
subprocess.run("echo 2 > shell", shell=True)
open(sys.argv[1], "w").write("2")
sleeper = subprocess.Popen(["sleep", "600"], start_new_session=True)
open({str(project.parent / "pid")!r}, "w").write(str(sleeper.pid))
"""
    assert upgrade(program, "python", "train.py", str(project / "small")).status == 0
    assert {x.name: x.read_bytes() for x in project.iterdir() if x.suffix != ".py"} == files
    pid = int((project.parent / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_recording_changes_neither_tracing_nor_donation(upgrade):
    program = """
traces = []
step = nnx.jit(lambda model, x: traces.append(1) or model(x) + x, donate_argnums=1)
model = nnx.Linear(2, 2, dtype=jnp.bfloat16, rngs=nnx.Rngs(0))
for _ in range(5):
    x = jnp.ones(2, jnp.bfloat16)
    where = x.unsafe_buffer_pointer()
    assert step(model, x).unsafe_buffer_pointer() == where and x.is_deleted()
assert len(traces) == 1 and jax.jit(jnp.sin).lower(1.0)
"""
    assert upgrade(program).status == 0


def test_too_many_files_are_refused_before_any_run(upgrade, monkeypatch):
    monkeypatch.setattr(workspace, "MOST_FILES", 0)
    result = upgrade("nnx.Rngs(0)")
    assert result.status == 2 and "too many to copy" in result.text


def test_dependencies_come_from_both_files_with_what_tests_need(tmp_path):
    text = '\ufeff[project]\nname = "mine"\n[project.optional-dependencies]\ntest = []\ngpu = []\n'
    (tmp_path / "pyproject.toml").write_text(text, "utf-8")
    (tmp_path / "requirements.txt").write_text("einops")
    wanted = read_project(tmp_path).dependencies
    assert (len(wanted.files), wanted.options, wanted.project) == (2, ("--extra=test",), "mine")
    (tmp_path / "pyproject.toml").write_text("[project")
    with pytest.raises(UsageError, match=r"pyproject\.toml"):
        read_project(tmp_path)
