"""Layers across devices: statistics over a named axis, and explicitly sharded outputs."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from hypothesis import strategies as st
from jax.sharding import PartitionSpec

from nnx_verify.assertions import assert_same
from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.data import NoiseArray
from nnx_verify.models.layers.examples import EXAMPLES, ROWS
from nnx_verify.models.layers.expectation import Expectation, assert_within, require_resolution
from nnx_verify.models.layers.oracle import expected_of, weights_for
from nnx_verify.models.layers.running import abstractly, load, run
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.rows import Row

# Each norm, set to reduce over axis 1 among others, along which the devices hold one part each.
SPLIT_NORMS = [
    EXAMPLES["BatchNorm"],
    EXAMPLES["LayerNorm"].but(reduction_axes=(1, 2)),
    EXAMPLES["RMSNorm"].but(reduction_axes=1),
    EXAMPLES["GroupNorm"],
    EXAMPLES["InstanceNorm"],
]


@law(
    st.sampled_from([(((0, 1), (2, 3)), True), (((0, 2), (1, 3)), False), (None, True)]),
    each={case.name: Row(st.just(case), needs=[f"nnx.{case.name}"]) for case in SPLIT_NORMS},
    examples=3,
)
def test_statistics_span_the_named_axis(case: LayerCase, setting: tuple[Any, bool]) -> None:
    """With `axis_name`, each group of devices normalises as if it held its parts in one array."""
    groups, fast = setting
    case = case.but(axis_name="devices", axis_index_groups=groups, use_fast_variance=fast)
    weights, parts = weights_for(case), NoiseArray((4, *case.inputs[0].shape)).make(0)
    mapped = jax.pmap(
        partial(run, case), "devices", in_axes=(None, 0), devices=jax.devices("cpu")[:4]
    )
    result = jax.tree.map(np.asarray, mapped(weights, ((parts,), {})))
    for group in map(list, groups or [range(4)]):
        whole = Expectation(case, weights, ((np.concatenate(parts[group], 1),), {}))
        state = {path: x[group[0]] for path, x in result["state"].items()}
        assert_within({"output": np.concatenate(result["output"][group], 1), "state": state}, whole)
        require_resolution(whole)


def explicit_mesh() -> Any:
    kinds = (jax.sharding.AxisType.Explicit,) * 2
    return jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"), kinds, devices=jax.devices("cpu")[:4]))


def layout(x: Any) -> tuple[Any, ...]:
    spec = tuple(jax.typeof(x).sharding.spec)
    return spec + (None,) * (x.ndim - len(spec))


SHARDED = {
    name: EXAMPLES[name]
    for name in (
        "Linear",
        "LinearGeneral",
        "Einsum",
        "Conv",
        "Embed",
        "LoRALinear",
        "MultiHeadAttention",
    )
} | {"Embed.attend": replace(EXAMPLES["Embed"], method="attend", inputs=(ROWS,))}


@law(
    st.sampled_from(["a", "b"]),
    each={
        name: Row(st.just(case), needs=[f"nnx.{case.name}.{case.method}(out_sharding)"])
        for name, case in SHARDED.items()
    },
    examples=2,
)
def test_output_is_sharded_as_asked(case: LayerCase, axis: str) -> None:
    """Under an explicit mesh, a layer's output keeps its shape and has the `out_sharding` asked."""
    layer = load(case.build(), weights_for(case))

    def described() -> Any:
        y = case.called_with(out_sharding=PartitionSpec(axis)).call(layer)
        return layout(y), y.shape

    with explicit_mesh():
        got, shape = abstractly(described)
    assert_same(got, (axis,) + (None,) * (len(got) - 1))
    assert_same(shape, expected_of(case, weights_for(case), case.arrays())["output"].shape)


@law(needs=["nnx.MultiHeadAttention.__call__(qkv_sharding)"])
def test_projections_are_sharded_as_asked() -> None:
    """Under an explicit mesh, queries, keys and values have the `qkv_sharding` of the call."""
    got: list[Any] = []

    def attention_fn(*projections: Any, **keywords: Any) -> Any:
        got.extend(map(layout, projections))
        return projections[0]

    case = EXAMPLES["MultiHeadAttention"].but(attention_fn=attention_fn)
    layer = case.build()
    with explicit_mesh():
        abstractly(lambda: layout(case.called_with(qkv_sharding=PartitionSpec("a")).call(layer)))
    assert_same(got, [("a", None, None, None)] * 3)


@law(needs=["explicit meshes"])
def test_dropout_keeps_the_sharding() -> None:
    """Under an explicit mesh, dropout takes a sharded input and leaves its sharding as it is."""
    case = EXAMPLES["Dropout"]

    def dropped() -> tuple[Any, ...]:
        return layout(
            case.build()(jax.sharding.reshard(*case.arrays()[0], PartitionSpec("a", None, "b")))
        )

    with explicit_mesh():
        assert_same(abstractly(dropped), ("a", None, "b"))
