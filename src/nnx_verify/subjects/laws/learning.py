"""The law that every Param can learn."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.assertions import CannotTell, NothingToCheck, reject
from nnx_verify.dataflow import Node, ancestors
from nnx_verify.flax_api import read_raw, write_raw
from nnx_verify.rounding import MOVES, computable
from nnx_verify.snapshots import is_inexact, on_host
from nnx_verify.subjects.calls import Arrays
from nnx_verify.subjects.checkpoints import by_path
from nnx_verify.subjects.contents import anywhere, distinct, is_under, variables
from nnx_verify.subjects.gradients import gradients, loss_weights
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.values import placed_like, uniform

IDLE_STEPS = 4  # with no Param waking, since stochastic depth may skip a layer for a while
RESTARTS = 16
CHOICES, AS_IT_IS = {"argmax", "sort", "top_k"}, MOVES | {"convert_element_type"}
UNUSED = "no output depends on this Param, so it is dead and never trains"
STUCK = "it starts dead and never trains: a factor of its gradient starts at zero and stays there"
CUT_OFF = "its gradient is always zero, so it is dead and never trains"


def every_param_trains(specimen: Specimen) -> None:
    """Within a few steps from its initial value, each Param gets a gradient."""
    model = specimen.builds.initial()
    asleep, idle = meant_to_train(specimen, model), 0
    if not (asleep and loss_weights(specimen.eager.results[0].outputs)):
        raise NothingToCheck("it takes a Param and an output of floats.")
    while asleep and idle < IDLE_STEPS:
        grads = by_path(gradients(specimen, model))
        woken = {path for path in asleep if is_nonzero(grads[path])}
        asleep, idle = asleep - woken, 0 if woken else idle + 1
        if asleep:
            rewrite(model, partial(stepped, grads))
            skip_draws(model, 1000)
        del grads
    if asleep:
        explain_sleep(specimen, model, asleep)


def meant_to_train(specimen: Specimen, model: Any) -> set[str]:
    held, untrained = variables(model, nnx.Param), specimen.subject.untrained
    empty = [each for each in untrained if not any(is_under(path, each) for path in held)]
    reject(dict.fromkeys(empty, "`untrained` names it, but it holds no Param"))
    exempt = {id(x) for path, x in held.items() if specimen.subject.is_untrained(path)}
    return {
        path
        for path, x in by_path(nnx.state(model, nnx.Param)).items()
        if is_inexact(x) and x.size and id(held.get(path.partition("[")[0])) not in exempt
    }


def explain_sleep(specimen: Specimen, model: Any, asleep: set[str]) -> None:
    """A Param may also get no gradient by chance, as an expert that no token was routed to."""
    program = specimen.eager.program

    def woken(model: Any, arrays: Arrays | None = None) -> set[str]:
        grads = by_path(gradients(specimen, model, arrays))
        return {path for path in asleep if is_nonzero(grads[path])}

    def nudged(path: str, x: Any) -> Any:
        is_dead_zero = path in asleep and not is_nonzero(x)
        return (uniform(x.shape, path) - 0.25) * 2e-3 if is_dead_zero else x

    if program:
        used = {node.label for node in ancestors(specimen.flow.outputs)}
        reject(dict.fromkeys(sorted(asleep - used), UNUSED))
    rewrite(model, nudged)
    reject(dict.fromkeys(sorted(woken(model)), STUCK))
    for restart in range(RESTARTS):
        model = specimen.fresh()
        rewrite(model, partial(with_other_signs, restart))
        skip_draws(model, 1000 * (restart + 1))
        if not (asleep := asleep - woken(model, specimen.eager.inputs[restart % 2])):
            return
    if program and program.routes:
        reached = {node.label for node in ancestors(specimen.flow.outputs, passes_gradients)}
        reached -= routers(specimen)
        if asleep <= reached:
            raise CannotTell(f"these inputs are never routed to {min(asleep)}. Give larger ones.")
        asleep -= reached
    reject(dict.fromkeys(sorted(asleep), CUT_OFF))


def routers(specimen: Specimen) -> set[str]:
    """The Params of the products that choose a route, which therefore see every input."""
    choices = [x for node in specimen.flow.live if node.name in CHOICES for x in node.operands]
    scores = ancestors(choices, lambda node: node.name != "dot_general")
    factors = [x for node in scores if node.name == "dot_general" for x in node.operands]
    return {node.label for node in ancestors(factors, lambda node: node.name in AS_IT_IS)}


def is_nonzero(x: Any) -> bool:
    return anywhere(lambda part: part != 0, x)


def passes_gradients(node: Node) -> bool:
    return node.name not in ("stop_gradient", "round", "sign", "floor") and is_inexact(node.value)


def rewrite(model: Any, change: Callable[[str, Any], Any]) -> None:
    """Gives each Param the values that `change` makes of its path and its own."""

    def changed(path: str, inner: Any, x: Any) -> Any:
        new = change(path + jax.tree_util.keystr(inner), x) if is_inexact(x) else x
        return x if new is x else placed_like(x, np.asarray(new, x.dtype))

    own = variables(model)
    for path, param in distinct(variables(nnx.state(model, nnx.Param))).items():
        values = jax.tree_util.tree_map_with_path(partial(changed, path), read_raw(param))
        write_raw(own[path], values)


def skip_draws(model: Any, number: int) -> None:
    for count in distinct(variables(model, nnx.RngCount)).values():
        old = read_raw(count)
        write_raw(count, placed_like(old, np.asarray(on_host(old) + np.uint32(number))))


def stepped(grads: dict[str, Any], path: str, x: Any) -> Any:
    """A step of Adam's size. Small values keep their sign, as a variance must."""
    old, usual = computable(x), 1 / math.sqrt(math.prod(x.shape[:-1]) or 1)
    step = 0.05 * np.where(old == 0, usual, np.abs(old))
    return old - step * np.nan_to_num(np.sign(computable(grads[path])))


def with_other_signs(restart: int, path: str, x: Any) -> Any:
    return computable(x) * np.sign(uniform(x.shape, f"{path} {restart}") - 0.5) if x.ndim > 1 else x
