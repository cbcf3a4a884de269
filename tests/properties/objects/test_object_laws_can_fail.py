"""Wrong variants of Flax's object model, each rejected by a law."""

import pytest
from flax import nnx
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from nnx_verify.engine.recipes import parse
from nnx_verify.options import Options
from nnx_verify.plugin.items import checks_of
from nnx_verify.properties.objects import (
    test_containers,
    test_copies,
    test_filters,
    test_rngs,
    test_round_trips,
    test_sequences,
    test_variables,
)
from nnx_verify.strategies.machine import GraphMachine


def clone_that_shares(patch):
    patch.setattr(nnx, "clone", lambda node: nnx.merge(*nnx.split(node)))


def update_that_does_nothing(patch):
    patch.setattr(nnx, "update", lambda *_: None)


def not_that_does_not_negate(patch):
    patch.setattr(nnx.Not, "__call__", lambda self, path, x: self.predicate(path, x))


def insert_that_appends(patch):
    patch.setattr(nnx.List, "insert", lambda self, _, value: self.append(value))


def restore_that_rewinds(patch):
    def restore(backups):
        for stream, key, count in backups:
            stream.key.set_value(key)
            stream.count.set_value(count - 1)

    patch.setattr(nnx, "restore_rngs", restore)


def reflected_the_wrong_way(patch):
    patch.setattr(nnx.Variable, "__sub__", nnx.Variable.__rsub__)


FAULTS = [
    (
        clone_that_shares,
        test_copies.test_copies_are_alike_and_independent,
        "clone",
        r"got: .*\(-1.0\) .*edited",
    ),
    (
        clone_that_shares,
        test_sequences.test_operations_match_the_reference,
        "",
        "got: +the object at",
    ),
    (
        update_that_does_nothing,
        test_round_trips.test_update_writes_in_place,
        "",
        r"expected: \w+\(101.0\).*got: +\w+\(1.0\)",
    ),
    (
        update_that_does_nothing,
        test_sequences.test_operations_match_the_reference,
        "",
        r"expected: (Param|Adapter)\(\d{3,}\.0\)",
    ),
    (
        not_that_does_not_negate,
        test_filters.test_each_leaf_goes_to_the_first_match,
        "",
        "presence differs",
    ),
    (
        insert_that_appends,
        test_containers.test_list_behaves_like_a_list,
        "",
        r"contents/\d+\n  expected: \w+ 10\d",
    ),
    (restore_that_rewinds, test_rngs.test_no_key_is_issued_twice, "", "draws with the same key"),
    (
        reflected_the_wrong_way,
        test_variables.test_operators_on_integers,
        "left",
        r"expected: \d\n  got: +-\d",
    ),
]


@pytest.mark.parametrize(
    ("fault", "test", "subject", "message"), FAULTS, ids=lambda x: getattr(x, "__name__", "")
)
def test_the_law_rejects_the_fault(fault, test, subject, message, monkeypatch, assert_rejects):
    fault(monkeypatch)
    assert_rejects(test, message, subject)


def test_the_machine_shrinks_to_one_step(monkeypatch):
    clone_that_shares(monkeypatch)
    finding = checks_of(test_sequences.test_operations_match_the_reference)[0].run(Options())
    assert [step.op for step in parse(finding.case)["steps"]] == ["clone"]


@pytest.mark.filterwarnings("ignore:Variable hooks are deprecated")
def test_the_machine_runs_under_plain_hypothesis(monkeypatch):
    update_that_does_nothing(monkeypatch)
    chosen = settings(deadline=None, database=None, derandomize=True, phases=["generate"])
    with pytest.raises((AssertionError, ExceptionGroup)):
        run_state_machine_as_test(GraphMachine, settings=chosen)
