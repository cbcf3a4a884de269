"""Bugs in Flax that fail a sound model.

A failure is put down to one only if the law holds once the bug is out of the way, so that the bug
cannot hide a fault of the model's own.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
from flax import nnx
from packaging.specifiers import SpecifierSet

from nnx_verify.engine.search import Failure
from nnx_verify.flax_api import FLAX
from nnx_verify.laws.agreement import Violation
from nnx_verify.laws.building import assert_same_layout
from nnx_verify.laws.catalogue import ModuleLaw
from nnx_verify.laws.contents import contents, is_under, reachable
from nnx_verify.laws.copies import assert_checkpoint_restores
from nnx_verify.laws.specimen import Specimen
from nnx_verify.laws.training import call_leaves_params_alone
from nnx_verify.laws.transforms import equal_builds_do_not_retrace
from nnx_verify.subjects.specimens import Inputs, Specimens, conditions


@dataclass(frozen=True)
class FlaxBug:
    summary: str
    advice: str
    releases: str
    strikes: Callable[[Any], bool]  # whether a model has what the bug needs
    without_it: Mapping[str, ModuleLaw]  # for each law that it fails, the rest of that law


def has_bare_array(model: Any) -> bool:
    return any(leaf.kind == "array" for leaf in contents(nnx.state(model)).values())


def abstract_by_parts(specimen: Specimen) -> Any:
    # The bug leaves a tracer in one of JAX's caches, which would break the user's next eval_shape.
    jax.clear_caches()
    return nnx.merge(*jax.eval_shape(lambda: nnx.split(specimen.build())))


def layers(model: Any, test: Callable[[type], bool]) -> dict[str, Any]:
    return {path: x for path, x in reachable(model) if any(map(test, type(x).__mro__))}


def is_flax_layer(kind: type) -> bool:
    return kind.__module__.startswith("flax.nnx.nn.")


def normalised(model: Any) -> list[str]:
    """The paths of the layers that a WeightNorm or SpectralNorm wraps."""
    names = ("WeightNorm", "SpectralNorm")
    found = layers(model, lambda kind: is_flax_layer(kind) and kind.__name__ in names)
    return [f"{path}/layer_instance".lstrip("/") for path in found]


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
        {"call_leaves_params_alone": apart_from(normalised, call_leaves_params_alone)},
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
            with conditions(specimens.subject):
                strikes = bug.strikes(specimens.without_inputs.build())
            if strikes:
                remaining = specimens.failure(bug.without_it[law], inputs)
                return (None, remaining) if remaining else (bug, failure)
    return None, failure
