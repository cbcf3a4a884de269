"""Laws about gradients and optimizer steps."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx

from nnx_verify.assertions import CannotTell, NothingToCheck, assert_same, differences, reject
from nnx_verify.dataflow import Run, ancestors, widened
from nnx_verify.flax_api import optimizer_step, read_raw, write_raw
from nnx_verify.rounding import computable
from nnx_verify.snapshots import is_inexact, path_text
from nnx_verify.subjects.checkpoints import by_path
from nnx_verify.subjects.contents import (
    anywhere,
    contents,
    distinct,
    is_under,
    values_of,
    variables,
)
from nnx_verify.subjects.gradients import gradients, loss_of, loss_weights
from nnx_verify.subjects.laws.building import layout
from nnx_verify.subjects.programs import Program
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.values import is_continuous, placed_like, uniform

IDLE_STEPS = 4  # with no Param waking, since stochastic depth may skip a layer for a while
RESTARTS = 16


def gradients_are_finite(specimen: Specimen) -> None:
    """`nnx.grad` gives each Param a finite gradient of its own shape and dtype."""
    for model, when in [
        (specimen.fresh(), ""),
        (specimen.builds.initial(), "at the initial weights"),
    ]:
        grads = gradients(specimen, model)
        assert_same(layout(grads), layout(nnx.state(model, nnx.Param)), "in the gradients")
        broken = [
            p for p, x in by_path(grads).items() if anywhere(lambda part: ~np.isfinite(part), x)
        ]
        reject(dict.fromkeys(broken, "the gradient is not finite"), when)
        del grads


def every_param_trains(specimen: Specimen) -> None:
    """Within a few steps from its initial value, each Param gets a gradient."""
    model, untrained = specimen.builds.initial(), specimen.subject.untrained
    params = by_path(nnx.state(model, nnx.Param))
    reject(
        {
            each: "`untrained` names it, but it holds no Param"
            for each in untrained
            if not any(is_under(path, each) for path in [*params, *variables(model, nnx.Param)])
        }
    )
    exempt = {
        id(x)
        for path, x in variables(model).items()
        if any(is_under(path, each) for each in untrained)
    }
    untrained = [*untrained, *(path for path, x in variables(model).items() if id(x) in exempt)]
    asleep = {
        p
        for p, x in params.items()
        if is_inexact(x)
        and x.size
        and not any(is_under(p.partition("[")[0], each) for each in untrained)
    }
    if not (asleep and loss_weights(specimen.eager.results[0].outputs)):
        raise NothingToCheck("it takes a Param and an output of floats.")
    idle = 0
    while asleep and idle < IDLE_STEPS:
        grads = by_path(gradients(specimen, model))
        woken = awake(grads) & asleep
        asleep, idle = asleep - woken, 0 if woken else idle + 1
        if asleep:
            rewrite(model, partial(stepped, grads))
        del grads
    if asleep:
        explain_sleep(specimen, model, asleep)


def awake(grads: dict[str, Any]) -> set[str]:
    return {path for path, x in grads.items() if anywhere(lambda part: part != 0, x)}


def rewrite(model: Any, change: Callable[[str, Any], Any]) -> None:
    """Gives each Param other values, and each random stream other draws."""
    for path, param in distinct(variables(nnx.state(model, nnx.Param))).items():

        def changed(inner: Any, x: Any, path: str = path) -> Any:
            new = change(path + jax.tree_util.keystr(inner), x) if is_inexact(x) else x
            return x if new is x else placed_like(x, np.asarray(new, x.dtype))

        write_raw(
            variables(model)[path], jax.tree_util.tree_map_with_path(changed, read_raw(param))
        )
    for count in distinct(variables(model, nnx.RngCount)).values():
        write_raw(
            count,
            placed_like(read_raw(count), np.asarray(np.asarray(read_raw(count)) + np.uint32(1000))),
        )


def usual_size(x: Any) -> float:
    return 1 / math.sqrt(math.prod(x.shape[:-1]) or 1)


def stepped(grads: dict[str, Any], path: str, x: Any) -> Any:
    """A step of Adam's size. Small values keep their sign, as a variance must."""
    old = computable(x)
    step = np.where(old == 0, 0.05 * usual_size(x), 0.05 * np.abs(old))
    return old - step * np.nan_to_num(np.sign(computable(grads[path])))


