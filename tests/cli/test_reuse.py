"""Which runs are reused, and above all which are not."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from nnx_verify.cli import checking
from nnx_verify.releases import stored_runs
from nnx_verify.releases.cache import cache_folder
from nnx_verify.releases.environments import interpreter
from nnx_verify.releases.installer import packages_in
from nnx_verify.releases.invocation import Request
from nnx_verify.releases.run_key import run_key
from nnx_verify.releases.stored_runs import forget, recall, runs_folder, store
from nnx_verify.releases.targets import parse_target
from nnx_verify.report.finding import Finding
from nnx_verify.report.model import Environment, Problem, Run
from nnx_verify.report.storage import load

DIFF = ("diff", "0.10.1", "0.11.1")
RUN = Run(Environment("1", "1", "3"), [Finding("a", "failed", ""), Finding("b", "passed", "")])


def reused(result):
    return re.findall(r"(\S+): reused the run of .*--rerun", result.text)


def stored():
    return sorted(runs_folder().glob("*.json"))


def key(*arguments, target="0.10.1", requirements=(), subjects=None):
    target = parse_target(target)
    return run_key(target, interpreter(target, requirements), Request(arguments, subjects))


def test_a_repeated_diff_starts_no_process_and_gives_the_same_report(cli, monkeypatch):
    first = cli(*DIFF)
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", lambda *words, **_: pytest.fail(f"Started {words}"))
        second = cli(*DIFF)
    assert (reused(first), reused(second)) == ([], ["0.10.1", "0.11.1"])
    assert (second.status, second.report) == (1, first.report)
    assert [load(file)[0].environment.flax for file in stored()] == ["0.10.1", "0.11.1"]
    again = cli(*DIFF, "--rerun")
    assert (reused(again), again.text.count("running"), again.report) == ([], 2, first.report)


def test_a_matrix_reuses_what_a_lone_run_stored_and_a_lone_run_always_runs(cli):
    cli("run", "0.10.1", "installed")
    assert reused(cli("run", "0.10.1")) == []
    assert reused(cli("run", "0.10.1", "installed")) == ["0.10.1"]
    assert reused(cli("run", "0.10.1", "installed", "--rerun")) == []


def test_bisect_reuses_each_step(cli):
    words = ("bisect", "toy.holds", "0.10.0", "0.11.1")
    first, second = cli(*words), cli(*words)
    assert sorted(reused(second)) == ["0.10.0", "0.10.1", "0.11.0", "0.11.1"]
    assert (second.status, second.report) == (1, first.report)
    assert reused(cli(*words, "--rerun")) == []


def test_a_new_law_is_run(cli):
    cli.suite("@check\ndef test_law(): pass")
    assert cli(*DIFF).status == 0
    cli.suite("@check\ndef test_law(): return 'passed' if nnx.HOLDS else 'failed'")
    assert cli(*DIFF).findings == {"toy.law": "broke"}


def test_a_suite_that_is_edited_as_the_run_starts_is_not_stored(cli, monkeypatch):
    run_suite = checking.run_suite

    def edited(*arguments):
        cli.suite("@check\ndef test_other(): pass")
        return run_suite(*arguments)

    monkeypatch.setattr(checking, "run_suite", edited)
    assert (cli("run", "0.10.1").findings, stored()) == ({"toy.other": "passed"}, [])


@pytest.mark.parametrize("fault", ["os._exit(1)", "time.sleep(600)", "raise OSError"])
def test_a_run_without_each_verdict_is_not_stored_and_ends_the_one_before(cli, fault):
    cli.suite(f"@check\ndef test_law():\n    if os.path.exists('fault'): {fault}")
    words = ("run", "0.10.1", "--", "--timeout=3")
    assert (cli(*words, workers=1).status, len(stored())) == (0, 1)
    Path("fault").touch()
    assert (cli(*words, workers=1).status, stored()) == (1, [])


def test_each_option_and_variable_has_a_key_of_its_own(cli, monkeypatch):
    options = [
        "",
        "--nnx-profile quick",
        "--nnx-profile thorough --nnx-seed 0",
        "--nnx-seed 0",
        "--nnx-seed 1",
        "--nnx-no-shrink",
        "--nnx-law a",
        "--nnx-law b --nnx-law a",
        "--nnx-flax-config a=1",
        "-k a",
        "-n2",
        "--timeout 5",
        "--group=1 --splits=2",
        "--group=2 --splits=2",
    ]
    keys = [key(*each.split()) for each in options]
    keys += [key(target=each) for each in ("0.10.0", "0.10.1,jax=2.0", "0.10.1,a=1")]
    keys.append(key(requirements=["mine==1.0"]))
    for name in ("PYTHONHASHSEED", "LD_LIBRARY_PATH", "UNHEARD_OF"):
        monkeypatch.setenv(name, "1")
        keys.append(key())
    monkeypatch.setattr("platform.node", lambda: "another machine")
    keys.append(key())
    assert all(keys) and len(set(keys)) == len(keys)


def test_another_shell_or_spelling_has_the_same_key(cli, monkeypatch):
    before = key("--nnx-law", "a")
    for name in ("OLDPWD", "SSH_TTY", "TMUX_PANE", "UV_OFFLINE", "https_proxy"):
        monkeypatch.setenv(name, "other")
    monkeypatch.chdir(cli.root)
    assert key("--nnx-profile=default", "--nnx-law=a") == before is not None


@pytest.mark.parametrize(
    "options",
    [
        "--nnx-profile thorough",
        "--nnx-profile=quick --nnx-profile=thorough",
        "--nnx-profile wrong",
        "--nnx-save-state state",
        "--nnx-load-state=state",
        "--nnx-subjects=mine.py",
        "--nnx-law a --nnx-case x=1",
        "--nnx-law @laws.txt",
        "--nnx-law",
        "--junitxml junit.xml",
        "-pmine",
        "--collect-only",
        "test_mine.py",
    ],
)
def test_arguments_that_rule_reuse_out(cli, options):
    assert key(*options.split()) is None


def test_only_the_built_in_suite_on_published_packages_has_a_key(cli, index):
    name = "mine-1.0-py3-none-any.whl"
    Path(name).write_bytes(index.wheels[name])
    assert key(requirements=[name]) is None
    assert key(requirements=[f"mine @ {index.url.replace('simple', 'files')}/{name}"]) is None
    assert key(subjects=Path("mine.py")) is None
    python = interpreter(parse_target("0.10.1"))
    cli.write({"checkout/flax/__init__.py": ""}, into=Path())
    for target in ("installed", "./checkout", f"git+{Path.cwd().as_uri()}@main"):
        assert run_key(parse_target(target), python, Request()) is None


def test_the_key_follows_the_environments_files_its_python_and_its_device(cli, monkeypatch):
    target, home = parse_target("0.10.1"), cli.root / "environment"
    shutil.copytree(interpreter(target).parents[1], home, symlinks=True)
    python, packages = home / "bin" / "python", packages_in(home)
    keys = [run_key(target, python, Request())]
    cli.write({"flax/__pycache__/new.pyc": ""}, into=packages)
    assert run_key(target, python, Request()) == keys[0]
    for file in ("flax/nnx.py", "jax_plugins/gpu.py"):
        cli.write({file: "edited"}, into=packages)
        keys.append(run_key(target, python, Request()))
    python.unlink()
    python.symlink_to(real := cli.root / "python")
    for build in ("one", "another"):
        real.write_text(build)
        keys.append(run_key(target, python, Request()))
    assert all(keys) and len(set(keys)) == 5
    monkeypatch.setenv("JAX_PLATFORMS", "cuda")
    assert run_key(target, python, Request()) is None


@pytest.mark.parametrize(
    "run",
    [
        Run(RUN.environment, []),
        Run(Environment("1", "1", "3", problem=Problem("incomplete", "")), RUN.findings),
        Run(RUN.environment, [Finding("a", "failed", "[Errno 28] No space left on device")]),
        Run(RUN.environment, [Finding("a", "passed", "", observed={"": {"x": "MemoryError"}})]),
    ],
)
def test_runs_that_are_not_stored(cli, run):
    store("key", run)
    assert stored() == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-20],
        lambda data: b"\xff" + data,
        lambda data: re.sub(rb'.*"failed".*\n', b"", data),
        lambda data: data.replace(b"failed", b"passed"),
    ],
)
def test_a_damaged_run_is_not_believed(cli, damage):
    store("key", RUN)
    assert recall("key")[0] == RUN
    (file,) = stored()
    file.write_bytes(damage(file.read_bytes()))
    assert recall("key") is None


def test_two_runs_at_once_are_believed_only_if_they_agree(cli):
    store("key", RUN)
    store("key", RUN)
    assert recall("key")[0] == RUN
    store("key", Run(RUN.environment, RUN.findings[1:]))
    assert recall("key") is None
    forget("key")
    assert stored() == []


def test_a_store_that_cannot_be_written_costs_no_result(cli):
    cache_folder().mkdir(parents=True, exist_ok=True)
    runs_folder().write_text("a file")
    try:
        assert cli(*DIFF).findings == {"toy.holds": "broke", "toy.names": "changed"}
    finally:
        runs_folder().unlink()


def test_the_oldest_runs_give_way(cli, monkeypatch):
    for age, name in enumerate("ba"):
        store(name, RUN)
        os.utime(stored()[0], (9 - age, 9 - age))
    monkeypatch.setattr(stored_runs, "MOST_BYTES", 2 * stored()[0].stat().st_size)
    store("c", RUN)
    assert [name for name in "abc" if recall(name)] == ["b", "c"]


def test_the_cache_command_counts_and_clears_runs(cli, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cli.root / "own cache"))
    cli.write({"environments/0.10.1-abc/file": "x"}, into=cache_folder())
    store("a", RUN)
    store("b", RUN)
    assert "runs (2 stored runs)" in cli("cache", workers=None).text
    assert cli("cache", "clear", "--runs", workers=None).status == 0
    assert [each.name for each in cache_folder().iterdir()] == ["environments"]
    store("a", RUN)
    cli("cache", "clear", workers=None)
    assert stored() == []
