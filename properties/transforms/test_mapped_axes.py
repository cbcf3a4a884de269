"""`vmap`, `pmap` and `scan` equal a Python loop over their axes."""

from contextlib import nullcontext
from typing import Any

import jax
import numpy as np
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same, refused, unless_refused
from nnx_verify.flax_api import read, write
from nnx_verify.models.arrays import on_device
from nnx_verify.models.transforms.calls import Transform
from nnx_verify.models.transforms.mapped_steps import MappedStep
from nnx_verify.models.transforms.meshes import devices
from nnx_verify.models.transforms.outlines import outline, traced
from nnx_verify.models.transforms.programs import ModuleWith, held, hold
from nnx_verify.models.transforms.styles import Style
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.transforms import python_loop
from nnx_verify.strategies.rows import Row
from nnx_verify.strategies.transforms import (
    WITHOUT_UPDATES,
    holders,
    mapped_steps,
    styles,
    transforms,
)

ROWS = np.float32([[1, 2, 3], [4, 5, 6]])


@law(
    each={
        "vmap": Row(mapped_steps(transform="vmap"), examples=18),
        "pmap": Row(mapped_steps(transform="pmap"), examples=6),
        "scan": Row(mapped_steps(transform="scan", modes=["updates"]), examples=20),
        "scan_without_updates": Row(
            mapped_steps(transform="scan", modes=WITHOUT_UPDATES),
            examples=12,
            needs=["nnx.scan without updates"],
        ),
    }
)
def test_equals_the_python_loop(case: MappedStep) -> None:
    """Results and state are the loop's, whichever axis each Variable, argument and result has."""
    # Without graph updates, scan may refuse a write to what it broadcasts, but not drop it.
    refusable = case.transform == "scan" and case.total is None and case.writes_total
    with unless_refused(ValueError, "Broadcast .* was mutated") if refusable else nullcontext():
        assert_same(case.transformed(), python_loop(case, case.start()))


@law(styles(transform="scan"), holders(), st.sampled_from([0, 1]), examples=6)
def test_scan_stacks_layers_by_default(style: Style, holder: str, reverse: int) -> None:
    """Left to its defaults, `scan` carries its first argument and slices the second on axis 0."""

    def step(carry: Any, layer: Any) -> Any:
        weight = held(layer)
        write(weight, read(weight) + carry)
        return read(weight), carry

    layers = hold(holder, nnx.Param(on_device(ROWS)))
    with style.defaults():
        scanned = style.apply(nnx.scan, step, **({"reverse": True} if reverse else {}))
        last, seen = scanned(on_device([0, 0, 0]), layers)
    order = slice(None, None, -1 if reverse else 1)
    sums = np.cumsum(ROWS[order], 0)[order]
    assert_same([last, seen, read(held(layers))], [ROWS.sum(0), sums - ROWS, sums])


@law(styles(transform="scan"), st.integers(0, 1), holders(), examples=6)
def test_scan_with_only_a_carry_returned(style: Style, carry_at: int, holder: str) -> None:
    """With `out_axes=Carry` the result is the last carry, wherever that stands in `in_axes`."""
    order = slice(None, None, -1 if carry_at else 1)

    def step(*args: Any) -> Any:
        carry, x = args[order]
        write(held(carry), 2 * read(held(carry)) + x)
        return carry

    carry = hold(holder, nnx.Param(on_device([0, 0, 0])))
    with style.defaults():
        scanned = style.apply(nnx.scan, step, in_axes=(nnx.Carry, 0)[order], out_axes=nnx.Carry)
        last = scanned(*(carry, on_device(ROWS))[order])
    assert_same(
        [held(last) is held(carry), read(held(last)), read(held(carry))],
        [True, *[2 * ROWS[0] + ROWS[1]] * 2],
    )


@law(st.sampled_from(["array", "module"]), st.sampled_from([0, 1]), examples=4)
def test_scan_stacks_what_each_step_adds(carried: str, axis: int) -> None:
    """A Variable that each step adds to a module comes out stacked, whatever the carry is."""

    def step(model: Any, carry: Any, x: Any) -> Any:
        model.seen = nnx.Intermediate(x * read(model.weight))
        return carry

    model = ModuleWith(weight=nnx.Param(on_device(2)))
    carry = ModuleWith(held=nnx.Param(on_device(0))) if carried == "module" else on_device(0)
    axes = nnx.StateAxes({nnx.Intermediate: axis, ...: nnx.Carry})
    nnx.scan(step, in_axes=(axes, nnx.Carry, 0), out_axes=nnx.Carry)(model, carry, on_device(ROWS))
    assert_same(read(model.seen), np.moveaxis(2 * ROWS, 0, axis))


