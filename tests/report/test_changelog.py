import pytest

from nnx_verify.report.changelog import flax_changes, flax_changes_between


def ids(old, new):
    return [change.id for change in flax_changes_between(old, new)]


def test_a_change_lies_between_the_release_before_it_and_its_own():
    assert "merge-shares-variables" in ids("0.11.1", "0.11.2.dev1")
    assert "merge-shares-variables" not in ids("0.11.2", "0.12.12")
    assert ids("0.12.12", "0.11.1") == ids("0.11.1", None) == []


@pytest.mark.parametrize("change", flax_changes().values(), ids=lambda change: change.id)
def test_each_change_has_evidence_and_a_common_one_has_a_remedy_in_code(change):
    assert change.evidence
    assert bool(change.before) == bool(change.after) == bool(change.check)
    assert change.is_rare or change.before
