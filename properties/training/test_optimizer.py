"""`nnx.Optimizer` is Optax, applied in place to the Variables that `wrt` selects."""

from typing import Any

import jax
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_close, assert_same, refused
from nnx_verify.engine.observation import outcome
from nnx_verify.flax_api import (
    eager_sharding,
    graph_mode,
    graph_option,
    metadata,
    optimizer_step,
    read,
    read_raw,
    sharding_key,
    variable_type,
)
from nnx_verify.models.arrays import on_device
from nnx_verify.models.optax_rules import optax_rule
from nnx_verify.models.training import (
    Shelf,
    TrainedWeight,
    Trainee,
    by_weight,
    steered_rule,
    train_plainly,
)
from nnx_verify.plugin.declarations import law, observation
from nnx_verify.snapshots import leaves, snapshot
from nnx_verify.strategies.scalars import flags, numbers
from nnx_verify.strategies.training import optax_rules, trainees

LIGHT_RULES = st.sampled_from(["momentum", "clipped", "scheduled"])
TIED = Trainee((TrainedWeight(tied=True), TrainedWeight(place="child")))
MIXED = Trainee((TrainedWeight("LoRAParam", tag="tuned"), TrainedWeight()), wrt="LoRAParam")


def start(trainee: Trainee, rule: str, **options: Any) -> tuple[Any, Any]:
    model = trainee.build()
    return model, nnx.Optimizer(model, optax_rule(rule), wrt=trainee.filter(), **options)


def assert_trained(model: Any, optimizer: Any, trainee: Trainee, rule: str, steps: int) -> None:
    params, state = train_plainly(trainee, rule, steps)
    assert_close(snapshot(model), snapshot(trainee.holding(params)))
    assert_close(by_weight(optimizer.opt_state), by_weight(state))
    assert_same(int(read(optimizer.step)), steps)


@law(trainees(), optax_rules(), st.integers(0, 3), examples=16, pinned=[(TIED, "clipped", 2)])
def test_equals_optax(trainee: Trainee, rule: str, steps: int) -> None:
    """Steps move the selected weights and the state as Optax does, and nothing else."""
    model, optimizer = start(trainee, rule)
    variables = [id(variable) for _, variable in leaves(model)]
    for step in range(1, steps + 1):
        optimizer_step(optimizer, model, trainee.grads(step))
    assert_trained(model, optimizer, trainee, rule, steps)
    assert [id(variable) for _, variable in leaves(model)] == variables, "Variables were replaced"


@law(LIGHT_RULES, trainees(), examples=3)
def test_jitted_training_equals_optax(rule: str, trainee: Trainee) -> None:
    """A jitted step, with gradients from `nnx.grad`, trains as Optax does and is traced once."""
    traces: list[None] = []

    def loss(model: Any, slopes: Any) -> Any:
        weights = by_weight(model)
        return sum((weights[name][0] * slope).sum() for name, slope in slopes.items())

    @nnx.jit
    def train(model: Any, optimizer: Any, slopes: Any) -> None:
        traces.append(None)
        grads = nnx.grad(loss, argnums=nnx.DiffState(0, trainee.filter()))(model, slopes)
        optimizer_step(optimizer, model, grads)

    model, optimizer = start(trainee, rule)
    for step in (1, 2):
        train(model, optimizer, trainee.selected(step))
    assert_trained(model, optimizer, trainee, rule, 2)
    assert_same(len(traces), 1)


@law(LIGHT_RULES, st.sampled_from(["clone", "merge", "update"]), trainees(), examples=6)
def test_training_resumes(rule: str, via: str, trainee: Trainee) -> None:
    """Training goes on as before in a clone, a merge, or a fresh pair given the saved state."""
    pair = start(trainee, rule)
    optimizer_step(pair[1], pair[0], trainee.grads(1))
    if via == "update":
        saved, pair = nnx.state(pair), start(trainee, rule)
        nnx.update(pair, saved)
    else:
        pair = nnx.clone(pair) if via == "clone" else nnx.merge(*nnx.split(pair))
    optimizer_step(pair[1], pair[0], trainee.grads(2))
    assert_trained(*pair, trainee, rule, 2)


