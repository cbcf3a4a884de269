"""Sharding names, the partition specs that they stand for, and `shard_map`."""

from contextlib import nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from hypothesis import strategies as st
from jax.sharding import PartitionSpec

from nnx_verify.assertions import assert_same, refused
from nnx_verify.flax_api import eager_sharding, read, sharding_key, use_mesh, write
from nnx_verify.models.arrays import on_device
from nnx_verify.models.transforms.annotations import Annotation
from nnx_verify.models.transforms.meshes import grid, on_grid
from nnx_verify.models.transforms.prefixes import by_type
from nnx_verify.models.transforms.programs import ModuleWith
from nnx_verify.models.transforms.styles import Style
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.transforms import FILTERING_MODES, annotations, styles

SQUARE = np.arange(16, dtype=np.float32).reshape(4, 4)


def lies_as(array: Any, *names: str | None) -> bool:
    return bool(array.sharding.is_equivalent_to(on_grid(*names), len(array.shape)))


@law(annotations(), examples=24)
def test_partition_spec_translates_the_names(case: Annotation) -> None:
    """A Variable's spec is its names under the rules in force; one without names is replicated."""
    with eager_sharding(False), case.rules():
        state = nnx.state(case.build())
        specs, shardings = nnx.get_partition_spec(state), nnx.get_named_sharding(state, grid())
    assert read(specs["named"]) == PartitionSpec(*case.axes)
    assert read(specs["plain"]) == PartitionSpec()
    assert [read(shardings["named"]), read(shardings["plain"])] == [on_grid(*case.axes), on_grid()]


@law(annotations(), examples=8, needs=["config.flax_always_shard_variable"])
def test_eager_sharding_places_new_variables(case: Annotation) -> None:
    """With eager sharding, a Variable made under a mesh lies as its names say, values intact."""
    with eager_sharding(True), use_mesh(grid()), case.rules():
        model = case.build()
    assert lies_as(read(model.named), *case.axes)
    assert_same(read(model.named), np.ones((4, 4), np.float32))


@law(
    st.booleans(),
    st.booleans(),
    st.sampled_from([None, False, True]),
    examples=12,
    needs=["nnx.use_eager_sharding"],
)
def test_the_nearest_eager_sharding_setting_wins(
    flag: bool, context: bool, keyword: bool | None
) -> None:
    """A Variable's keyword overrules `use_eager_sharding`, which overrules the config flag."""
    extra = {} if keyword is None else {"eager_sharding": keyword}
    with eager_sharding(flag), use_mesh(grid()):
        with nnx.use_eager_sharding(context):
            assert nnx.using_eager_sharding() == context
            param = nnx.Param(jnp.ones((4, 4)), **{sharding_key(): ("rows",)}, **extra)
        assert nnx.using_eager_sharding() == flag
    placed = context if keyword is None else keyword
    assert lies_as(read(param), *(["rows"] if placed else []))


@law(annotations(), examples=10, needs=["nnx.get_abstract_model"])
def test_abstract_model_has_the_real_shardings(case: Annotation) -> None:
    """`get_abstract_model` gives the shapes and shardings of the model, and no arrays."""
    with case.rules():
        model = nnx.merge(*nnx.get_abstract_model(case.build, grid()))
    named, plain = read(model.named), read(model.plain)
    assert isinstance(named, jax.ShapeDtypeStruct)
    assert [named.shape, named.dtype] == [(4, 4), np.float32]
    assert lies_as(named, *case.axes) and lies_as(plain)


@law(annotations(), styles(), st.booleans(), examples=12, needs=["nnx.as_abstract"])
def test_abstract_variables_get_their_sharding(case: Annotation, style: Style, eager: bool) -> None:
    """Under a mesh, `as_abstract` after `eval_shape` gives each named Variable its spec."""
    with style.defaults(), eager_sharding(eager), use_mesh(grid()), case.rules():
        model = nnx.eval_shape(case.build, **style.keywords)
        if not style.updates:  # with graph updates, eval_shape promises to do this itself
            model = nnx.as_abstract(model)
    named = read(model.named)
    assert [named.shape, named.dtype] == [(4, 4), np.float32]
    assert (*named.sharding.spec, None, None)[:2] == case.axes


@law(st.sampled_from(["rows", "cols"]), examples=2, needs=["nnx.logical_axis_rules"])
def test_rules_that_disagree_are_refused(local: str) -> None:
    """A name that the context and the Variable send to different mesh axes is an error."""
    with eager_sharding(False), nnx.logical_axis_rules((("embed", "rows"),)):
        names = {sharding_key(): ("embed",), "sharding_rules": (("embed", local),)}
        state = nnx.state(ModuleWith(held=nnx.Param(on_device([1, 2]), **names)))
        with nullcontext() if local == "rows" else refused(ValueError, "Inconsistent logical axis"):
            assert read(nnx.get_partition_spec(state)["held"]) == PartitionSpec("rows")


@law(
    styles(transform="shard_map", modes=FILTERING_MODES),
    st.booleans(),
    examples=6,
    needs=["nnx.shard_map"],
)
def test_shard_map_equals_the_whole_computation(style: Style, split: bool) -> None:
    """Done shard by shard and summed over the mesh, a step has the whole one's effects."""
    model = ModuleWith(
        weight=nnx.Param(on_device(SQUARE if split else SQUARE[0])),
        total=nnx.BatchStat(on_device(SQUARE[1])),
    )
    rows, whole = PartitionSpec("rows"), PartitionSpec()

    def f(model: Any, x: Any) -> Any:
        y = read(model.weight) * x
        write(model.total, read(model.total) + jax.lax.psum(y.sum(0), "rows"))
        return ModuleWith(weight=nnx.Param(y), total=nnx.BatchStat(read(model.total) + 1))

    with style.defaults():
        ins = by_type(
            style,
            model,
            {nnx.Param: rows if split else whole, nnx.BatchStat: whole},
            nnx.StateSharding,
        )
        outs = by_type(style, model, {nnx.Param: rows, nnx.BatchStat: whole}, nnx.StateSharding)
        mapped = style.apply(nnx.shard_map, f, mesh=grid(), in_specs=(ins, rows), out_specs=outs)
        made = style.apply(nnx.jit, lambda model, x: mapped(model, x))(model, SQUARE)
    y = (SQUARE if split else SQUARE[0]) * SQUARE
    total = SQUARE[1] + y.sum(0)
    assert_same([read(model.total), read(made.weight), read(made.total)], [total, y, total + 1])
