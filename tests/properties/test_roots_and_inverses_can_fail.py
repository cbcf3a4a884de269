"""The laws about roots, inverses and public classes reject wrong variants of Flax."""

from flax import nnx

from nnx_verify.properties.objects import test_class_as_module, test_inverses, test_roots


def test_a_clone_that_turns_tuples_into_lists_fails(monkeypatch, assert_rejects):
    clone = nnx.clone
    monkeypatch.setattr(nnx, "clone", lambda x: list(x) if type(x) is tuple else clone(x))
    assert_rejects(test_roots.test_round_trips_take_any_root, "expected: tuple", "clone")


def test_a_pop_that_leaves_a_mark_fails(monkeypatch, assert_rejects):
    pop = nnx.pop
    monkeypatch.setattr(nnx, "pop", lambda x, kind: (pop(x, kind), setattr(x, "popped", True)))
    assert_rejects(test_inverses.test_an_undone_edit_leaves_no_trace, "at popped", "sow and pop")


def test_metrics_that_share_a_total_fail(monkeypatch, assert_rejects):
    init, total = nnx.metrics.Average.__init__, nnx.metrics.Average().total

    def sharing(self):
        init(self)
        self.total = total

    monkeypatch.setattr(nnx.metrics.Average, "__init__", sharing)
    monkeypatch.setattr(
        test_class_as_module, "specimen_of", test_class_as_module.specimen_of.__wrapped__
    )
    case = "name='Average', module_law='builds_share_no_variable'"
    law = test_class_as_module.test_obeys_the_laws_of_any_module
    assert_rejects(law, "at total: two builds", "Average", case)
