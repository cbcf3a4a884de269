"""Wrong variants of Flax's classes, printing, modes and references, each rejected by a law."""

import dataclasses
from contextlib import nullcontext

import pytest
from flax import nnx
from flax.typing import SizeBytes

from nnx_verify.properties.objects import (
    test_classes,
    test_contexts,
    test_deprecations,
    test_intermediates,
    test_printing,
    test_rng_splitting,
    test_tree_mode,
    test_variable_forms,
)


def dataclass_without_options(patch):
    patch.setattr(nnx, "dataclass", lambda **_: dataclasses.dataclass(repr=False))


def object_that_is_a_pytree(patch):
    patch.setattr(nnx, "Object", nnx.Pytree)


def sizes_that_do_not_add(patch):
    patch.setattr(SizeBytes, "__add__", lambda self, _: self)


def fork_that_does_not_warn(patch):
    patch.setattr(nnx.RngStream, "fork", lambda self, split=(): self.split(split))


def context_that_sets_nothing(patch):
    patch.setattr(nnx, "set_graph_updates", lambda _: Inert())


class Inert(nullcontext):
    def __call__(self, function):
        return function


# The rest sit beside a known failure of the same law.


def fork_that_ignores_sizes(patch):
    fork = nnx.fork_rngs
    patch.setattr(nnx, "fork_rngs", lambda node, split: fork(node))


def apply_that_ignores_its_keyword(patch):
    apply = nnx.GraphDef.apply
    patch.setattr(nnx.GraphDef, "apply", lambda self, state, **_: apply(self, state))


def capture_that_leaves_a_mark(patch):
    def fail(model):
        model.mark = True
        raise ZeroDivisionError

    patch.setattr(nnx, "capture", lambda *_, **__: fail)


def update_that_does_nothing(patch):
    patch.setattr(nnx, "update", lambda *_: None)


def cache_that_holds_a_copy(patch):
    patch.setattr(nnx, "cached_partial", lambda f, model: lambda x: f(nnx.clone(model), x))


FAULTS = [
    (
        dataclass_without_options,
        test_classes.test_dataclass_options_are_pythons,
        "",
        r"expected: \(self, \*, x",
    ),
    (object_that_is_a_pytree, test_classes.test_objects_are_no_pytrees, "", "is a leaf"),
    (sizes_that_do_not_add, test_printing.test_repr_counts_each_entry_once, "", "differs at Param"),
    (
        fork_that_does_not_warn,
        test_deprecations.test_old_spellings_work_and_warn,
        "fork",
        "warns",
    ),
    (context_that_sets_nothing, test_tree_mode.test_update_contexts_nest, "", "gives a copy"),
    (
        fork_that_ignores_sizes,
        test_rng_splitting.test_fork_rngs_takes_the_first_matching_size,
        "",
        "shape",
    ),
    (
        apply_that_ignores_its_keyword,
        test_tree_mode.test_every_walk_obeys_the_mode_context,
        "",
        "a refusal",
    ),
    (
        capture_that_leaves_a_mark,
        test_intermediates.test_a_failed_capture_leaves_no_trace,
        "",
        "mark",
    ),
    (update_that_does_nothing, test_variable_forms.test_updates_cross_forms, "", "value .*differs"),
    (
        update_that_does_nothing,
        test_variable_forms.test_raw_updates_write_into_the_reference,
        "",
        "value .*differs",
    ),
    (
        cache_that_holds_a_copy,
        test_contexts.test_cached_and_passed_arguments_are_updated,
        "",
        "expected: 1\n  got: +0",
    ),
]


@pytest.mark.parametrize(
    ("fault", "test", "subject", "message"), FAULTS, ids=lambda x: getattr(x, "__name__", "")
)
def test_the_law_rejects_the_fault(fault, test, subject, message, monkeypatch, assert_rejects):
    fault(monkeypatch)
    assert_rejects(test, message, subject)