@law(
    transforms(among=["vmap", "pmap"], modes=WITHOUT_UPDATES),
    st.sampled_from([0, 1, None]),
    examples=8,
    needs=["nnx.prefix"],
)
def test_keyword_arguments_are_mapped_on_axis_zero(transform: Transform, axis: int | None) -> None:
    """Without graph updates, as in JAX, `in_axes` does not reach arguments passed by name."""
    rows = ROWS[: len(devices())]

    def f(x: Any, model: Any) -> None:
        write(model.held, read(model.held) + x)

    model = ModuleWith(held=nnx.Param(on_device(rows)))
    x = rows[0] if axis is None else np.moveaxis(rows, 0, axis)
    with transform.style.defaults():
        transform.style.apply(getattr(nnx, transform.name), f, in_axes=axis)(x, model=model)
    assert_same(read(model.held), rows + (rows[0] if axis is None else rows))


@law(transforms(among=["vmap", "pmap"]), examples=6)
def test_collectives_reach_the_state(transform: Transform) -> None:
    """A sum over `axis_name` can be stored in a Variable that all members share."""
    rows = ROWS[: len(devices())]

    def f(model: Any, x: Any) -> None:
        write(model.held, jax.lax.psum(x, "members"))

    model = ModuleWith(held=nnx.BatchStat(on_device([0, 0, 0])))
    with transform.style.defaults():
        lift = getattr(nnx, transform.name)
        transform.style.apply(lift, f, in_axes=(None, 0), axis_name="members")(model, rows)
    assert_same(read(model.held), rows.sum(0))


@law(styles(), examples=6)
def test_vmap_refuses_to_share_what_differs(style: Style) -> None:
    """Writing each member's own value to a Variable that all of them share is an error."""
    model = ModuleWith(held=nnx.BatchStat(on_device([0, 0, 0])))
    with style.defaults(), refused(ValueError, "axis spec None but output was batched"):
        style.apply(nnx.vmap, lambda m, x: write(m.held, x), in_axes=(None, 0))(model, ROWS)
    assert_same(read(model.held), np.zeros(3, np.float32))


@law(transforms(among=["vmap", "scan"]), st.sampled_from([0, 1]), examples=4)
def test_each_member_draws_from_its_own_key(transform: Transform, calls: int) -> None:
    """Mapped over stacked streams, each member draws what its own stream would."""

    def draw(rngs: Any) -> Any:
        return jax.random.key_data(rngs.noise())

    keys = np.uint32([[0, 1], [0, 2]])
    singles = [nnx.Rngs(noise=jax.random.wrap_key_data(key)) for key in keys]
    stacked = nnx.Rngs(noise=jax.random.wrap_key_data(keys[0]))
    write(stacked.noise.key, jax.random.wrap_key_data(keys))
    write(stacked.noise.count, on_device([0, 0], np.uint32))
    with transform.style.defaults():
        lift = getattr(nnx, transform.name)
        mapped = transform.style.apply(lift, draw, in_axes=(0,), out_axes=0)
        for _ in range(1 + calls):
            assert_same(mapped(stacked), np.stack([draw(single) for single in singles]))


@law(
    styles(modes=["updates", "graph"]),
    st.sampled_from(["vmap", "pmap", "scan"]),
    holders(),
    examples=9,
)
def test_consistent_aliases_stay_shared(style: Style, transform: str, holder: str) -> None:
    """A Variable that two arguments share, on the same axis, is one Variable inside and after."""

    def f(a: Any, b: Any) -> Any:
        assert held(a) is held(b)
        return read(held(a))

    def run() -> Any:
        shared = nnx.Param(on_device(np.ones((1, 1))))
        pair = ModuleWith(held=shared), hold(holder.replace("buffered", "module"), shared)
        before = outline(pair)
        style.apply(getattr(nnx, transform), f, in_axes=(1, 1), out_axes=0)(*pair)
        assert_same(outline(pair), before)

    with style.defaults():
        traced(run)
