"""Bugs in Flax that fail a sound model.

A failure is put down to one only if the law holds once the bug is out of the way, so that the bug
cannot hide a fault of the model's own.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import jax
from flax import nnx
from jax.tree_util import tree_leaves_with_path, tree_map_with_path
from packaging.specifiers import SpecifierSet

from nnx_verify.engine.search import Failure
from nnx_verify.flax_api import FLAX, attributes, data, is_object, is_variable, read, read_raw
from nnx_verify.snapshots import is_array
from nnx_verify.subjects.agreement import Violation
from nnx_verify.subjects.contents import contents, is_under, parts, reachable, variables
from nnx_verify.subjects.laws.building import assert_same_layout
from nnx_verify.subjects.laws.catalogue import ModuleLaw
from nnx_verify.subjects.laws.copies import assert_checkpoint_restores, checkpoint_round_trip
from nnx_verify.subjects.laws.training import call_leaves_params_alone, eval_changes_no_state
from nnx_verify.subjects.laws.transforms import equal_builds_do_not_retrace
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.specimens import Inputs, Specimens, conditions


@dataclass(frozen=True)
class FlaxBug:
    summary: str
    advice: str
    releases: str
    strikes: Callable[[Any], bool]  # whether a model has what the bug needs
    without_it: Mapping[str, ModuleLaw]  # for each law that it fails, the rest of that law


def has_bare_array(model: Any) -> bool:
    return any(leaf.kind == "array" for leaf in contents(model).values())


def with_tracers_as_data(model: Any) -> Any:
    for node in [x for _, x in reachable(model) if is_object(x)]:
        for name, value in attributes(node).items():
            if isinstance(value, jax.core.Tracer):
                setattr(node, name, data(value))
    return model


def abstract_by_parts(specimen: Specimen) -> Any:
    # The bug leaves a tracer in one of JAX's caches, which would break the user's next eval_shape.
    jax.clear_caches()
    graphdef, state = jax.eval_shape(lambda: nnx.split(with_tracers_as_data(specimen.build())))
    real = dict(
        tree_leaves_with_path(nnx.state(specimen.build(seed_offset=1)), is_leaf=is_variable)
    )

    def unless_bare(path: Any, x: Any) -> Any:
        return x if is_variable(x) else real.get(path, x)

    return nnx.merge(graphdef, tree_map_with_path(unless_bare, state, is_leaf=is_variable))


def has_dict_in_variable(model: Any) -> bool:
    return any(isinstance(read_raw(x), Mapping) for x in variables(model).values())


def has_get_hook(model: Any) -> bool:
    stored = [(x, read_raw(x)) for x in variables(model).values()]
    return any(read(x) is not raw for x, raw in stored if is_array(raw))


def has_key_of_digits(model: Any) -> bool:
    keys = (key for _, node in reachable(model) for key, _ in parts(node))
    return any(isinstance(key, str) and key.isdigit() for key in keys)


def layers(model: Any, test: Callable[[type], bool]) -> dict[str, Any]:
    return {path: x for path, x in reachable(model) if any(map(test, type(x).__mro__))}


def is_flax_layer(kind: type) -> bool:
    return kind.__module__.startswith("flax.nnx.nn.")


def normalised(model: Any) -> list[str]:
    """The Params of the layers that a WeightNorm or SpectralNorm wraps."""
    names = ("WeightNorm", "SpectralNorm")
    found = layers(model, lambda kind: is_flax_layer(kind) and kind.__name__ in names)
    wrapped = [f"{path}/layer_instance".lstrip("/") for path in found]
    return [p for p in variables(model, nnx.Param) if any(is_under(p, one) for one in wrapped)]


def kept_initializers(model: Any) -> list[str]:
    """The paths at which Flax's own layers hold a function that they were built with."""
    return [
        f"{path}/{name}".lstrip("/")
        for path, layer in layers(model, is_flax_layer).items()
        for name in vars(layer)
        if name.endswith(("_init", "_initializer"))
    ]


def apart_from(paths: Callable[[Any], list[str]], law: ModuleLaw) -> ModuleLaw:
    def rest(specimen: Specimen) -> None:
        try:
            law(specimen)
        except Violation as violation:
            excused = paths(specimen.build())
            others = {
                path: problem
                for path, problem in violation.problems.items()
                if not any(is_under(path, prefix) for prefix in excused)
            }
            if others:
                raise Violation(others, violation.when) from None

    return rest


BUGS = [
    FlaxBug(
        "nnx.eval_shape drops an array that is not in a Variable from the state.",
        "To avoid it, wrap the array in an nnx.Variable.",
        ">=0",
        has_bare_array,
        {
            "eval_shape_equals_build": lambda s: assert_same_layout(
                abstract_by_parts(s), s.build()
            ),
            "checkpoint_restores_into_abstract_model": lambda s: assert_checkpoint_restores(
                s, lambda: abstract_by_parts(s)
            ),
        },
    ),
    FlaxBug(
        "WeightNorm and SpectralNorm overwrite the kernel of the layer that they wrap.",
        "To avoid it, normalise the kernel in your own call.",
        ">=0.12.1",
        lambda model: bool(normalised(model)),
        {
            "call_leaves_params_alone": apart_from(normalised, call_leaves_params_alone),
            "eval_changes_no_state": apart_from(normalised, eval_changes_no_state),
        },
    ),
    FlaxBug(
        "replace_by_pure_dict rejects the pure dict of a Variable whose value is a dict.",
        "To avoid it, give each array a Variable of its own.",
        ">=0",
        has_dict_in_variable,
        {"pure_dict_round_trip": checkpoint_round_trip},
    ),
    FlaxBug(
        "A pure dict holds a value after its get hook, so a round trip applies the hook twice.",
        "To avoid it, save the State itself.",
        ">=0",
        has_get_hook,
        {"pure_dict_round_trip": checkpoint_round_trip},
    ),
    FlaxBug(
        "replace_by_pure_dict turns a key of digits into an integer, and then cannot find it.",
        "To avoid it, put a letter in the key.",
        ">=0.10.1,<0.11.2",
        has_key_of_digits,
        {"pure_dict_round_trip": checkpoint_round_trip},
    ),
    FlaxBug(
        "A layer keeps its initializer, so builds with equal initializers are compiled apart.",
        "To avoid it, make the initializer once, outside the constructor.",
        ">=0",
        lambda model: bool(kept_initializers(model)),
        {"equal_builds_do_not_retrace": apart_from(kept_initializers, equal_builds_do_not_retrace)},
    ),
]


def diagnose(
    law: str, failure: Failure[Inputs], specimens: Specimens, inputs: str
) -> tuple[FlaxBug | None, Failure[Inputs]]:
    """The bug behind a failure; or else the failure that remains without it."""
    for bug in BUGS:
        if law in bug.without_it and FLAX in SpecifierSet(bug.releases):
            strikes = False
            with suppress(Exception), conditions(specimens.subject):  # a factory may be erratic
                strikes = bug.strikes(specimens.without_inputs.build())
            if strikes:
                remaining = specimens.failure(bug.without_it[law], inputs)
                return (None, remaining) if remaining else (bug, failure)
    return None, failure
