"""Every rule that the installed Optax exports, by name, and some that combine several."""

import inspect
from collections.abc import Callable
from functools import cache, partial
from types import FunctionType
from typing import Any

import jax
import optax
from optax import contrib


def is_first(tree: Any) -> Any:
    """An Optax mask for the weight p0."""
    return jax.tree_util.tree_map_with_path(lambda path, _: "'p0'" in str(path), tree)


def loss_of(weights: Any) -> Any:
    return sum((x * x).sum() for x in jax.tree.leaves(weights)) / 2


def per_weight(value: Any) -> Callable[[Any], Any]:
    return lambda weights: jax.tree.map(lambda _: value, weights)


def momentum() -> Any:
    return optax.sgd(0.5, momentum=0.75)


# Between them, these read the weights, couple them, count steps and nest their state.
COMBINED: dict[str, Callable[[], Any]] = {
    "sgd": lambda: optax.sgd(0.5),
    "momentum": lambda: optax.sgd(0.5, momentum=0.75, nesterov=True),
    "adamw": lambda: optax.adamw(0.25, weight_decay=0.5),
    "clipped": lambda: optax.chain(optax.clip_by_global_norm(0.5), momentum()),
    "scheduled": lambda: optax.chain(optax.add_decayed_weights(0.5), optax.sgd(lambda n: n - 0.5)),
    "injected": lambda: optax.inject_hyperparams(optax.sgd)(learning_rate=0.5),
    "masked": lambda: optax.masked(momentum(), is_first),
    "accumulated": lambda: optax.MultiSteps(optax.sgd(0.5), 2).gradient_transformation(),
}
# A value for each argument that some export requires, or that wakes a part of its state.
NUMBERS = "learning_rate step_size clipping max_delta threshold max_norm decay eta gamma"
COUNTS = "every_k_schedule max_consecutive_errors max_backtracking_steps max_linesearch_steps"
RULES = "inner opt optimizer adv_optimizer base_optimizer tx"
ARGUMENTS: dict[str, Callable[[], Any]] = {
    **dict.fromkeys(NUMBERS.split(), lambda: 0.25),
    **dict.fromkeys([*COUNTS.split(), "min_dim_size_to_factor", "memory_size"], lambda: 2),
    **dict.fromkeys(RULES.split(), momentum),
    **dict.fromkeys(["mask", "freeze_mask"], lambda: is_first),
    **dict.fromkeys(["key", "seed"], lambda: 0),
    **dict.fromkeys(["l2_norm_clip", "noise_multiplier"], lambda: 0.5),
    "transforms": lambda: {True: momentum(), False: optax.adam(0.25)},
    "param_labels": lambda: is_first,
    "should_transform_fn": lambda: lambda step, **_: step % 2 == 0,
    "step_size_fn": lambda: lambda step: step - 0.5,
    "measure": lambda: lambda updates: updates,
    "weight_dimension_numbers": lambda: per_weight(contrib.MuonDimensionNumbers()),
    "measure_name": lambda: "updates",
    "measures": lambda: {"loss": loss_of},
    "f": lambda: lambda updates, weights: jax.tree.map(lambda u, w: u * w, updates, weights),
    "inner_factory": lambda: optax.adam,
}
WAKING = {
    "learning_rate",
    "key",
    "min_dim_size_to_factor",
    "memory_size",
    "weight_dimension_numbers",
}
VARIADIC = {
    "chain": lambda: [optax.scale_by_adam(), momentum()],
    "named_chain": lambda: [("scaled", optax.scale_by_adam()), ("moved", momentum())],
}
UNFIT = {"lookahead"}  # it wants two copies of the weights, in a class of its own
NEED_THE_LOSS = (".lbfgs", "linesearch", "polyak", "momo", "plateau", "sophia")
NEED_EXAMPLES = ("dpsgd", "differentially_private")


def is_factory(name: str, value: Any) -> bool:
    if name.startswith("_"):
        return False
    if not isinstance(value, FunctionType | partial):  # a type alias may have no signature
        return inspect.isclass(value) and hasattr(value, "gradient_transformation")
    result = str(inspect.signature(value).return_annotation)
    # A few have no annotation, and are known by what they take.
    takes = inspect.signature(value).parameters.keys() & {"learning_rate", "measures", "factored"}
    return "GradientTransformation" in result or bool(takes)


@cache
def exports() -> dict[str, Any]:
    return {
        f"{module.__name__}.{name}": value
        for module in (optax, contrib)
        for name, value in sorted(vars(module).items())
        if is_factory(name, value) and name not in UNFIT
    }


def missing_arguments(name: str) -> set[str]:
    """What a new export requires and the table lacks."""
    return arguments_of(exports()[name]) - ARGUMENTS.keys()


def arguments_of(factory: Any) -> set[str]:
    return {
        name
        for name, each in inspect.signature(factory).parameters.items()
        if name in WAKING or each.default is each.empty
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def optax_rule(name: str) -> Any:
    if name in COMBINED:
        return COMBINED[name]()
    factory, parts = exports()[name], VARIADIC.get(name.rpartition(".")[2], list)()
    rule = factory(*parts, **{each: ARGUMENTS[each]() for each in arguments_of(factory)})
    return rule(learning_rate=0.25) if callable(rule) else rule


def needs_the_loss(name: str) -> bool:
    return any(word in name for word in NEED_THE_LOSS)


def step_arguments(name: str, weights: Any) -> tuple[Any, dict[str, Any]]:
    """The gradients of `loss_of`, which equal the weights, and what else this rule asks for."""
    if any(word in name for word in NEED_EXAMPLES):
        return jax.tree.map(lambda x: x[None], weights), {}
    if not needs_the_loss(name):
        return weights, {}
    if "sophia" in name:
        return weights, {"obj_fn": loss_of}
    return weights, {"value": loss_of(weights), "grad": weights, "value_fn": loss_of}
