"""Layers whose inputs and weights are divided among devices."""

import re
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

import jax
from hypothesis import strategies as st

from nnx_verify.assertions import NothingToCheck, assert_same
from nnx_verify.flax_api import has, use_mesh
from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.data import NoiseArray
from nnx_verify.models.layers.examples import EXAMPLES
from nnx_verify.models.layers.expectation import Expectation, assert_within, require_resolution
from nnx_verify.models.layers.oracle import weights_for
from nnx_verify.models.layers.running import computed, run
from nnx_verify.models.layers.splitting import AXIS, divided, divisible_axes, line_of
from nnx_verify.models.placement import split_by
from nnx_verify.plugin.declarations import law
from nnx_verify.properties.layers.rows import rows
from nnx_verify.properties.layers.spoilt_cases import unless_spoilt
from nnx_verify.strategies.layers.table import TABLE
from nnx_verify.strategies.placement import EXPLICIT
from nnx_verify.strategies.rows import Row

# On an explicit mesh, JAX refuses an operation for which no one placement is the natural one.
REFUSALS = re.compile(
    r"^ShardingTypeError|xs should be replicated|vmap should be sharded|carry.*@devices", re.DOTALL
)


def on_a_mesh(case: LayerCase, given: Any, choice: int, explicit: bool) -> dict[str, Any]:
    """With one array divided on an explicit mesh, if JAX allows; otherwise all that can be."""
    if not (axes := divisible_axes(given)):
        raise NothingToCheck("no axis divides among the devices")
    number, axis, parts = axes[~choice % len(axes)]
    others = {at: other for at, other, n in Random(choice).sample(axes, len(axes)) if n == parts}
    mesh = line_of(parts, explicit)
    try:
        with use_mesh(mesh):
            chosen = ({} if explicit else others) | {number: axis}
            return computed(case, *divided(given, mesh, chosen))
    except Exception as error:
        if explicit and REFUSALS.search(f"{type(error).__name__}: {error}"):
            return on_a_mesh(case, given, choice, explicit=False)
        raise


@law(
    st.integers(0, 63),
    st.sampled_from([True, False] if has(EXPLICIT) else [False]),
    each=rows(TABLE, mixed=st.just(False)),
    examples=3,
)
def test_equals_definition(case: LayerCase, choice: int, explicit: bool) -> None:
    """With any axis of any input or weight divided among devices, a layer equals its definition."""
    given = weights_for(case), case.arrays()
    expected = Expectation(case, *given)
    with unless_spoilt(case):
        assert_within(on_a_mesh(case, given, choice, explicit), expected)
    require_resolution(expected)


def traced_splits(case: LayerCase, axes: dict[int, int]) -> list[tuple[Any, ...]]:
    """How each output is divided on an explicit mesh, where a trace is enough to tell."""
    mesh = line_of(2, explicit=True)
    with use_mesh(mesh):
        given = divided((weights_for(case), case.arrays()), mesh, axes)
        outputs = jax.tree.leaves(jax.eval_shape(partial(run, case), *given)["output"])
    return [(y.shape, split_by(y.sharding, y.ndim)) for y in outputs]


ROWS = 58  # the size of no other axis
# A lookup must be told its `out_sharding`, and these masks have no batch or read only its shape.
BATCHED = [name for name in TABLE if name not in ("Embed", "combine_masks", "make_causal_mask")]


@law(
    each=rows(BATCHED, rows=ROWS, mixed=st.just(False)),
    examples=3,
    needs=["nnx.Linear.__call__(out_sharding)"],  # when Flax took up explicit meshes
)
def test_a_divided_batch_stays_divided(case: LayerCase) -> None:
    """On an explicit mesh, a layer takes a batch that is divided among devices and keeps it so."""
    arrays = enumerate(jax.tree.leaves((weights_for(case), case.arrays())))
    axes = {at: x.shape.index(ROWS) for at, x in arrays if ROWS in x.shape}
    with unless_spoilt(case):
        for shape, split in traced_splits(case, axes):
            assert_same(split, tuple(AXIS if size == ROWS else None for size in shape))


def along_each_axis(*cases: LayerCase) -> Row:
    cube = (NoiseArray((4, 4, 4)),)
    pairs = [(replace(case, inputs=cube), axis) for case in cases for axis in range(3)]
    return Row(st.sampled_from(pairs), needs=[f"nnx.{cases[0].name}"], examples=len(pairs))


ENTRYWISE = {
    name: along_each_axis(EXAMPLES[name])
    for name in ("PReLU", "BatchNorm", "LayerNorm", "RMSNorm", "InstanceNorm")
} | {
    "Dropout": along_each_axis(
        *(EXAMPLES["Dropout"].but(broadcast_dims=axes) for axes in [(), (0,), (-1,), (0, 1)])
    )
}


@law(each=ENTRYWISE, needs=[EXPLICIT])
def test_entrywise_layers_keep_any_placement(setting: tuple[LayerCase, int]) -> None:
    """On an explicit mesh, a layer that rescales entries keeps its input's division of any axis."""
    case, axis = setting
    ((_, split),) = traced_splits(case, {len(jax.tree.leaves(weights_for(case))): axis})
    assert_same(split, tuple(AXIS if each == axis else None for each in range(3)))
