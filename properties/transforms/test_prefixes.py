"""Axes, shardings and filters given per argument: what they select, and when they are refused."""

from typing import Any

import jax
import numpy as np
from flax import nnx
from hypothesis import strategies as st
from jax.sharding import PartitionSpec

from nnx_verify.assertions import assert_same, refused
from nnx_verify.flax_api import read
from nnx_verify.models.arrays import on_device
from nnx_verify.models.transforms.calls import Transform
from nnx_verify.models.transforms.meshes import grid, on_grid
from nnx_verify.models.transforms.options import staged
from nnx_verify.models.transforms.outlines import traced
from nnx_verify.models.transforms.programs import ModuleWith, held, hold
from nnx_verify.models.transforms.styles import Style
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.transforms import (
    FILTERING_MODES,
    WITHOUT_UPDATES,
    count_transforms,
    every_transform,
    modes_of,
    one_of,
    styles,
    transforms,
)

PREFIXED = ["vmap", "pmap", "scan", "jit", "shard_map", "transform_metadata"]
PLACING = [*PREFIXED, "jit_partial"]
GRAPH_MODES = ["updates", "graph"]


def choices(transform: str) -> tuple[Any, Any]:
    """Two prefixes of the kind that `transform` takes."""
    if transform.startswith("jit"):
        return on_grid("rows"), on_grid(None, "rows")
    if transform == "shard_map":
        return PartitionSpec("rows"), PartitionSpec(None, "rows")
    return 0, 1


def with_prefixes(transform: Transform, f: Any, ins: Any, outs: Any) -> Any:
    name, style = transform.name, transform.style
    match name:
        case "jit":
            return style.apply(nnx.jit, f, in_shardings=ins, out_shardings=outs)
        case "jit_partial":
            return lambda *args: nnx.jit_partial(
                f, *args, in_shardings=ins, out_shardings=outs, **style.keywords
            )()
        case "shard_map":
            return style.apply(nnx.shard_map, f, mesh=grid(), in_specs=ins, out_specs=outs)
        case "transform_metadata":
            axes = {"in_axes": ins, "out_axes": outs}
            return nnx.transform_metadata(f, **axes, partition=None, graph=style.graph)
    return style.apply(getattr(nnx, name), f, in_axes=ins, out_axes=outs)


def pair_of(x: Any) -> Any:
    """A module with one Variable of two arrays, which may be counted as one leaf or as two."""
    return ModuleWith(held=nnx.Param({"left": x, "right": x}))


def square(transform: str) -> Any:
    """A Param that either of the two `choices` can split."""
    return nnx.Param(on_device(np.ones((1, 1) if transform == "pmap" else (2, 2))))


@law(
    transforms(among=PLACING, modes=GRAPH_MODES),
    st.sampled_from(["module", "nested", "same"]),
    examples=2 * count_transforms(PLACING, GRAPH_MODES),
)
def test_arguments_that_disagree_on_an_alias_are_refused(transform: Transform, second: str) -> None:
    """A Variable that two arguments share cannot have two axes or two shardings."""
    one, other = choices(transform.name)
    a = ModuleWith(held=square(transform.name))
    b = a if second == "same" else hold(second, a.held)
    with transform.style.defaults(), refused(ValueError, r"(?i)aliasing|duplicate"):
        with_prefixes(transform, lambda a, b: (), (one, other), one)(a, b)


@law(
    transforms(among=PLACING, modes=GRAPH_MODES),
    st.booleans(),
    examples=count_transforms(PLACING, GRAPH_MODES),
    pinned=[(each, new) for each in every_transform(PLACING, GRAPH_MODES) for new in (True, False)],
)
def test_results_that_disagree_on_an_alias_are_refused(transform: Transform, new: bool) -> None:
    """A returned Variable cannot have another axis or sharding than its alias has."""
    one, other = choices(transform.name)

    def f(a: Any) -> Any:
        shared = nnx.Param(read(a.held)) if new else a.held
        return ModuleWith(held=shared), ModuleWith(held=shared)

    outs = (one if new else other), other
    with transform.style.defaults(), refused(ValueError, r"(?i)aliasing|duplicate"):
        with_prefixes(transform, f, (one,), outs)(ModuleWith(held=square(transform.name)))


@law(
    styles(transform="scan", modes=GRAPH_MODES),
    st.sampled_from([0, None]),
    examples=4,
)
def test_a_carried_variable_has_no_other_axis(style: Style, axis: int | None) -> None:
    """A Variable that `scan` carries cannot also be sliced or broadcast by another argument."""
    a = ModuleWith(held=square("scan"))
    axes = {"in_axes": (nnx.Carry, axis), "out_axes": nnx.Carry, "length": 2}
    with style.defaults(), refused(ValueError, r"(?i)aliasing"):
        style.apply(nnx.scan, lambda a, b: a, **axes)(a, ModuleWith(held=a.held))


