"""`nnx.TrainState` is Optax over a State, with nothing changed in place."""

from typing import Any

import jax
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_close, assert_same, refused
from nnx_verify.flax_api import read, write
from nnx_verify.models.arrays import on_device
from nnx_verify.models.optax_rules import optax_rule
from nnx_verify.models.training import Trainee, by_weight, train_plainly
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import is_array, values
from nnx_verify.strategies.scalars import flags, numbers
from nnx_verify.strategies.training import trainees


class StateWithRest(nnx.TrainState):
    rest: Any


class Accumulator(nnx.Module):
    def __init__(self) -> None:
        self.scale = nnx.Param(on_device([1, 2, 3]))
        self.total = nnx.BatchStat(on_device([1, 1, 1]))

    def __call__(self, x: float) -> Any:
        write(self.total, read(self.total) + x * read(self.scale))
        return read(self.total)


@law(st.sampled_from(["momentum", "scheduled"]), st.sampled_from([None, 7]), trainees(), examples=4)
def test_equals_optax(rule: str, first_step: int | None, trainee: Trainee) -> None:
    """`apply_gradients` gives Optax's weights and state, counts from `step` and sets fields."""
    graphdef, params, _ = nnx.split(trainee.build(), trainee.filter(), ...)
    options = {} if first_step is None else {"step": first_step}
    first = StateWithRest.create(graphdef, params=params, tx=optax_rule(rule), rest=0, **options)
    last = first.apply_gradients(trainee.grads(1)).apply_gradients(trainee.grads(2), rest=1)
    expected = train_plainly(trainee, rule, 2)
    assert_close(by_weight(last.params), by_weight(expected[0]))
    assert_close(by_weight(last.opt_state), by_weight(expected[1]))
    assert_same((int(last.step), last.rest, first.rest), ((first_step or 0) + 2, 1, 0))
    assert_same(by_weight(first.params), by_weight(trainee.selected()))


@law(numbers(), flags(), flags(), examples=4)
def test_apply_calls_the_model(x: float, params_by_name: bool, rest_by_name: bool) -> None:
    """`apply` runs the model on States given as such or by name; other fields are refused."""
    model = Accumulator()
    graphdef, params, rest = nnx.split(Accumulator(), nnx.Param, ...)
    state = StateWithRest.create(graphdef, params=params, tx=optax_rule("sgd"), rest=rest)
    call = state.apply("params" if params_by_name else params, "rest" if rest_by_name else rest)
    output, (_, after) = call(x)
    assert_same(output, model(x))
    assert_same(values(after), values(model))
    with refused(TypeError, "State"):
        state.apply("step")


@law(trainees(), examples=2)
def test_is_a_pytree_of_its_arrays(trainee: Trainee) -> None:
    """A plain TrainState survives flattening, and a step keeps its type and its structure."""
    graphdef, params, _ = nnx.split(trainee.build(), trainee.filter(), ...)
    first = nnx.TrainState.create(graphdef, params=params, tx=optax_rule("momentum"))
    arrays, structure = jax.tree.flatten(first)
    assert all(map(is_array, arrays))
    last = jax.tree.unflatten(structure, arrays).apply_gradients(trainee.grads(1))
    assert type(last) is nnx.TrainState and jax.tree.structure(last) == structure
    assert_close(by_weight(last.params), by_weight(train_plainly(trainee, "momentum", 1)[0]))
    assert_same([int(first.step), int(last.step)], [0, 1])
