"""Sharding names follow the axes that `vmap`, `pmap` and `scan` remove and add."""

from typing import Any

import numpy as np
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same, refused
from nnx_verify.flax_api import eager_sharding, has, metadata, read, sharding_key, write
from nnx_verify.models.transforms.calls import Transform
from nnx_verify.models.transforms.outlines import traced
from nnx_verify.models.transforms.programs import ModuleWith
from nnx_verify.models.transforms.styles import Style
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.transforms import MODES, count_transforms, styles, transforms

MAPS = ["vmap", "pmap", "scan"]
NAMING_MODES = MODES if has("nnx.transform_metadata") else ["updates"]


def named(kind: type, names: tuple[str, ...], value: Any = None) -> Any:
    value = np.ones((1,) * len(names), np.float32) if value is None else value
    return kind(value, **{sharding_key(): names}, nickname=tuple(name[0] for name in names))


def names_of(variable: Any) -> Any:
    return tuple(metadata(variable)[sharding_key()])


def with_layers(names: tuple[str, ...], axis: int) -> tuple[str, ...]:
    return (*names[:axis], "layers", *names[axis:])


def tracking(transform: Transform, f: Any, **axes: Any) -> Any:
    """`f` under the transform, with "layers" as the name of the mapped axis."""
    lift, style = getattr(nnx, transform.name), transform.style
    if style.updates:
        names = {nnx.PARTITION_NAME: "layers", "nickname": "l"}
        return style.apply(lift, f, transform_metadata=names, **axes)
    options = axes | {"partition": "layers"} | ({"graph": style.graph} if style.explicit else {})
    if axes["in_axes"] == axes["out_axes"] == 0:
        del options["in_axes"], options["out_axes"]
    renamed = (
        nnx.transform_metadata(**options)(f)
        if style.decorator
        else nnx.transform_metadata(f, **options)
    )
    return style.apply(lift, renamed, **axes)


@law(
    transforms(among=MAPS, modes=NAMING_MODES),
    st.sampled_from([(0, 0), (0, 1), (1, 0), (2, 2)]),
    st.booleans(),
    examples=4 * count_transforms(MAPS),
)
def test_the_mapped_name_is_removed_inside_and_added_outside(
    transform: Transform, axes: tuple[int, int], writes: bool
) -> None:
    """Inside, a Variable lacks the name of the mapped axis; outside, old and new ones have it."""
    own, seen = ("rows", "cols"), []

    def f(model: Any, unnamed: Any) -> Any:
        seen.append(names_of(model.held))
        if writes:
            write(model.held, 2 * read(model.held))
        return ModuleWith(held=named(nnx.Param, own, read(model.held)))

    def run() -> Any:
        model = ModuleWith(held=named(nnx.Param, with_layers(own, axes[0])))
        mapped = tracking(transform, f, in_axes=axes[0], out_axes=axes[1])
        made = mapped(model, np.ones((1, 1, 1), np.float32))
        return names_of(model.held), names_of(made.held)

    with transform.style.defaults(), eager_sharding(False):
        assert_same([traced(run), seen[-1]], [[with_layers(own, axis) for axis in axes], own])


@law(transforms(among=MAPS, modes=NAMING_MODES), examples=count_transforms(MAPS, NAMING_MODES))
def test_what_is_not_mapped_keeps_its_names(transform: Transform) -> None:
    """An argument whose axis is None has all its names, inside and afterwards."""
    own, seen = ("layers", "rows"), []

    def f(model: Any, x: Any) -> Any:
        seen.append(names_of(model.held))
        return x

    def run() -> Any:
        model = ModuleWith(held=named(nnx.Param, own))
        tracking(transform, f, in_axes=(None, 0), out_axes=0)(model, np.ones(1, np.float32))
        return names_of(model.held)

    with transform.style.defaults(), eager_sharding(False):
        assert_same([traced(run), seen[-1]], [own, own])


@law(
    transforms(among=MAPS, modes=["updates"]),
    st.permutations([None, 0, 1]).map(tuple),
    examples=12,
)
def test_names_follow_each_filter(transform: Transform, axes: tuple[int | None, ...]) -> None:
    """With `StateAxes`, each Variable loses the name on its own axis, and shared ones lose none."""
    kinds, seen = [nnx.Param, nnx.BatchStat, nnx.Cache], []
    outside = [("rows",) if axis is None else with_layers(("rows",), axis) for axis in axes]

    def all_names(model: Any) -> Any:
        return [names_of(getattr(model, kind.__name__)) for kind in kinds]

    def run() -> Any:
        model = ModuleWith(
            **{k.__name__: named(k, names) for k, names in zip(kinds, outside, strict=True)}
        )
        in_axes = (nnx.StateAxes(dict(zip(kinds, axes, strict=True))),)
        tracking(transform, lambda m: seen.append(all_names(m)), in_axes=in_axes, out_axes=0)(model)
        return all_names(model)

    with eager_sharding(False):
        assert_same([traced(run), seen[-1]], [outside, [("rows",)] * 3])


@law(
    transforms(among=MAPS, modes=["updates"]),
    examples=3,
    needs=["further entries in transform_metadata"],
)
def test_other_tuples_follow_the_axis_too(transform: Transform) -> None:
    """Each further entry of `transform_metadata` leaves and rejoins the tuple that it names."""
    seen = []

    def run() -> Any:
        model = ModuleWith(held=named(nnx.Param, ("rows", "layers")))
        tracking(transform, lambda m: seen.append(m.held.nickname), in_axes=1, out_axes=0)(model)
        return model.held.nickname

    with eager_sharding(False):
        assert_same([traced(run), seen[-1]], [("r", "l"), ("r",)])


@law(styles(modes=NAMING_MODES), examples=6)
def test_a_wrong_name_is_refused(style: Style) -> None:
    """Mapping over an axis that has another name than the one given is an error."""
    # Older releases refuse by a bare assertion.
    refusal = refused((ValueError, AssertionError), "^Expected to remove 'layers'|^$")
    with style.defaults(), eager_sharding(False), refusal:
        mapped = tracking(Transform("vmap", style), lambda model: None, in_axes=0, out_axes=0)
        mapped(ModuleWith(held=named(nnx.Param, ("rows", "layers"))))
