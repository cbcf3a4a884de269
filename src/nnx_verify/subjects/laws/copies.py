"""Laws about copies and round trips. Most start from a model that has been called once."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import jax
from flax import nnx

from nnx_verify.assertions import NothingToCheck, assert_same, reject
from nnx_verify.flax_api import replace_by_pure_dict, to_pure_dict
from nnx_verify.subjects.checkpoints import restored, stored_state, through_orbax
from nnx_verify.subjects.contents import (
    contents,
    frozen,
    ties,
    variables,
)
from nnx_verify.subjects.laws.building import abstract_model
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.values import overwrite


def clone_is_independent(specimen: Specimen) -> None:
    """`nnx.clone` gives an equal model, and using or changing either leaves the other alone."""
    assert_copies_are_independent(specimen, nnx.clone)


def deepcopy_is_independent(specimen: Specimen) -> None:
    """`copy.deepcopy` gives an equal model, and using or changing either leaves the other alone."""
    assert_copies_are_independent(specimen, deepcopy)


def assert_copies_are_independent(specimen: Specimen, duplicate: Callable[[Any], Any]) -> None:
    eager, model = specimen.eager, specimen.used()
    before, copy = contents(model), duplicate(model)
    assert_same(contents(copy), before, "in the copy")
    eager.assert_repeated_by(specimen.run, copy, 1, "on calling the copy")
    overwrite(copy)
    assert_same(contents(model), before, "in the original, after the copy changed")
    del copy
    copy = duplicate(model)
    overwrite(model)
    eager.assert_repeated_by(specimen.run, copy, 1, "in the copy, after the original changed")


def copy_by_value_is_independent(specimen: Specimen) -> None:
    """`nnx.update` gives a model another's values, and later writes to that one do not reach it."""
    eager, source, target = specimen.eager, specimen.fresh(), specimen.builds.initial()
    overwrite(target)
    own = variables(target)
    nnx.update(target, nnx.state(source))
    replaced = [path for path, variable in variables(target).items() if variable is not own[path]]
    reject(dict.fromkeys(replaced, "the Variable was replaced, not written to"))
    overwrite(source)
    eager.assert_repeated_by(specimen.run, target, 0, "in the target, after the source changed")


def split_merge_round_trip(specimen: Specimen) -> None:
    """Merging the parts of a split gives a model with the same state and the same next call."""
    eager, model = specimen.eager, specimen.used()
    before = contents(model)
    merged = nnx.merge(*nnx.split(model, nnx.Param, ...))
    assert_same(contents(merged), before, "after merging")
    eager.assert_repeated_by(specimen.run, merged, 1, "on calling the merged model")


def pure_dict_round_trip(specimen: Specimen) -> None:
    """A model's state, as a dict of bare arrays, turns a build from another seed into its equal."""
    eager, pure = specimen.eager, to_pure_dict(nnx.state(specimen.fresh()))
    graphdef, state = nnx.split(specimen.builds.unrelated())
    replace_by_pure_dict(state, pure)
    eager.assert_repeated_by(specimen.run, nnx.merge(graphdef, state), 0, "after restoring")


def checkpoint_round_trip(specimen: Specimen) -> None:
    """State that Orbax saves after a call restores into a new build, which carries on the same."""
    assert_checkpoint_restores(specimen, lambda: specimen.builds.unrelated())


def checkpoint_restores_into_abstract_model(specimen: Specimen) -> None:
    """Saved state restores into a model made by `nnx.eval_shape`, which carries on the same."""
    assert_checkpoint_restores(specimen, lambda: abstract_model(specimen))


def assert_checkpoint_restores(specimen: Specimen, target: Callable[[], Any]) -> None:
    eager, used = specimen.eager, specimen.used()
    # A Variable that a call makes may be a mere result, like a sown value. The last line tells.
    made = (
        variables(used).keys()
        - variables(specimen.builds.first).keys()
        - variables(used, nnx.Param).keys()
    )
    saved = {path: x for path, x in stored_state(used).items() if path not in made}
    model = restored(through_orbax(saved), target())
    assert_same(
        jax.tree.map(frozen, stored_state(model)), jax.tree.map(frozen, saved), "after restoring"
    )
    eager.assert_outputs(1, specimen.run(model, eager.inputs[1]), "on calling the restored model")
    results = made - variables(used, nnx.Intermediate).keys()
    got, expected = (
        {path: side[path] for path in results if path in side}
        for side in (contents(model), eager.results[1].state)
    )
    eager.assert_matches(1, got, expected, "a new build has no place for what was saved")


def tied_weights_stay_tied(specimen: Specimen) -> None:
    """Paths that hold one Variable still do after a call, a copy, a merge and a transform."""
    model = specimen.fresh()
    groups = [*map(list, specimen.subject.tied), *ties(model)]
    if not groups:
        raise NothingToCheck("the model has no tied Variable, and `tied` names none.")

    def assert_tied(model: Any, when: str) -> None:
        held = variables(model)
        for group in groups:
            reject({path: "there is no Variable" for path in group if path not in held}, when)
            untied = [path for path in group if held[path] is not held[group[0]]]
            reject(dict.fromkeys(untied, f"not the same Variable as {group[0]}"), when)

    assert_tied(model, "as built")
    assert_tied(specimen.used(), "after a call")
    assert_tied(nnx.clone(model), "after nnx.clone")
    assert_tied(deepcopy(model), "after deepcopy")
    assert_tied(nnx.merge(*nnx.split(model)), "after split and merge")
    nnx.jit(lambda inner: assert_tied(inner, "inside nnx.jit"))(model)
    assert_tied(model, "after nnx.jit")
