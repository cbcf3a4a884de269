"""A Variable stays where it was placed, whatever is done with its model."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same
from nnx_verify.flax_api import (
    has,
    metadata,
    read,
    replace_by_pure_dict,
    to_pure_dict,
    use_mesh,
    write,
)
from nnx_verify.models.arrays import on_device
from nnx_verify.models.placement import Placement, splits
from nnx_verify.models.transforms.calls import Transform
from nnx_verify.models.transforms.programs import ModuleWith
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import values
from nnx_verify.strategies.placement import BY_METADATA, EXPLICIT, WAYS, placements
from nnx_verify.strategies.rows import Row
from nnx_verify.strategies.transforms import RUNNING, styles, transforms

SQUARE = np.arange(16, dtype=np.float32).reshape(4, 4)
EACH_WAY = 2 * len(WAYS)


def placed(placement: Placement, kind: Any = nnx.Param, times: float = 1) -> Any:
    return ModuleWith(held=placement.variable(kind, times * SQUARE))


def assert_placed(model: Any, placement: Placement, times: float = 1) -> None:
    assert_same(splits(model), {("held",): placement.split})
    assert_same(values(model), {("held",): times * SQUARE})


def updated(model: Any, target: Any, form: Callable[[Any], Any] = lambda state: state) -> Any:
    nnx.update(target, form(nnx.state(model)))
    return target


def through_pure_dict(model: Any, target: Any) -> Any:
    graphdef, state = nnx.split(target)
    replace_by_pure_dict(state, to_pure_dict(nnx.state(model)))
    return nnx.merge(graphdef, state)


COPIES: dict[str, Callable[[Any, Any], Any]] = {
    "clone": lambda model, _: nnx.clone(model),
    "deepcopy": lambda model, _: deepcopy(model),
    "merge": lambda model, _: nnx.merge(*nnx.split(model)),
    "update": updated,
    "pure dict": through_pure_dict,
}
if has("merge of pure dicts"):
    COPIES["update with arrays"] = lambda model, target: updated(model, target, to_pure_dict)


@law(placements(), st.booleans(), examples=EACH_WAY)
def test_variables_lie_as_declared(placement: Placement, made_earlier: bool) -> None:
    """Under its mesh, a new Variable lies as declared, also if its array was on one device."""
    array = on_device(SQUARE) if made_earlier else SQUARE
    with use_mesh(placement.mesh):
        assert_placed({"held": placement.variable(nnx.Param, array)}, placement)


@law(placements(), examples=EACH_WAY)
def test_copies_keep_the_placement(placement: Placement) -> None:
    """A copy by each route lies as the original does, and has the same metadata."""
    with placement.context():
        model = placed(placement)
        for copy in (route(model, placed(placement, times=0)) for route in COPIES.values()):
            assert_placed(copy, placement)
            assert_same(metadata(copy.held), metadata(model.held))


# These two decide for themselves where their arguments lie.
KEEPING = [name for name in RUNNING if name not in ("pmap", "shard_map")]


@law(
    placements(),
    each={name: Row(transforms(among=[name]), needs=[f"nnx.{name}"]) for name in KEEPING},
    examples=3,
)
def test_transforms_keep_the_placement(transform: Transform, placement: Placement) -> None:
    """After a transformed call, what it read, what it wrote and its result lie as before."""

    def f(a: Any, b: Any, x: Any) -> Any:
        write(b.held, read(b.held) + read(a.held))
        return x + read(b.held)

    with placement.context(), transform.style.defaults():
        a, b = placed(placement), placed(placement, nnx.BatchStat, 2)
        result = transform.around(f)(a, b, placement.put(SQUARE))
    assert_placed(a, placement)
    assert_placed(b, placement, 3)
    assert_placed({"held": result}, placement, 4)


@law(placements(), examples=6)
def test_gradients_lie_as_their_weights(placement: Placement) -> None:
    """The gradient of a placed Param lies as the Param does."""
    with placement.context():
        model = placed(placement)
    with use_mesh(placement.mesh):
        grads = nnx.grad(lambda model: (read(model.held) ** 2).sum())(model)
    assert_placed(grads, placement, 2)


@law(placements(explicit=[True]), styles(), examples=len(WAYS), needs=[EXPLICIT])
def test_eval_shape_keeps_an_explicit_placement(placement: Placement, style: Any) -> None:
    """On an explicit mesh, an abstract model's arrays are divided as the real one's are."""
    with placement.context(), style.defaults():
        model = nnx.eval_shape(lambda: placed(placement), **style.keywords)
    assert_same(splits(model), {("held",): placement.split})


@law(placements(by=list(WAYS)[1:]), examples=EACH_WAY - 2, needs=[BY_METADATA])
def test_abstract_model_lies_as_declared(placement: Placement) -> None:
    """`get_abstract_model` divides each array as its metadata says, in any of its forms."""
    _, state = nnx.get_abstract_model(lambda: placed(placement), placement.mesh)
    assert_same(splits(state), {("held",): placement.split})
