"""`nnx-verify export`, from the command line to the verdict of the file that it wrote."""

import json
import os
from pathlib import Path

import pytest

from nnx_verify.cli import main
from nnx_verify.export import ExportError
from nnx_verify.export.evidence import evidence_in, remember
from nnx_verify.export.order import Order
from nnx_verify.export.programs import of_law
from nnx_verify.options import Options
from nnx_verify.plugin.items import checks_of
from nnx_verify.properties.training import test_metrics
from nnx_verify.releases.errors import TargetError
from nnx_verify.report.compare import compare
from nnx_verify.report.finding import Finding
from nnx_verify.report.model import Environment, Run
from nnx_verify.report.storage import to_json

LAW, OBSERVATION = "metrics.average_equals_numpy[plain]", "metrics.state_layout"
CASE = "stream=(MetricBatch(),), argname=None"
HERE = Environment(None, None, None, "somewhere")
# A Flax whose Average is off by one.
FAULT = "from flax import nnx\nnnx.metrics.Average.compute = lambda m: m.total / m.count + 1\n"
SUBJECTS = """
import os
os.environ["SET_BEFORE_IMPORTS"] = "1"
import numpy as np
from flax import nnx
from hypothesis import strategies as st
from nnx_verify import Subject, laws_for

class Drifting(nnx.Linear):
    def __call__(self, x):
        self.bias.value += int(os.environ["SET_BEFORE_IMPORTS"])
        return super().__call__(x)

def build(rngs):
    return Drifting(3, 3, rngs=rngs)

fixed = Subject(name="fixed", build=build, inputs=(np.ones((2, 3), np.float32),))
rows = st.floats(-1, 1, width=32).map(lambda x: (np.full((2, 3), x, np.float32),))
MORE = {"drawn": Subject(name="drawn", build=build, inputs=rows)}
test_unnamed = laws_for(Subject(name="unnamed", build=build, inputs=fixed.inputs))
"""


def no_index(requirement):
    raise TargetError("no index")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("nnx_verify.cli.exporting.index.newest", no_index)
    monkeypatch.setattr("nnx_verify.cli.exporting.release", lambda version: [])
    monkeypatch.setattr("nnx_verify.cli.export_command.release", lambda version: [])
    monkeypatch.setattr("nnx_verify.export.evidence.cache_folder", lambda: tmp_path / "cache")


def saved(report):
    Path("report.json").write_text(to_json(report))
    return "report.json"


def runs(*findings):
    return [Run(HERE, [finding]) for finding in findings]


def observed(**facts):
    return Finding(OBSERVATION, "passed", "", impact="silent", observed={"": facts})


def test_a_failure_found_afresh_fails_only_where_the_fault_is(tmp_path, monkeypatch, run_alone):
    Path("fault.py").write_text(FAULT)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert main(["export", LAW, "--", "-pfault"]) == 0
    name = "test_metrics_average_equals_numpy_plain"
    assert "metric.compute()" in Path(f"{name}.py").read_text()
    assert run_alone(f"{name}.py", prelude=FAULT) == {name: "AssertionError"}
    assert run_alone(f"{name}.py") == {name: "passed"}


def test_an_id_alone_finds_the_last_report(capsys):
    remember(compare(*runs(Finding(LAW, "passed", ""), Finding(LAW, "failed", "", case=CASE))))
    assert main(["export", LAW, "-o", "-"]) == 0
    printed = capsys.readouterr()
    assert CASE in printed.out
    assert "From the last report" in printed.err and "The test passes" in printed.err
    assert not list(Path().glob("*.py"))


def test_a_changed_observation_asserts_the_old_value(run_alone):
    path, now = "loss/count", "MetricState int32"
    old, new = runs(observed(**{path: "MetricState int8"}), observed(**{path: now}))
    assert main(["export", OBSERVATION, saved(compare(old, new)), "-o", "test_was_other.py"]) == 0
    assert main(["export", OBSERVATION, saved(compare(new, old)), "-o", "test_was_this.py"]) == 0
    assert run_alone(".", with_us=True) == {
        "test_was_other": "AssertionError",
        "test_was_this": "passed",
    }


