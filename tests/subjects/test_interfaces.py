"""`check`, `laws_for` and the suite, as a user meets them."""

import json
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import flax
import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import strategies as st

from nnx_verify import Subject, check, laws_for
from nnx_verify.flax_api import graph_mode
from nnx_verify.plugin.items import checks_of
from nnx_verify.subjects.laws.catalogue import GENERAL, LAWS

LINEAR = Subject("linear", lambda rngs: nnx.Linear(3, 3, rngs=rngs), (np.ones((2, 3), "f"),))
DOCS = Path(__file__).parents[2] / "docs"
HEADER = """
import numpy as np
from flax import nnx
from nnx_verify import Subject, laws_for

x = np.linspace(-1, 2, 6, dtype="f").reshape(2, 3)
def linear(rngs): return nnx.Linear(3, 3, rngs=rngs)
"""


@pytest.fixture
def run(pytester):
    """pytest in this process, where JAX is already loaded."""
    import nnx_verify.plugin.subjects_suite  # noqa: F401

    return lambda *arguments: pytester.runpytest_inprocess("-pno:cacheprovider", *arguments)


@pytest.fixture
def suite(run, pytester):
    """The outcome of the suite on a file, and its findings by id."""

    def run_suite(file, *arguments):
        events = pytester.path / "events"
        events.unlink(missing_ok=True)
        target = ["--pyargs", "nnx_verify.plugin.subjects_suite", "--import-mode=importlib"]
        result = run(*target, f"--nnx-subjects={file}", f"--nnx-record={events}", *arguments)
        lines = map(json.loads, events.read_text().splitlines())
        return result, {e["finding"]["id"]: e["finding"] for e in lines if "finding" in e}

    return run_suite


def statuses(findings):
    return [finding.status for finding in findings]


def test_the_package_and_its_plugins_load_neither_jax_nor_hypothesis():
    code = (
        "import sys, nnx_verify, nnx_verify.plugin;"
        "assert 'Subject' in dir(nnx_verify) and not {'jax', 'hypothesis'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": ""}, "name must be one line"),
        ({"build": nnx.Dropout(0.5)}, "build must be a function"),
        ({"inputs": np.ones(3)}, "inputs must be a tuple"),
        ({"context": jax.sharding.Mesh(jax.devices()[:1], "x")}, "context must be a function"),
        ({"perturb": 1}, "perturb must be"),
        ({"rtol": float("nan")}, "rtol must be"),
        ({"tied": ("a", "b")}, "tied must be a list of groups"),
        ({"flag_on": LINEAR.build}, "flag_on needs flag_adds"),
        ({"flag_on": LINEAR.build, "flag_adds": "extra"}, "flag_adds must be a list"),
        ({"untrained": "bias"}, "untrained must be a list"),
        ({"same_as": LINEAR.call}, "same_as must map names"),
        ({"causal_axis": True}, "causal_axis must be the number"),
        ({"dtype": np.float32}, "dtype must be a half-precision"),
        ({"mesh": "data"}, "mesh must be a jax.sharding.Mesh"),
        ({"save": print}, "save needs load"),
        ({"exclude": ["builds"]}, "must map each law to a reason"),
        ({"exclude": {"jit_equal_eager": "slow"}}, "did you mean 'jit_equals_eager'"),
        ({"expect_failure": {"builds": " "}}, "needs a reason"),
    ],
)
def test_a_mistake_in_a_subject_is_named(fields, message):
    for entry in (check, laws_for):
        with pytest.raises(ValueError, match=message):
            entry(replace(LINEAR, **fields))


def test_selecting_no_law_is_an_error():
    with pytest.raises(ValueError, match="matches none"):
        check(LINEAR, only="jti*")


def test_a_strategy_must_give_tuples():
    (finding,) = check(replace(LINEAR, inputs=st.just(np.ones(3))), only="call_gives_no_nan")
    assert "wrap it in st.tuples" in finding.detail


def test_a_factory_that_raises_is_reported_once_whatever_is_selected():
    broken = replace(LINEAR, build=lambda rngs: 1 / 0)
    assert statuses(check(broken)) == ["failed"] + ["skipped"] * (len(GENERAL) - 1)
    first, *others = check(broken, only="*_equals_eager")
    assert statuses([first, *others]) == ["failed", "skipped", "skipped"]
    assert "ZeroDivisionError" in first.detail
    assert "test_interfaces.py:" in first.detail


def test_a_call_that_raises_is_reported_once():
    assert statuses(check(replace(LINEAR, inputs=()))).count("failed") == 1


