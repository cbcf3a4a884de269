"""What is left of a law once a known Flax bug is out of its way. subjects.toml names these."""

from collections.abc import Mapping
from typing import Any

import jax
from flax import nnx
from jax.tree_util import tree_leaves_with_path, tree_map_with_path

from nnx_verify.assertions import Mismatch, assert_same, reject
from nnx_verify.flax_api import (
    attributes,
    data,
    is_object,
    is_variable,
    read,
    read_raw,
    replace_by_pure_dict,
    to_pure_dict,
)
from nnx_verify.snapshots import is_array
from nnx_verify.subjects.builds import filled
from nnx_verify.subjects.contents import contents, is_under, parts, reachable, variables
from nnx_verify.subjects.laws.building import assert_same_layout
from nnx_verify.subjects.laws.copies import assert_checkpoint_restores
from nnx_verify.subjects.laws.transforms import equal_builds_do_not_retrace
from nnx_verify.subjects.specimen import Specimen


def has_bare_array(specimen: Specimen) -> bool:
    return any(leaf.kind == "array" for leaf in contents(specimen.builds.first).values())


def with_tracers_as_data(model: Any) -> Any:
    for node in [x for _, x in reachable(model) if is_object(x)]:
        for name, value in attributes(node).items():
            if isinstance(value, jax.core.Tracer):
                setattr(node, name, data(value))
    return model


def abstract_by_parts(specimen: Specimen) -> Any:
    # The bug leaves a tracer in one of JAX's caches, which would break the user's next eval_shape.
    jax.clear_caches()
    make = specimen.builds.maker()
    graphdef, state = jax.eval_shape(lambda: nnx.split(with_tracers_as_data(make())))
    real = dict(tree_leaves_with_path(nnx.state(specimen.builds.unrelated()), is_leaf=is_variable))

    def unless_bare(path: Any, x: Any) -> Any:
        return x if is_variable(x) else real.get(path, x)

    return nnx.merge(graphdef, tree_map_with_path(unless_bare, state, is_leaf=is_variable))


def layout_by_parts(specimen: Specimen) -> None:
    assert_same_layout(abstract_by_parts(specimen), specimen.builds.initial())


def restore_by_parts(specimen: Specimen) -> None:
    assert_checkpoint_restores(specimen, lambda: abstract_by_parts(specimen))


def has_dict_in_variable(specimen: Specimen) -> bool:
    return any(isinstance(read_raw(x), Mapping) for x in variables(specimen.builds.first).values())


def has_key_of_digits(specimen: Specimen) -> bool:
    keys = (key for _, node in reachable(specimen.builds.first) for key, _ in parts(node))
    return any(isinstance(key, str) and key.isdigit() for key in keys)


def hooked(model: Any) -> dict[str, Any]:
    return {
        p: x
        for p, x in variables(model).items()
        if is_array(read_raw(x)) and read(x) is not read_raw(x)
    }


def round_trip_past_hooks(specimen: Specimen) -> None:
    """The hooks have run just once too often, and with that undone the law holds."""
    source = specimen.fresh()
    graphdef, state = nnx.split(specimen.builds.unrelated())
    replace_by_pure_dict(state, to_pure_dict(nnx.state(source)))
    model = nnx.merge(graphdef, state)
    got = {path: read_raw(x) for path, x in hooked(model).items()}
    assert_same(got, {path: read(x) for path, x in hooked(source).items()}, "after restoring")
    filled(model, {path: read_raw(x) for path, x in hooked(source).items()})
    specimen.eager.assert_repeated_by(specimen.run, model, 0, "after restoring")


def kept_initializers(model: Any) -> list[str]:
    """The paths at which Flax's own layers hold a function that they were built with."""
    return [
        f"{path}/{name}".lstrip("/")
        for path, layer in reachable(model)
        if any(kind.__module__.startswith("flax.nnx.nn.") for kind in type(layer).__mro__)
        for name in vars(layer)
        if name.endswith(("_init", "_initializer"))
    ]


def retrace_but_for_initializers(specimen: Specimen) -> None:
    try:
        equal_builds_do_not_retrace(specimen)
    except Mismatch as mismatch:
        kept = kept_initializers(specimen.builds.first)
        others = {
            p: why
            for p, why in mismatch.problems.items()
            if not any(is_under(p, each) for each in kept)
        }
        reject(others, mismatch.when)
