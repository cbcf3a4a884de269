import json
from pathlib import Path

import pytest

from nnx_verify.report.finding import Finding
from nnx_verify.report.model import Environment, Problem, ReportError, Run
from nnx_verify.report.storage import load, to_json, write_atomically

OBSERVED = {"n=1": {"kernel": [0.5, "nan"], "keys": 2, "shared": None}}
RUNS = [
    Run(
        Environment("0.12.12", "0.12.1", "3.12.1", "0.12.12,jax=0.12.1", {"nnx-seed": 0}, (1, 2)),
        [
            Finding("t.law[é]@bug", "known", "Detail.", "It holds.", "n=1", "bug"),
            Finding("t.facts", "passed", "", "Facts.", impact="silent", observed=OBSERVED),
        ],
    ),
    Run.stopped("0.99.0", Problem("unavailable", "No such release.")),
]
LEAST = {
    "format": 1,
    "environments": [{"flax": "1", "jax": "2", "python": "3"}],
    "findings": [{"id": "a", "status": "passed", "detail": ""}],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_report_survives_saving(tmp_path, encoding):
    path = tmp_path / "report.json"
    path.write_text(to_json(RUNS), encoding=encoding, newline="\r\n")
    assert load(path) == RUNS


def test_a_stored_report_of_format_1_opens_whole():
    assert load(Path(__file__).with_name("format_1.json")) == RUNS


def test_the_required_fields_are_enough(tmp_path):
    (tmp_path / "r").write_text(json.dumps(LEAST))
    assert load(tmp_path / "r") == [Run(Environment("1", "2", "3"), [Finding("a", "passed", "")])]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "damaged"),
        (to_json(RUNS)[:-20], "damaged"),
        ("[]", "not an nnx-verify report"),
        (json.dumps(LEAST | {"format": 2}), "newer format 2"),
        (json.dumps(LEAST | {"kind": "diff"}), "report of a diff"),
        (json.dumps(LEAST | {"environments": []}), "no environment"),
        (json.dumps(LEAST | {"findings": LEAST["findings"] * 2}), "more than once"),
        (json.dumps(LEAST).replace("passed", "fine"), r"findings\[0\].status"),
    ],
    ids=lambda value: value[:20],
)
def test_anything_else_is_refused_by_name(tmp_path, text, cause):
    (tmp_path / "mine.json").write_text(text)
    with pytest.raises(ReportError, match=f"mine.json .*{cause}"):
        load(tmp_path / "mine.json")


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "report.json"
    path.write_text("old")

    def disk_fills(self, text, **_):
        self.write_bytes(text[:1].encode())
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", disk_fills)
    with pytest.raises(ReportError, match="No space left"):
        write_atomically(path, "new")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