@law(trainees(dtypes=st.sampled_from(["bfloat16", "float32"])), examples=4)
def test_steps_keep_dtypes(trainee: Trainee) -> None:
    """A step leaves the dtype of each weight, and of the optimizer's state, as it was."""
    model, optimizer = start(trainee, "momentum")
    before = {path: read(leaf).dtype for path, leaf in leaves((model, optimizer))}
    optimizer_step(optimizer, model, trainee.grads(1))
    assert_same({path: read(leaf).dtype for path, leaf in leaves((model, optimizer))}, before)


@law(trainees(), numbers(), examples=4, needs=["nnx.Optimizer.update(**kwargs)"])
def test_extra_arguments_reach_optax(trainee: Trainee, rate: float) -> None:
    """Keyword arguments of `update`, numbers and States alike, reach the Optax rule."""
    model = trainee.build()
    optimizer = nnx.Optimizer(model, steered_rule(), wrt=trainee.filter())
    optimizer_step(optimizer, model, trainee.grads(1), rate=rate, drift=trainee.grads(2))
    before, grads, drift = (trainee.selected(seed) for seed in range(3))
    after = {name: before[name] + (rate * grads[name] + drift[name]) for name in before}
    assert_close(snapshot(model), snapshot(trainee.holding(after)))


@law(trainees(), examples=4, needs=["nnx.Optimizer.update() -> updates"])
def test_update_returns_the_updates(trainee: Trainee) -> None:
    """`update` returns what it added to the selected weights."""
    model, optimizer = start(trainee, "sgd")
    updates = optimizer.update(model, trainee.grads(1))
    assert_close(by_weight(updates), {k: [-0.5 * g] for k, g in trainee.selected(1).items()})


@law(
    LIGHT_RULES, flags(), trainees(tied=st.just(False)), examples=4, needs=["nnx.Optimizer(graph)"]
)
def test_tree_mode_equals_optax(rule: str, by_argument: bool, trainee: Trainee) -> None:
    """In tree mode, ambient or asked for, a model without sharing trains as in graph mode."""
    with graph_mode(by_argument):
        model, optimizer = start(trainee, rule, **graph_option(False if by_argument else None))
        for step in (1, 2):
            optimizer.update(model, trainee.grads(step))
    assert_trained(model, optimizer, trainee, rule, 2)


@law(flags(), trainees(tied=st.just(True)), examples=4, needs=["nnx.Optimizer(graph)"])
def test_graph_argument_beats_the_ambient_mode(grads_as_model: bool, trainee: Trainee) -> None:
    """With `graph=True` tied weights train in ambient tree mode; `graph=False` refuses them."""
    grads = trainee.build(1) if grads_as_model else trainee.grads(1)
    with graph_mode(False):
        model, optimizer = start(trainee, "clipped", graph=True)
        optimizer.update(model, grads)
    assert_trained(model, optimizer, trainee, "clipped", 1)
    with refused(ValueError, "shared references"):
        start(trainee, "sgd", graph=False)


@law(trainees(), flags(), examples=6, needs=["nnx.ModelAndOptimizer"])
def test_model_and_optimizer_equals_optax(trainee: Trainee, by_default: bool) -> None:
    """`ModelAndOptimizer` trains the model that it holds, by default all its Params."""
    trainee = Trainee(trainee.weights) if by_default else trainee
    model, options = trainee.build(), {} if by_default else {"wrt": trainee.filter()}
    optimizer = nnx.ModelAndOptimizer(model, steered_rule(), **options)
    optimizer.update(trainee.grads(1), rate=0.0, drift=trainee.grads(2))
    after = jax.tree.map(lambda p, d: p + d, trainee.selected(), trainee.selected(2))
    assert_close(snapshot(model), snapshot(trainee.holding(after)))
    assert optimizer.model is model


@law(trainees(), examples=4, needs=["nnx.OptState"])
def test_state_is_opt_state_with_the_weights_metadata(trainee: Trainee) -> None:
    """All of an optimizer's state is OptState, and each slot has the metadata of its weight."""
    model, optimizer = start(trainee, "injected")
    slots = nnx.Optimizer(model, optax_rule("momentum"), wrt=trainee.filter()).opt_state
    for path, leaf in leaves((optimizer.step, optimizer.opt_state, slots)):
        assert isinstance(leaf, nnx.OptState), f"{path} is a {type(leaf).__name__}"
    tags = {path[-1]: metadata(leaf).get("tag") for path, leaf in leaves(model)}
    got = {path[-1]: metadata(leaf).get("tag") for path, leaf in leaves(slots)}
    assert_same(got, {name: tags[name] for name in trainee.selected()})


