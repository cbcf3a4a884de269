"""What the order of construction does to the values that a seed gives."""

from flax import nnx
from hypothesis import strategies as st
from jax import config

from nnx_verify.assertions import assert_differs, assert_same
from nnx_verify.flax_api import read
from nnx_verify.models.founding.optional_layer import OptionalLayer
from nnx_verify.models.founding.warm_start import REFERENCE_START, WarmStart
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import snapshot
from nnx_verify.strategies.founding import optional_layers, warm_starts
from nnx_verify.strategies.scalars import layer_counts, seeds, widths


@law(optional_layers())
def test_same_seed_same_state(case: OptionalLayer) -> None:
    """The same seed and the same order give the same state, bit for bit."""
    assert_same(snapshot(nnx.state(case.build())), snapshot(nnx.state(case.build())))


@law(optional_layers())
def test_extra_takes_the_keys_of_the_next_layer(case: OptionalLayer) -> None:
    """Adding `extra` keeps `linear1`, gives `extra` the kernel of `linear2`, and changes that."""
    small, large = case.build(use_extra=False), case.build(use_extra=True)
    assert_same(snapshot(large.linear1), snapshot(small.linear1))
    assert_same(snapshot(large.extra), snapshot(small.linear2))
    assert_differs(read(large.linear2.kernel), read(small.linear2.kernel))


@law(optional_layers())
def test_swapped_order_swaps_kernels(case: OptionalLayer) -> None:
    """Building `linear2` before `extra` swaps their kernels."""
    model, swapped = case.build(use_extra=True), case.build_in_order("linear1", "linear2", "extra")
    assert_same(snapshot(swapped["linear2"]), snapshot(model.extra))
    assert_same(snapshot(swapped["extra"]), snapshot(model.linear2))


@law(optional_layers(), layer_counts(), layer_counts(min_value=0, max_value=2), examples=13)
def test_values_depend_only_on_earlier_draws(case: OptionalLayer, before: int, after: int) -> None:
    """A layer's values depend on the keys drawn before it, not on its name or on later layers."""
    layers = case.build_in_order(*(f"layer{i}" for i in range(before + 1 + after)))
    rngs = nnx.Rngs(case.seed)
    for _ in range(2 * before):  # a kernel and a bias each
        rngs.params()
    alone = nnx.Linear(case.hidden, case.hidden, rngs=rngs)
    assert_same(snapshot(layers[f"layer{before}"]), snapshot(alone))


@law(warm_starts(), pinned=[REFERENCE_START], examples=8)
def test_other_seed_other_kernels(case: WarmStart) -> None:
    """Different seeds give different kernels, yet the same zero biases."""
    for one, other in zip(*(stack.layers for stack in case.build()), strict=False):
        assert_differs(read(one.kernel), read(other.kernel))
        assert_same([read(one.bias).tolist(), read(other.bias).tolist()], [[0] * case.features] * 2)


@law(seeds(), st.integers(1, 3), widths(), pinned=[(0, 1, 4)], examples=6)
def test_seeds_wrap_at_32_bits(seed: int, turns: int, width: int) -> None:
    """Seeds that differ by a multiple of 2**32 give the same layer, unless 64-bit mode is on."""
    one, other = (nnx.Linear(width, width, rngs=nnx.Rngs(s)) for s in (seed, seed + turns * 2**32))
    if config.jax_enable_x64:
        assert_differs(read(one.kernel), read(other.kernel))
    else:
        assert_same(snapshot(one), snapshot(other))


@law(warm_starts(), pinned=[REFERENCE_START, WarmStart(old=12)], examples=8)
def test_lists_keep_construction_order(case: WarmStart) -> None:
    """A list of layers indexes and iterates in construction order, also past ten layers."""
    stack, rngs = case.stack(case.old, case.seed), nnx.Rngs(case.seed)
    inputs = [len(case.x)] + [case.features] * (case.old - 1)
    expected = [snapshot(nnx.Linear(width, case.features, rngs=rngs)) for width in inputs]
    for layers in (stack.layers, nnx.merge(*nnx.split(stack)).layers):
        assert_same([snapshot(layer) for layer in layers], expected)
        assert_same([snapshot(layers[i]) for i in range(len(layers))], expected)