def test_exclusions_and_expected_failures_carry_their_reasons():
    subject = replace(
        LINEAR,
        call=lambda model, x: x if x.sum() > 0 else -x,
        exclude={"remat_equals_eager": "never used"},
        expect_failure={"jit_equals_eager": "eager only", "builds": "once broken"},
    )
    jit, remat, vmap = check(subject, only="*_equals_eager")
    assert statuses([jit, remat, vmap]) == ["known", "skipped", "failed"]
    assert "eager only" in jit.detail
    assert "never used" in remat.detail
    assert "expected to fail (once broken), but it holds" in check(subject, only="builds")[0].detail


def test_settings_are_as_they_were():
    def settings():
        flags = dict(jax.config.values), dict(flax.config._values), repr(hypothesis.settings())
        return flags, np.random.get_state()[1].tolist()

    before = settings()
    check(replace(LINEAR, inputs=st.just(LINEAR.inputs)))
    assert settings() == before


def test_laws_run_under_the_users_own_flax_flags():
    def tied(rngs):
        layer = LINEAR.build(rngs)
        return nnx.Sequential(layer, layer)

    subject = replace(LINEAR, build=tied)
    assert statuses(check(subject, only="jit_equals_eager")) == ["passed"]
    with nnx.set_graph_mode(False), nnx.set_graph_updates(False):
        first, *others = check(subject)
    assert (first.status, set(statuses(others))) == ("failed", {"skipped"})
    assert "Likely cause: in tree mode" in first.detail


def test_a_gradient_that_tree_mode_breaks_says_why():
    def dropping(rngs):
        return nnx.Sequential(LINEAR.build(rngs), nnx.Dropout(0.5, rngs=rngs))

    with graph_mode(False):
        (finding,) = check(replace(LINEAR, build=dropping), only="gradients_are_finite")
    assert "Likely cause: in tree mode, `nnx.grad` differentiates all" in finding.detail


def test_each_subject_and_law_is_an_item():
    ids = [law.id for law in checks_of(laws_for(LINEAR, replace(LINEAR, name="other")))]
    assert ids == [f"subjects.{law.__name__}[{n}]" for n in ("linear", "other") for law in GENERAL]
    with pytest.raises(ValueError, match="2 Subjects are called 'linear'"):
        laws_for(LINEAR, LINEAR)


def test_the_replay_command_runs_the_failing_item(run, pytester):
    body = 'test_it = laws_for(Subject("my model", linear, (x,), lambda m, x: float(x.sum())))'
    pytester.makepyfile(test_mine=HEADER + body)
    result = run("--nnx-law=subjects.jit*", "--nnx-seed=3")
    # Where CI is set, pytest prints the message again in its summary.
    (command,) = set(re.findall("^Replay: (.*)", result.stdout.str(), re.MULTILINE))
    words = shlex.split(command)
    assert words == ["pytest", "test_mine.py::test_it[my model-jit_equals_eager]", "--nnx-seed=3"]
    run(*words[1:]).assert_outcomes(failed=1)


def test_workers_report_a_broken_factory_once(pytester):
    pytester.makepyfile(HEADER + 'test_it = laws_for(Subject("broken", lambda rngs: 1 / 0))')
    pytester.runpytest_subprocess("-n2").assert_outcomes(failed=1, skipped=len(GENERAL) - 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "has no Subject"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("import not_installed", "name it with --with"),
        (HEADER + 'a, b = Subject("a", linear), Subject("a", linear)', "2 Subjects are called 'a'"),
        (HEADER + 'a = Subject("a", linear, x)', "inputs must be a tuple"),
    ],
    ids=["empty", "syntax", "exit", "import", "duplicates", "invalid"],
)
def test_a_bad_file_is_refused_by_name(suite, pytester, text, message):
    result, findings = suite(pytester.makepyfile(mine=text))
    assert result.ret != 0
    assert not findings
    result.stdout.fnmatch_lines(["*mine.py*"])
    assert message in result.stdout.str()


@pytest.mark.parametrize(("folder", "sibling"), [("plain", "parts"), ("package", ".parts")])
def test_subjects_are_found_beside_their_siblings(suite, pytester, folder, sibling):
    make = pytester.mkpydir if folder == "package" else pytester.mkdir
    (make(folder) / "parts.py").write_text(HEADER)
    text = f"""from {sibling} import *
a = alias = Subject("a", linear)
more = [Subject("b/é", linear)]
test_c = laws_for(Subject("c", linear))
"""
    file = pytester.path / folder / "flax.py"
    file.write_text(text, "utf-8-sig", newline="\r\n")
    if folder == "plain":
        file = file.rename(file.with_name("my subjects.py"))
    _, findings = suite(file, "--nnx-law=subjects.builds[*]")
    assert list(findings) == [f"subjects.builds[{name}]" for name in ("a", "b/é", "c")]