@pytest.mark.parametrize(
    ("old", "new", "before"),
    [
        ({"a": 1, "b": 2}, {"a": 1}, {"b": 2}),
        ({"a": 1}, {"a": 1, "b": 2}, {"b": "absent"}),
        ({"a": 1}, {"renamed": 1}, {"a": 1}),
        ({"a": 1}, {"raises": "TypeError"}, {"raises": "absent"}),
        ({"raises": "TypeError"}, {"a": 1}, {"raises": "TypeError"}),
    ],
)
def test_each_kind_of_change_has_its_old_value(old, new, before):
    report = saved(compare(*runs(observed(**old), observed(**new))))
    assert evidence_in(Path(report), OBSERVATION).order.before == {"": before}


def test_a_matrix_gives_its_failing_target():
    report = saved(runs(Finding(LAW, "passed", ""), Finding(LAW, "failed", "", case=CASE)))
    assert evidence_in(Path(report), LAW).order.case == CASE


def test_a_file_is_overwritten_only_when_asked(capsys):
    (mine := Path("test_mine.py")).write_text("mine")
    command = [
        "export",
        "round_trips.pure_dict_roundtrip@pure-dict-applies-get-hook",
        "-o",
        mine.name,
    ]
    assert main(command) == 2
    assert mine.read_text() == "mine" and "--force" in capsys.readouterr().err
    assert main([*command, "--force"]) == 0
    assert "on_get_value" in mine.read_text()


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["metrics.average_equals_numpy"], LAW),
        (["round_trips.pure_dict_roundtrip"], "@pure-dict-applies-get-hook"),
        ([LAW, "report.json"], "neither a literal nor a spec"),
        (["other.id", "report.json"], "does not list it"),
        ([LAW, "missing.json"], "Cannot read"),
        ([LAW, "damaged.json"], "damaged"),
        (["subjects.builds[mine]"], "--subjects"),
    ],
)
def test_a_refusal_gives_its_reason_and_writes_nothing(words, reason, capsys):
    saved(runs(Finding(LAW, "failed", "", case="stream=open('test_x.py', 'w'), argname=None")))
    Path("damaged.json").write_text(json.dumps({"format": 1, "kind": "diff", "findings": 3}))
    assert main(["export", *words]) == 2
    assert reason in capsys.readouterr().err
    assert not list(Path().glob("*.py"))


@pytest.mark.parametrize("case", ["stream=()", "stream=MetricBatch(gone=1), argname=None"])
def test_a_case_from_another_version_of_the_suite_is_refused(case):
    law = checks_of(test_metrics.test_average_equals_numpy)[0]
    with pytest.raises(ExportError, match="does not fit"):
        of_law(law, Order(law.id, case), Options())


def test_a_listed_change_exports_its_example(run_alone):
    def side(flax, value):
        facts = {"": {"nnx.merge(*nnx.split(m))": value}}
        finding = Finding("conventions.aliasing", "passed", "", impact="silent", observed=facts)
        return Run(Environment(flax, None, None, flax), [finding])

    report = saved(compare(side("0.11.1", "a copy"), side("0.11.2", "an alias")))
    assert main(["export", "conventions.aliasing", report, "-o", "test_merge.py"]) == 0
    assert run_alone("test_merge.py") == {"test_merge": "AssertionError"}


def test_a_bug_report_has_all_that_a_maintainer_asks_for():
    id = "metrics.average_equals_numpy[masked]@average-broadcast-mask"
    assert main(["export", id, "-o", "report.md"]) == 0
    text = Path("report.md").read_text()
    for words in ("Flax 0.", "First bad release:** 0.12.6", "import nnx", "== 1", "gives 3.0"):
        assert words in text


def test_a_finding_on_a_subject_is_replayed_from_the_users_file(run_alone):
    Path("models.py").write_text(SUBJECTS)
    for name in ("call_leaves_params_alone[drawn]", "outputs[fixed]", "builds[unnamed]"):
        assert main(["export", f"subjects.{name}", "--subjects", "models.py", "-o", "out"]) == 0
    assert run_alone("out", with_us=True) == {
        "test_subjects_call_leaves_params_alone_drawn": "AssertionError",
        "test_subjects_outputs_fixed": "passed",
        "test_subjects_builds_unnamed": "passed",
    }
