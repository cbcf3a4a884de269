"""A fault planted in Flax beside a known failure, or behind an allowed refusal, is caught."""

import jax
import pytest
from flax import nnx
from flax.nnx import bridge

from nnx_verify.engine.law import Law, PinnedBug
from nnx_verify.engine.runner import verdict_on
from nnx_verify.options import Options
from nnx_verify.plugin.items import checks_of
from nnx_verify.properties.objects import test_checkpoints, test_graph_walks, test_round_trips

Average, Welford = nnx.metrics.Average, nnx.metrics.Welford


def doubled(result, *_):
    return jax.tree.map(lambda x: 2 * x, result)


def zeroed(result, *_):
    return jax.tree.map(lambda x: 0 * x, result)


def zeroed_in_place(result, node, *_):
    for _, variable in nnx.iter_graph(node):
        if isinstance(variable, nnx.Variable):
            variable.set_value(0 * variable.get_value())
    return result


def with_an_extra_attribute(result, *_):
    result.extra = 1
    return result


def first_item_changed(result, items, *_):
    for item in items[:1]:
        item.set_value(item.get_value() + 7)
    return result


def also_rewinding_the_original(result, rngs, *_):
    rngs.default.count.set_value(0 * rngs.default.count.get_value())
    return result


# The known failure, the function to spoil, and what to do with its result and arguments.
FAULTS = [
    ("merge-string-indices", nnx, "merge", doubled),
    ("pure-dict-applies-get-hook", nnx, "to_pure_dict", doubled),
    ("update-skips-integer-keys", nnx, "update", lambda _, node, *__: node.a[2].set_value(0.0)),
    ("list-delete-leaves-last-item", nnx.List, "__delitem__", first_item_changed),
    ("list-delete-reversed-slice", nnx.List, "__delitem__", first_item_changed),
    ("dict-contains-method-names", nnx.Dict, "__len__", doubled),
    ("dict-reordered-by-jit", nnx.Dict, "__iter__", lambda keys, *_: iter([*keys][1:])),
    ("deepcopy-unties-modules", nnx.Module, "__deepcopy__", zeroed),
    (
        "copied-variable-is-an-array",
        nnx.Variable,
        "__getattr__",
        lambda found, _, name: (lambda memo: 2 * found(memo)) if name == "__deepcopy__" else found,
    ),
    ("recursive-map-writes-to-original", nnx, "recursive_map", doubled),
    (
        "pop-leaves-shared-variable",
        nnx,
        "pop",
        lambda popped, node, *_: zeroed_in_place(jax.tree.map(lambda x: x, popped), node),
    ),
    ("rngs-split-copies-other-streams", nnx.Rngs, "split", also_rewinding_the_original),
    ("transform-drops-reference-writes", nnx.Variable, "get_value", lambda value, *_: value + 7),
    ("variable-round-gives-float", nnx.Variable, "__round__", lambda value, *_: value + 1),
    ("average-broadcast-mask", Average, "compute", doubled),
    ("welford-ignores-mask", Welford, "compute", zeroed),
    (
        "nnx-meta-ignores-axes",
        bridge.NNXMeta,
        "add_axis",
        lambda box, *_: box.replace(metadata={**box.metadata, "out_sharding": ("rows",)}),
    ),
    # These raise, so it is the rest of the law that must see the fault.
    ("eval-shape-drops-arrays", nnx, "merge", with_an_extra_attribute),
    ("list-slots-keep-their-status", nnx.List, "__len__", doubled),
    (
        "pop-breaks-list",
        nnx,
        "pop",
        lambda popped, node, *_: with_an_extra_attribute(node) and popped,
    ),
]


@pytest.mark.parametrize(("bug", "owner", "name", "spoil"), FAULTS, ids=[row[0] for row in FAULTS])
def test_a_fault_beside_a_known_failure_is_caught(bug, owner, name, spoil, checks, monkeypatch):
    pinned = [c for c in checks if isinstance(c, PinnedBug) and c.symptom.bug == bug]
    pinned = [check for check in pinned if check.symptom.expected_here]
    assert {check.run(Options()).status for check in pinned} == {"known"}
    sound = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kw: spoil(sound(*args, **kw), *args))
    for check in pinned:
        finding = check.run(Options())
        assert finding.status == "failed" and " differs" in finding.detail, finding.detail


@pytest.mark.parametrize(
    ("name", "test", "message"),
    [
        ("merge", test_checkpoints.test_merge_with_string_indices_loads_or_raises, "Expected key"),
        (
            "update",
            test_checkpoints.test_update_with_string_indices_loads_or_raises,
            "Cannot set key",
        ),
        (
            "update",
            test_round_trips.test_update_replaces_bare_arrays,
            "immutable node of type tuple",
        ),
        (
            "recursive_map",
            test_graph_walks.test_recursive_map_can_swap_variables,
            "Cannot update a tuple",
        ),
        (
            "pop",
            test_graph_walks.test_pop_removes_and_returns_the_matches,
            "Cannot pop key 0 of type list",
        ),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_only_flax_may_refuse(name, test, message, monkeypatch):
    def refuse(*_):
        raise ValueError(message)

    monkeypatch.setattr(nnx, name, refuse)
    law = next(check for check in checks_of(test) if isinstance(check, Law))
    error = verdict_on(law, Options(shrink=False)).failure.error
    assert (type(error), str(error)) == (ValueError, message)