def explain_sleep(specimen: Specimen, model: Any, asleep: set[str]) -> None:
    """A Param may also get no gradient by chance, as an expert that no token was routed to."""
    if specimen.eager.program:
        outputs = [
            x
            for name, x in specimen.flow.results.items()
            if name.partition(":")[2].startswith("output")
        ]
        used = {node.label for node in ancestors(outputs)}
        reject(
            dict.fromkeys(
                sorted(asleep - used),
                "no output depends on this Param, so it is dead and never trains",
            )
        )

    def nudged(path: str, x: Any) -> Any:
        is_dead_zero = path in asleep and not anywhere(np.abs, x)
        return (uniform(x.shape, path) - 0.25) * 2e-3 if is_dead_zero else x

    rewrite(model, nudged)
    stuck = sorted(asleep & awake(by_path(gradients(specimen, model))))
    reject(
        dict.fromkeys(
            stuck,
            "it starts dead and never trains: its gradient has a factor that starts at zero and stays there",
        )
    )
    for restart in range(RESTARTS):
        model = specimen.fresh()
        rewrite(
            model,
            lambda path, x, n=restart: (
                computable(x) * np.sign(uniform(x.shape, f"{path} {n}") - 0.5) if x.ndim > 1 else x
            ),
        )  # type: ignore[misc]
        for _ in range(restart):
            rewrite(model, lambda _, x: x)
        if not (
            asleep := asleep
            - awake(by_path(gradients(specimen, model, specimen.eager.inputs[restart % 2])))
        ):
            return
    if specimen.eager.program and specimen.eager.program.routes:
        blocked = {
            node.label
            for node in ancestors(
                outputs,
                lambda node: (
                    node.name not in ("stop_gradient", "round", "sign", "floor")
                    and is_inexact(node.value)
                ),
            )
        }
        if not (asleep := asleep - blocked):
            raise CannotTell("these inputs were never routed to some Params. Give larger ones.")
    reject(
        dict.fromkeys(sorted(asleep), "its gradient is always zero, so it is dead and never trains")
    )


def gradients_are_exact(specimen: Specimen) -> None:
    """In float64, each gradient equals the finite differences of the call."""
    weights = loss_weights(specimen.eager.results[0].outputs)
    free = [n for n, x in enumerate(specimen.arrays) if is_continuous(x)]

    def loss(model: Any, chosen: list[Any], arrays: list[Any]) -> Any:
        given = dict(zip(free, chosen, strict=True))
        return loss_of(
            specimen.run(model, [given.get(n, x) for n, x in enumerate(arrays)]), weights
        )

    def slopes(model: Any, arrays: list[Any]) -> dict[str, Any]:
        of_params, of_inputs = nnx.grad(loss, argnums=(0, 1))(
            model, [arrays[n] for n in free], arrays
        )
        return by_path(of_params) | {f"input/{n}": x for n, x in zip(free, of_inputs, strict=True)}

    forward = Program(
        lambda model, arrays: {"loss": loss(model, [arrays[n] for n in free], arrays)},
        specimen.fresh(),
        specimen.arrays,
    )
    backward = Program(slopes, specimen.fresh(), specimen.arrays)
    wide = Run(partial(widened, wide=np.float64))
    inputs = {f"input/{n}": x for n, x in enumerate(specimen.arrays)}

    def loss_at(path: str, change: Any) -> float:
        values = forward.state | inputs
        values[path] = computable(values[path]) + change
        state = {each: values[each] for each in forward.state}
        return float(forward.run(wide, [values[each] for each in inputs], state)["loss"].value)

    problems = {}
    with float64():
        for path, node in backward.run(wide).items():
            if not any(is_under(path, each) for each in specimen.subject.untrained):
                direction = uniform(node.value.shape, path).astype(float) - 0.4
                terms = node.value.real * direction
                # One step may straddle a kink, as of a ReLU, and another may drown in rounding.
                steps = (1e-6, 1e-8, 1e-4)
                measured = (
                    (loss_at(path, h * direction) - loss_at(path, -h * direction)) / (2 * h)
                    for h in steps
                )
                if all(
                    not abs((slope := each) - terms.sum()) <= 1e-4 * np.abs(terms).sum() + 1e-8
                    for each in measured
                ):
                    problems[path] = (
                        f"the gradient gives the slope {terms.sum():.6g}, and finite differences give {slope:.6g}"
                    )
    reject(problems)


def float64() -> Any:
    """The context manager moved in JAX 0.8."""
    return jax.enable_x64(True) if hasattr(jax, "enable_x64") else jax.experimental.enable_x64()


def optimizer_step_touches_only_its_params(specimen: Specimen) -> None:
    """An optimizer step moves each Param that it was given, and nothing else."""
    params = variables(nnx.state(specimen.fresh(), nnx.Param))
    paths = [p for p, x in params.items() if all(map(is_inexact, jax.tree.leaves(read_raw(x))))]
    if not paths:
        raise NothingToCheck("the model has no Param.")
    for half in filter(None, [paths[::2], paths[1::2]]):
        assert_step_moves_only(specimen.fresh(), set(half))


def assert_step_moves_only(model: Any, paths: set[str]) -> None:
    def chosen(path: tuple[Any, ...], _: Any) -> bool:
        return path_text(path) in paths

    before = contents(nnx.state(model))
    trained = values_of(contents(nnx.state(model, chosen)))
    optimizer = nnx.Optimizer(model, optax.identity(), wrt=chosen)
    # With the weights as their own updates, a step doubles them.
    optimizer_step(optimizer, model, jax.tree.map(lambda x: x, nnx.state(model, chosen)))
    moved = differences(contents(nnx.state(model)), before)
    stuck = [path for path, x in trained.items() if path not in moved and anywhere(np.abs, x)]
    reject(dict.fromkeys(stuck, "the Param did not move"), "after a step")
    strays = {p: why for p, why in moved.items() if p not in trained or not why.startswith("value")}
    reject(strays, "after a step")
