"""A diff tells each cause once, worst first, and a team can accept it."""

import io
import json

import pytest
from rich.console import Console

from nnx_verify.cli import main
from nnx_verify.report.compare import compare
from nnx_verify.report.finding import Finding
from nnx_verify.report.html import to_html
from nnx_verify.report.markdown import to_markdown
from nnx_verify.report.model import Environment, Run
from nnx_verify.report.storage import to_json
from nnx_verify.report.terminal import print_report

MERGE, LIST = "nnx.merge(*nnx.split(m))", "len(Module(layers=[layer]).layers)"


def observed(id, impact="silent", **facts):
    return Finding(id, "passed", "", "Facts.", impact=impact, observed={"": facts})


def run(flax, *findings):
    return Run(Environment(flax, "0.7.0", "3.12.1", flax), list(findings))


def release(flax, merge="a copy", layers=1, clone="a copy", law="passed"):
    aliasing = observed("conventions.aliasing", **{MERGE: merge, "nnx.clone(m)": clone})
    laws = [Finding(f"layers.law[{name}]", law, "TypeError: no") for name in ("Conv", "Linear")]
    return run(flax, aliasing, observed("calls.results", **{LIST: layers}), *laws)


OLD, NEW = release("0.11.1"), release("0.12.10", merge="an alias", layers="raises ValueError")


def printed(diff, **options):
    print_report(diff, Console(file=(text := io.StringIO())), **options)
    return text.getvalue()


def test_listed_changes_come_in_order_of_harm_with_their_remedies():
    diff = compare(OLD, NEW)
    assert [cause.id for cause in diff.causes] == ["merge-shares-variables", "plain-containers"]
    for text in (printed(diff), to_markdown(diff), to_html(diff)):
        words = [
            "Silent changes",
            "was a copy, now an alias",
            "copy=True",
            "now raises",
            "nnx.List",
        ]
        assert sorted(words, key=text.index) == words


def test_a_change_is_not_reported_without_evidence_or_outside_its_releases():
    assert compare(OLD, release("0.12.10")).causes == []
    (cause,) = compare(release("0.12.0"), release("0.12.10", merge="an alias")).causes
    assert not cause.is_explained


def test_an_entry_explains_only_its_own_values_of_a_check():
    diff = compare(OLD, release("0.12.10", merge="an alias", clone="an alias"))
    text = printed(diff)
    assert text.startswith("Not explained") and text.index("nnx.clone(m)") < text.index("Silent")


def test_without_the_list_one_error_in_many_checks_stands_once():
    diff = compare(OLD, release("0.12.10", merge="an alias", law="failed"), use_list=False)
    assert [len(cause.checks) for cause in diff.causes] == [1, 2]
    assert printed(diff).count("TypeError: no") == 1
    assert printed(diff, every_check=True).count("TypeError: no") == 3


def test_the_grid_marks_the_column_where_a_change_came_in():
    page = to_html([OLD, release("0.11.2", merge="an alias"), NEW])
    rows = page.partition('id="arrivals"')[2].partition("</table>")[0].split("<tr>")[2:]
    assert [[bool("status" in cell) for cell in row.split("<td>")[1:]] for row in rows] == [
        [False, True, False],
        [False, False, True],
    ]


@pytest.fixture
def gate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def diff(new, *options, accepted=None):
        (tmp_path / "old.json").write_text(to_json([OLD]))
        (tmp_path / "new.json").write_text(to_json([new]))
        if accepted is not None:
            (tmp_path / "accepted.txt").write_bytes(accepted.encode())
            options += ("--accept", "accepted.txt")
        status = main(["diff", "old.json", "new.json", "--json", "diff.json", *options])
        return status, capsys.readouterr().out

    return diff


def test_only_the_named_statuses_fail(gate):
    assert gate(NEW)[0] == gate(NEW, "--fail-on", "broke,changed")[0] == 1
    assert gate(NEW, "--fail-on", "broke")[0] == 0
    assert gate(release("0.12.10", law="failed"), "--fail-on", "broke")[0] == 1
    with pytest.raises(SystemExit, match="2"):
        gate(NEW, "--fail-on", "brok")


def test_accepted_changes_pass_and_a_stale_entry_is_named(gate, tmp_path):
    text = "\ufeff# ours\r\nmerge-shares-variables  # we clone\r\n\r\nplain-containers\r\ngone\r\n"
    status, output = gate(NEW, accepted=text)
    assert status == 0 and "no longer applies: gone." in output
    assert len(json.loads((tmp_path / "diff.json").read_text())["findings"]) == 2
    assert gate(NEW, accepted="merge-shares-variables")[0] == 1


def test_an_accepted_entry_hides_no_other_fault(gate):
    both = release("0.12.10", merge="an alias", clone="an alias")
    assert gate(both, accepted="merge-shares-variables")[0] == 1
    broken = release("0.12.10", law="failed")
    assert gate(broken, accepted="layers.law[Conv]")[0] == 1
    assert gate(broken, accepted="layers.law[*]")[0] == 0