@law(transforms(among=PLACING), examples=count_transforms(PLACING))
def test_none_as_a_prefix_leaves_an_argument_whole(transform: Transform) -> None:
    """As in JAX, an array whose axis, sharding or spec is None arrives with its own shape."""
    (one, _), x, seen = choices(transform.name), read(square(transform.name)), []

    def f(model: Any, whole: Any) -> Any:
        seen.append(whole.shape)
        return read(model.held)["left"]

    with transform.style.defaults():
        lifted = with_prefixes(transform, f, (one, None), one)
        traced(lambda: lifted(pair_of(x), np.ones((4, 3))))
    assert_same(set(seen), {(4, 3)})


@law(
    transforms(among=PLACING),
    examples=count_transforms(PLACING),
)
def test_a_prefix_covers_all_that_is_below_it(transform: Transform) -> None:
    """One prefix, alone or repeated for each argument, reaches every array of every Variable."""
    (one, _), x = choices(transform.name), read(square(transform.name))

    def f(a: Any, b: Any) -> Any:
        return read(a.held)["left"] + read(a.held)["right"] + read(b.held)

    def program(ins: Any) -> list[str]:
        lifted = with_prefixes(transform, f, ins, one)
        return staged(lambda: lifted(pair_of(x), ModuleWith(held=nnx.Param(x))))

    with transform.style.defaults():
        assert_same(program(one), program((one, one)))


@law(
    transforms(among=["vmap", "pmap"], modes=["graph"]),
    examples=2,
    needs=["config.nnx_graph_updates"],
)
def test_an_alias_passed_by_name_is_on_axis_zero(transform: Transform) -> None:
    """Keyword arguments are mapped on axis 0, so only that suits a Variable that they share."""

    def call(axis: int) -> Any:
        a = ModuleWith(held=square(transform.name))
        mapped = with_prefixes(transform, lambda a, b: a.held is b.held, (axis,), 0)
        return mapped(a, b=ModuleWith(held=a.held))

    with transform.style.defaults():
        assert np.all(call(0))
        with refused(ValueError, r"(?i)aliasing"):
            call(1)


@law(styles(modes=GRAPH_MODES), st.booleans(), examples=4, needs=["nnx.prefix"])
def test_filters_that_disagree_on_an_alias_are_refused(style: Style, agree: bool) -> None:
    """Two arguments may share a Variable just when their filters give it the same axis."""
    a = ModuleWith(held=square("vmap"))
    b = ModuleWith(held=a.held, own=nnx.BatchStat(on_device(0)))
    first, second = {nnx.Param: 0}, {nnx.Param: 0 if agree else 1, ...: None}
    with style.defaults():
        if style.updates:
            axes = nnx.StateAxes(first), nnx.StateAxes(second)
        else:
            axes = tuple(
                nnx.prefix((a, b), f, graph=True)[i]
                for i, f in enumerate([first | {...: None}, second])
            )
        mapped = style.apply(nnx.vmap, lambda a, b: read(held(b)), in_axes=axes)
        if agree:
            assert_same(mapped(a, b), read(a.held))
        else:
            with refused(ValueError, r"(?i)aliasing|duplicate"):
                mapped(a, b)


@law(
    transforms(among=[*PREFIXED[:-1], "jit_partial"], modes=WITHOUT_UPDATES),
    examples=count_transforms([*PREFIXED[:-1], "jit_partial"], WITHOUT_UPDATES),
    needs=["refusal of wrong prefixes"],
)
def test_filters_need_graph_updates(transform: Transform) -> None:
    """`StateAxes` and `StateSharding` are refused by name where there are no graph updates."""
    one, _ = choices(transform.name)
    kind = nnx.StateAxes if isinstance(one, int) else nnx.StateSharding
    for ins, outs in [((kind({...: one}),), one), ((one,), kind({...: one}))]:
        with transform.style.defaults(), refused(ValueError, kind.__name__):
            copy = with_prefixes(
                transform, lambda a: ModuleWith(held=nnx.Param(read(a.held))), ins, outs
            )
            copy(ModuleWith(held=square(transform.name)))


@law(transforms(among=PREFIXED), examples=count_transforms(PREFIXED), needs=["nnx.prefix"])
def test_prefixes_of_another_mode_are_refused(transform: Transform) -> None:
    """A prefix that is a Variable, or that `nnx.prefix` made for another mode, is refused."""
    one, _ = choices(transform.name)
    model, style = ModuleWith(held=square(transform.name)), transform.style
    wrong = [nnx.Param(one)]
    wrong += [nnx.prefix(model, {...: one}, graph=False)] if style.graph else []
    wrong += [] if style.mode == "graph" else [nnx.prefix(model, {...: one}, graph=True)]
    for prefix in wrong:
        for ins, outs in [((prefix,), one), ((one,), prefix)]:
            with style.defaults(), refused(ValueError, r"(?i)prefixes"):
                with_prefixes(transform, lambda a: a, ins, outs)