@law(st.sampled_from([None, ("rows",), (None,)]), needs=["nnx.Param(optimizer_sharding)"])
def test_slots_are_sharded_as_asked(override: tuple[str | None] | None) -> None:
    """A slot is sharded as its weight is, or as `optimizer_sharding` says; the weight stays."""
    asked = {sharding_key(): ("columns",)} | ({"optimizer_sharding": override} if override else {})
    model = Shelf()
    with eager_sharding(False):
        model.p0 = nnx.Param(on_device([1, 2, 3]), **asked)
        optimizer = nnx.Optimizer(model, optax_rule("momentum"), wrt=nnx.Param)
    ((_, slot),) = leaves(optimizer.opt_state)
    assert_same(metadata(slot), {sharding_key(): override or ("columns",)})
    assert_same(metadata(model.p0), asked)


@law(needs=["nnx.ModelAndOptimizer"])
def test_the_old_interface_is_refused() -> None:
    """Code written before 0.11 gets an error that points to `ModelAndOptimizer`."""
    model, optimizer = start(Trainee(), "sgd")
    with refused(TypeError, "ModelAndOptimizer"):
        nnx.Optimizer(model, optax_rule("sgd"))
    with refused(TypeError, "ModelAndOptimizer"):
        optimizer.update(Trainee().grads(1))
    with refused(AttributeError, "ModelAndOptimizer"):
        _ = optimizer.model


@observation(["sgd", "adamw", "injected"])
def test_state_layout(rule: str) -> dict[Any, Any]:
    """The paths, types and dtypes in an optimizer's state, which checkpoints store."""
    state = nnx.state(start(MIXED, rule)[1])
    return {path: f"{variable_type(x).__name__} {read(x).dtype}" for path, x in leaves(state)}


@observation(impact="minor")
def test_slot_metadata() -> dict[Any, Any]:
    """The metadata that an optimizer's slots carry."""
    slots = start(MIXED, "momentum")[1].opt_state
    return {path[-1]: sorted(metadata(slot)) for path, slot in leaves(slots)}


@observation(impact="loud")
def test_calling_conventions() -> dict[str, Any]:
    """Which ways to build and step an optimizer work, and what `update` returns."""
    model, optimizer = start(MIXED, "sgd")
    grads, tx = MIXED.grads(1), optax_rule("sgd")
    return {
        "no wrt": outcome(lambda: type(nnx.Optimizer(model, tx)).__name__),
        "positional wrt": outcome(lambda: type(nnx.Optimizer(model, tx, nnx.Param)).__name__),
        "update(grads)": outcome(lambda: type(optimizer.update(grads)).__name__),
        "update(model, grads)": outcome(lambda: type(optimizer.update(model, grads)).__name__),
        "model attribute": hasattr(optimizer, "model"),
    }


@observation(["every Param", "none", "arrays", "model"], impact="loud")
def test_gradients_in_other_forms(form: str) -> dict[str, Any]:
    """What a step does with gradients that are not the State which `wrt` selects."""
    model, optimizer = start(MIXED, "sgd")
    grads = {
        "every Param": nnx.state(MIXED.build(1), nnx.Param),
        "none": nnx.State({}),
        "arrays": nnx.State(MIXED.selected(1)),
        "model": MIXED.build(1),
    }[form]
    optimizer_step(optimizer, model, grads)
    return {"p0": read(model.p0), "p1": read(model.p1)}


@observation(["on_get_value", "on_set_value"])
def test_steps_on_hooked_weights(hook: str) -> dict[str, Any]:
    """What two steps store in a weight whose hook doubles its value, and in its momentum."""
    model = Shelf()
    model.p0 = nnx.Param(on_device([1, 2, 3]), **{hook: lambda _, value: 2 * value})
    optimizer = nnx.Optimizer(model, optax_rule("momentum"), wrt=nnx.Param)
    for _ in range(2):
        grads = jax.tree.map(lambda _: on_device([1, 1, 1]), nnx.state(model, nnx.Param))
        optimizer_step(optimizer, model, grads)
    slots = [read_raw(slot) for _, slot in leaves(optimizer.opt_state)]
    return {"weight": read_raw(model.p0), "momentum": slots[0]}
