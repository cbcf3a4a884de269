from itertools import product

import pytest

from nnx_verify.report.changes import changes_between, same
from nnx_verify.report.compare import compare
from nnx_verify.report.finding import Finding
from nnx_verify.report.model import Environment, Run
from nnx_verify.report.outline import outline


def run(*findings, **environment):
    return Run(Environment("1", "1", "3", **environment), list(findings))


def observation(observed, id="o", impact="silent"):
    return Finding(id, "passed", "", "Facts.", impact=impact, observed=observed)


def changed(before, after):
    (difference,) = compare(run(observation(before)), run(observation(after))).differences
    return difference


@pytest.mark.parametrize(
    ("before", "after"), list(product(["passed", "failed", "known", "skipped", None], repeat=2))
)
def test_every_change_of_status_shows(before, after):
    old, new = (run(Finding("a", s, str(n))) if s else run() for n, s in enumerate([before, after]))
    found = [difference.status for difference in compare(old, new).differences]
    absent = ("skipped", None)
    if before == after or (before in absent and after in absent):
        assert found == []
    elif before in absent or after in absent:
        assert found == ["added" if before in absent else "removed"]
    else:
        assert found == [
            "broke" if before == "passed" else "fixed" if after == "passed" else "changed"
        ]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([100.0, 0.001], [100.001, 0.002], True),
        ([100.0, 0.001], [100.0, 0.1], False),
        ([1e-9, 0.0], [-3e-8, 0.0], True),
        (1e-6, 1e-7, False),
        ([4_000_000_000], [4_000_000_001], False),
        ([1.0, "nan"], [1.0, "nan"], True),
        ([1.0, "nan"], [1.0, 1.0], False),
        ([1.0], [1.0, 1.0], False),
        (True, 1, False),
        (None, "None", False),
    ],
)
def test_only_rounding_noise_is_no_change(before, after, expected):
    assert same(before, after) is same(after, before) is expected


def test_many_moved_values_show_once_and_are_all_kept():
    before = {f"width={w}": {"kernel": [1.0] * w, "bias": [2.0] * w} for w in range(1, 51)}
    after = {
        case: {"kernel": [3.0] * len(a["bias"]), "bias": a["kernel"]} for case, a in before.items()
    }
    difference = changed(before, after)
    assert "kernel: was [1], now [3] (100 values in 50 cases)" in difference.detail
    assert (difference.case, len(difference.changes)) == ("width=1", 100)
    assert len(difference.detail.splitlines()) == 3


def test_a_vanished_name_stands_out_from_thousands():
    common = {f"nnx.Kept{n}(x)": n for n in range(3000)}
    gone = {f"nnx.Dict({n})": n for n in range(99)} | {"nnx.Dict": "class"}
    fresh = {f"nnx.New{n}": "class" for n in range(500)}
    difference = changed({"": common | gone}, {"": common | fresh})
    assert difference.detail.splitlines()[1] == "nnx.Dict is gone."
    assert difference.impact == "silent"
    assert changed({"": common}, {"": common | fresh}).impact == "minor"


def test_renames_and_errors_are_one_event():
    assert "a -> b" in changed({"": {"a": [1], "c": 2}}, {"": {"b": [1], "c": 2}}).detail
    raising = changed({"": {"a": 1, "b": 2}}, {"": {"raises": "ValueError"}})
    assert raising.detail.endswith("raises: was no error, now ValueError.")


def test_the_shown_part_of_a_list_holds_the_change():
    assert (
        "now [..., 9]" in changed({"": {"a": [1.0] * 50}}, {"": {"a": [1.0] * 49 + [9.0]}}).detail
    )


def test_worst_comes_first():
    def side(value, status):
        impacts = [observation({"": {"x": value}}, id, id) for id in ("minor", "loud", "silent")]
        return run(*impacts, Finding("z", status, ""))

    differences = compare(side(1, "passed"), side(2, "failed")).differences
    assert [difference.id for difference in differences] == ["z", "silent", "loud", "minor"]


def test_one_law_that_broke_on_many_subjects_is_told_once():
    old, new = (
        run(*(Finding(f"t.l[{n}]", s, "") for n in range(30))) for s in ("passed", "failed")
    )
    (entry,) = outline(compare(old, new)).entries
    assert "Likewise in 29 more checks" in entry.text


def test_what_was_left_out_is_no_difference_unless_it_fails():
    narrow = run(Finding("a", "passed", ""), not_run=["b", "c"])
    whole = run(Finding("a", "passed", ""), Finding("b", "passed", ""), Finding("c", "failed", ""))
    assert compare(whole, narrow).differences == []
    assert [difference.id for difference in compare(narrow, whole).differences] == ["c"]


def test_half_precision_values_get_their_own_noise():
    old, new = {"": {"y": [1.0, 2.0]}}, {"": {"y": [1.0, 2.02]}}
    assert changes_between(old, new) and not changes_between(old, new, noise=3e-2)