@law(styles(modes=WITHOUT_UPDATES), st.booleans(), examples=8, needs=["nnx.prefix"])
def test_prefix_asks_about_each_variable_by_its_path(style: Style, as_function: bool) -> None:
    """`nnx.prefix` takes the first filter that matches, or calls a function with each path."""
    model = ModuleWith(
        a=nnx.Param(on_device(0)),
        b=ModuleWith(c=nnx.Param(on_device(0)), d=nnx.Cache(on_device(0))),
    )
    by_path = {("a",): 1, ("b", "c"): 2, ("b", "d"): 3}
    filters = {nnx.PathContains("c"): 2, nnx.Param: 1, ...: 3}
    mode = {"graph": style.graph} if style.explicit else {}
    with style.defaults():
        prefix = nnx.prefix(
            model, (lambda path, _: by_path[path]) if as_function else filters, **mode
        )
        with refused(ValueError, "(?i)no filter|not match"):
            nnx.prefix(model, {nnx.Param: 0}, **mode)
    assert_same(
        [jax.tree.leaves(prefix), isinstance(prefix, ModuleWith)], [[1, 2, 3], not style.graph]
    )


@law(
    one_of(["StateAxes", "StateSharding"]), st.sampled_from(["dict", "pairs", "state"]), examples=6
)
def test_filter_tables_are_values(kind: str, source: str) -> None:
    """A `StateAxes` or `StateSharding` gives the first match, and equals one with the same rows."""
    make, rows = getattr(nnx, kind), {nnx.PathContains("a"): 1, nnx.Param: 2}
    given = {"dict": rows, "pairs": list(rows.items()), "state": nnx.State({"a": 1, "b": 2})}
    table, param = make(given[source]), nnx.Param(on_device(0))
    assert_same([table.map_prefix((name,), param) for name in "ab"], [1, 2])
    with refused(ValueError, "No axis found|No sharding found"):
        table.map_prefix(("c",), nnx.Cache(on_device(0)))
    assert table == make(given[source]) and hash(table) == hash(make(given[source]))
    for other in [dict.fromkeys(rows, 1), {nnx.Cache: 1, nnx.Param: 2}]:
        assert make(rows) != make(other)
    assert table != "something else"


def bad_axes(fault: str) -> tuple[Any, Any, str]:
    """`in_axes` and `out_axes` that `scan` documents as wrong, and what its message must name."""
    carry, filters = nnx.Carry, nnx.StateAxes({...: 0})
    return {
        "two carries in": ((carry, carry), (carry, 0), "Carry.*in_axes"),
        "two carries out": ((carry, 0), (carry, carry), "Carry.*out_axes"),
        "nested carry in": (((carry,), 0), (carry, 0), "Carry"),
        "nested carry out": ((carry, 0), ((carry,), 0), "Carry"),
        "no carry in": ((0, 0), (carry, 0), "Carry"),
        "no carry out": ((carry, 0), (0, 0), "Carry"),
        "one carry for two arguments": (carry, carry, "Carry"),
        "broadcast result": ((carry, 0), (carry, None), "broadcast"),
        "broadcast state": ((carry, 0), (carry, nnx.StateAxes({...: None})), "broadcast|StateAxes"),
        "carried state": ((carry, 0), (carry, nnx.StateAxes({...: carry})), "carry|StateAxes"),
        "filters on an argument": ((carry, filters), (carry, 0), "StateAxes.* args|in_axes.*State"),
        "filters on a result": ((carry, 0), (carry, filters), "StateAxes.* out|out_axes.*State"),
    }[fault]


FAULTS = [
    *("two carries in", "two carries out", "nested carry in", "nested carry out", "no carry in"),
    *("no carry out", "one carry for two arguments", "broadcast result", "broadcast state"),
    *("carried state", "filters on an argument", "filters on a result"),
]


@law(
    one_of([(m, f) for m in modes_of("scan", FILTERING_MODES) for f in FAULTS]),
    examples=3 * len(FAULTS),
)
def test_scan_refuses_wrong_axes(case: tuple[str, str]) -> None:
    """`scan` names the cause when its axes do not describe one loop with at most one carry."""
    in_axes, out_axes, cause = bad_axes(case[1])
    x = np.ones(2, np.float32)
    with Style(case[0]).defaults(), refused(ValueError, cause):
        nnx.scan(lambda c, x: (c, x), in_axes=in_axes, out_axes=out_axes)(x, x)


@law(styles(transform="scan", modes=FILTERING_MODES), examples=6)
def test_scan_refuses_another_module_as_its_carry(style: Style) -> None:
    """`scan` says why a body may not hand on a new module in place of the one that it got."""

    def rebuild(model: Any) -> Any:
        return ModuleWith(held=nnx.Param(read(model.held)))

    with style.defaults(), refused(ValueError, r"references|identity"):
        scanned = style.apply(nnx.scan, rebuild, in_axes=nnx.Carry, out_axes=nnx.Carry, length=2)
        scanned(ModuleWith(held=square("scan")))
