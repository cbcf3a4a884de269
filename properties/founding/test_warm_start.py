"""The function that a warm-started stack computes."""

from typing import Any

import numpy as np

from nnx_verify.assertions import assert_close, assert_same
from nnx_verify.flax_api import assign
from nnx_verify.models.arrays import on_device
from nnx_verify.models.founding.warm_start import (
    REFERENCE_START,
    LinearStack,
    WarmStart,
    add_layer_warm_start,
    copy_layers,
)
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.dense import Dense, chain, collapse, dense_layers, rounding_bound
from nnx_verify.snapshots import values
from nnx_verify.strategies.founding import warm_starts
from nnx_verify.strategies.scalars import flags


def layers_of(stack: LinearStack) -> list[Dense]:
    return dense_layers(values(stack), *(("layers", i) for i in range(len(stack.layers))))


@law(warm_starts(), flags(), examples=12)
def test_entry_point_equals_numpy(case: WarmStart, as_floats: bool) -> None:
    """`add_layer_warm_start` equals the small stack's layers, then the long one's added layers."""
    kind: Any = float if as_floats else int
    y = add_layer_warm_start(
        kind(case.seed), case.x, *map(kind, (case.old, case.extra, case.features))
    )
    small, long = (
        case.stack(case.old, case.seed),
        case.stack(case.old + case.extra, case.seed + 1000),
    )
    layers = layers_of(small) + layers_of(long)[case.old :]
    assert_close(y, chain(case.x, layers), atol=rounding_bound(case.x, layers))


@law()
def test_reference_configuration() -> None:
    """Seed 0, input [1, 2, 3], two old layers, one extra and four features match NumPy to 1e-5."""
    small, long = REFERENCE_START.build()
    expected = chain([1, 2, 3], layers_of(small) + layers_of(long)[2:])
    assert_close(add_layer_warm_start(0, [1, 2, 3], 2, 1, 4), expected, rtol=1e-5, atol=1e-6)


@law(warm_starts(), pinned=[REFERENCE_START], examples=12)
def test_long_stack_extends_the_small_one(case: WarmStart) -> None:
    """The long stack equals its added layers, if any, applied to the small stack's output."""
    small, long = case.build_trained()
    copy_layers(small, long)
    expected = small(case.input)
    for layer in list(long.layers)[case.old :]:
        expected = layer(expected)
    assert_same(long(case.input), expected)


@law(warm_starts(), pinned=[REFERENCE_START], examples=12)
def test_identity_layers_keep_the_function(case: WarmStart) -> None:
    """Added layers with identity kernels and zero biases keep the small stack's function."""
    small, long = case.build_trained()
    copy_layers(small, long)
    for layer in list(long.layers)[case.old :]:
        assign(layer.kernel, on_device(np.eye(case.features)))
    assert_close(long(case.input), small(case.input))


@law(warm_starts(), pinned=[REFERENCE_START], examples=12)
def test_stack_is_affine(case: WarmStart) -> None:
    """The stack equals one matrix and one offset."""
    small, long = case.build_trained()
    copy_layers(small, long)
    layers = layers_of(long)
    matrix, offset = collapse(layers)
    assert_close(long(case.input), case.x @ matrix + offset, atol=rounding_bound(case.x, layers))


@law(warm_starts(), pinned=[REFERENCE_START], examples=12)
def test_kernels_alone_miss_by_the_bias_path(case: WarmStart) -> None:
    """Copying only kernels changes the output by what the old biases contribute."""
    (small, whole), (_, partial) = case.build_trained(), case.build()
    copy_layers(small, whole)
    copy_layers(small, partial, names=("kernel",))
    layers = layers_of(small) + layers_of(partial)[case.old :]
    gap = whole(case.input) - partial(case.input)
    assert_close(gap, collapse(layers)[1], atol=2 * rounding_bound(case.x, layers))
