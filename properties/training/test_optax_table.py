"""`nnx.Optimizer` with every rule that Optax exports, on one device and on a mesh."""

from dataclasses import replace
from typing import Any

from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_close, assert_same
from nnx_verify.flax_api import has
from nnx_verify.models.arrays import on_device
from nnx_verify.models.optax_rules import arguments_of, exports, needs_the_loss, optax_rule
from nnx_verify.models.optax_runs import (
    WEIGHTS,
    held_by,
    nnx_start,
    nnx_step,
    plain_start,
    plain_step,
)
from nnx_verify.models.placement import Placement, splits
from nnx_verify.models.training import Shelf
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import arrays_in
from nnx_verify.strategies.placement import WAYS, placements
from nnx_verify.strategies.rows import Row


def family_of(name: str) -> str:
    if "contrib" in name:
        return "contrib"
    if "scale" in name:
        return "scalings"
    return "optimizers" if "learning_rate" in arguments_of(exports()[name]) else "others"


def families() -> dict[str, Row]:
    """Few enough rules in each for its examples to show them all."""
    found: dict[str, list[str]] = {}
    for name in exports():
        if has("nnx.Optimizer.update(**kwargs)") or not needs_the_loss(name):
            found.setdefault(family_of(name), []).append(name)
    return {key: Row(st.sampled_from(names), examples=len(names)) for key, names in found.items()}


def has_slots_of_other_shapes(rule: str) -> bool:
    slots = arrays_in(plain_start(rule, on_device)["state"])
    return any(x.shape != (4, 4) for path, x in slots.items() if WEIGHTS.keys() & path)


@law(each=families())
def test_equals_optax(rule: str) -> None:
    """Each rule that Optax exports moves the weights and its state as it does with no NNX."""
    plain = plain_start(rule, on_device)
    pair = nnx_start(rule, lambda x: nnx.Param(on_device(x)))
    for _ in range(2):
        plain = plain_step(rule, **plain)
        nnx_step(rule, *pair)
        assert_close(held_by(*pair), arrays_in(plain))


def divided_in(tree: Any) -> dict[Any, Any]:
    return {path: split for path, split in splits(tree).items() if any(split)}


def assert_divided_alike(got: dict[Any, Any], expected: dict[Any, Any]) -> None:
    """Metadata may also divide a slot that Optax leaves whole."""
    divided = divided_in(expected)
    assert_same({path: split for path, split in splits(got).items() if path in divided}, divided)


@law(placements(), each=families())
def test_equals_optax_on_a_mesh(rule: str, placement: Placement) -> None:
    """However the weights were placed, they and the state have Optax's values and placement."""

    @nnx.jit
    def step_both(plain: Any, model: Any, optimizer: Any) -> Any:
        plain = plain_step(rule, **plain)
        nnx_step(rule, model, optimizer)
        return plain

    with placement.context():
        plain = plain_start(rule, placement.put)
        pair = nnx_start(rule, lambda x: placement.variable(nnx.Param, x))
        assert_divided_alike(held_by(*pair), arrays_in(plain))
        divided = divided_in(plain)
        after = arrays_in(step_both(plain, *pair))
    assert_close(held_by(*pair), after)
    # Where an array ends up that began whole, or has another shape, is the compiler's choice.
    assert_divided_alike(held_by(*pair), {at: after[at] for at in divided if after[at].ndim == 2})


@law(
    placements(by=[way for way in WAYS if way != "sharding"]),  # names need a current mesh
    st.sampled_from([(None, "rows"), ("rows", "cols")]),
    examples=2 * len(WAYS),
    needs=["nnx.Param(optimizer_sharding)"],
)
def test_state_lies_as_optimizer_sharding_says(placement: Placement, axes: Any) -> None:
    """With `optimizer_sharding`, a new slot lies as that says, and its weight as declared."""
    model = Shelf()
    with placement.context():
        model.p0 = placement.variable(nnx.Param, WEIGHTS["p0"], optimizer_sharding=axes)
        optimizer = nnx.Optimizer(model, optax_rule("momentum"), wrt=nnx.Param)
        assert_same([*splits(optimizer.opt_state).values()], [replace(placement, axes=axes).split])
    assert_same(splits(model), {("p0",): placement.split})