@pytest.mark.parametrize(
    ("build", "call", "status", "message"),
    [
        ("linear", "m(x)", "passed", "saved by another run"),
        ("linear", "m(x) + 0.01", "failed", "differs at output"),
        ("lambda r: nnx.Sequential(linear(r))", "m(x)", "failed", "at bias: saved, but"),
        ("lambda r: nnx.Linear(3, 4, rngs=r)", "m(x)", "failed", "the saved shape differs"),
    ],
)
def test_saved_state_restores_in_another_run(suite, pytester, build, call, status, message):
    id = "subjects.saved_state_restores[m]"
    old = pytester.makepyfile(old=HEADER + 's = Subject("m", linear, (x,))')
    new = pytester.makepyfile(new=HEADER + f's = Subject("m", {build}, (-x,), lambda m, x: {call})')
    _, before = suite(old, f"--nnx-law={id}", "--nnx-save-state=state")
    _, after = suite(new, f"--nnx-law={id}", "--nnx-load-state=state")
    assert (before[id]["status"], after[id]["status"]) == ("passed", status)
    assert message in after[id]["detail"]


def test_state_that_was_never_saved_is_no_pass(suite, pytester):
    file = pytester.makepyfile(HEADER + 's = Subject("m", linear, (x,))')
    result, findings = suite(file, "--nnx-law=*saved_state*", f"--nnx-load-state={pytester.path}")
    assert result.ret != 0 and not findings
    assert "holds no saved state" in result.stdout.str()
    other = pytester.makepyfile(other=HEADER + 's = Subject("other", linear, (x,))')
    suite(other, "--nnx-law=*saved_state*", "--nnx-save-state=state")
    _, findings = suite(file, "--nnx-law=*saved_state*", "--nnx-load-state=state")
    assert [finding["status"] for finding in findings.values()] == ["failed"]


@pytest.mark.parametrize(
    ("options", "moved"),
    [
        ("", set()),
        ("kernel_init=nnx.initializers.normal()", {"seeded_weights", "seeded_outputs"}),
        ("kernel_metadata={'note': 1}", {"metadata"}),
        ("use_bias=False", {"state_paths", "seeded_weights", "outputs"}),
    ],
)
def test_each_observation_moves_with_its_own_cause(suite, pytester, options, moved):
    names = ["state_paths", "metadata", "seeded_weights", "seeded_outputs", "outputs"]

    def observed(name, options):
        text = f's = Subject("m", lambda r: nnx.Linear(3, 3, rngs=r, {options}), (x,))'
        file = pytester.makepyfile(**{name: HEADER + text})
        _, findings = suite(file, *(f"--nnx-law=subjects.{each}[m]" for each in names))
        return {each: findings[f"subjects.{each}[m]"]["observed"] for each in names}

    before, after = observed("old", ""), observed("new", options)
    assert {name for name in names if before[name] != after[name]} == moved


def test_the_reference_lists_every_law_and_field():
    text = (DOCS / "your-modules.md").read_text("utf-8")
    assert [
        n for n in [*LAWS, *Subject.__dataclass_fields__] if not re.search(f"`{n}[`=]", text)
    ] == []


class Decoder(nnx.Module):
    def __init__(self, vocabulary, width, rngs):
        self.width, self.embed = width, nnx.Embed(vocabulary, width, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(2, width, rngs=rngs)

    def __call__(self, tokens, decode=False):
        mask = None if decode else nnx.make_causal_mask(tokens)
        return self.embed.attend(self.attention(self.embed(tokens), mask=mask, decode=decode))


def test_the_decoder_of_the_manual_is_checked_in_under_15_lines():
    page = (DOCS / "your-modules.md").read_text("utf-8")
    (code,) = re.findall(r"```python\n(def step_by_step.*?)```", page, re.DOTALL)
    exec(code, names := globals() | {"jnp": jnp})
    findings = [check(names["decoder"], only=law)[0] for law in ("same_as", "no_output_*")]
    assert [each.status for each in findings] == ["passed", "passed"]
    assert len([line for line in code.splitlines() if line]) < 15


def test_the_walk_through_runs_as_written():
    page = (DOCS / "transformer.md").read_text("utf-8")
    names = {"__name__": "__main__"}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    findings = check(names["transformer"])
    assert set(statuses(findings)) <= {"passed", "skipped"}
    assert [law.id for law in checks_of(names["test_transformer"])] == [f.id for f in findings]
    (shown,) = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    for line in shown.splitlines():
        assert line.partition("…")[0] in names["finding"].detail
