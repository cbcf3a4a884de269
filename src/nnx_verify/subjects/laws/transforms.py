"""Laws about a model under JAX's transforms."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from nnx_verify.flax_api import is_object, is_variable
from nnx_verify.snapshots import is_array
from nnx_verify.subjects.agreement import Violation, on_host
from nnx_verify.subjects.contents import (
    as_contents,
    contents,
    is_key,
    is_numeric,
    parts,
    reachable,
    steady_repr,
)
from nnx_verify.subjects.specimen import Arrays, Reference, Run, Specimen


def jit_equals_eager(specimen: Specimen) -> None:
    """Under `nnx.jit`, two calls give the outputs and leave the state that eager calls do."""
    assert_equals_eager(specimen, specimen.jitted)


def remat_equals_eager(specimen: Specimen) -> None:
    """Under `nnx.remat`, two calls give the outputs and leave the state that eager calls do."""
    assert_equals_eager(specimen, nnx.remat(lambda model, arrays: specimen.run(model, arrays)))


def assert_equals_eager(specimen: Specimen, run: Run) -> None:
    eager, model = specimen.eager, specimen.fresh()
    eager.assert_repeated_by(run, model, 0, "in the first call", reordered=True)
    eager.assert_repeated_by(run, model, 1, "in the second call", reordered=True)


def vmap_equals_eager(specimen: Specimen) -> None:
    """Under `nnx.vmap`, each lane's two calls give the outputs and state that eager calls do."""
    lanes = [specimen.eager, Reference(specimen, specimen.eager.calls[::-1])]
    # JAX does not promise that a batch of "rbg" keys draws what each key would alone.
    graphdef, common, rest = nnx.split(specimen.fresh(), (nnx.Param, nnx.RngState), ...)
    shared, common_structure = jax.tree.flatten(common)
    own, rest_structure = jax.tree.flatten(rest)

    def lane(shared: Arrays, own: Arrays, calls: list[Arrays]) -> list[dict[str, Any]]:
        model = nnx.merge(
            graphdef, common_structure.unflatten(shared), rest_structure.unflatten(own)
        )
        return [specimen.run(model, arrays) | moving_state(model) for arrays in calls]

    stacked = jax.tree.map(stack, *[(own, list(eager.calls)) for eager in lanes])
    run = nnx.vmap(lane, in_axes=(None, 0, 0), axis_size=len(lanes))
    results = specimen.run_compiled("vmap", run, shared, *stacked)
    for index, eager in enumerate(lanes):
        for call, when in enumerate(["in the first call", "in the second call"]):
            got = {path: row(x, index) for path, x in results[call].items()}
            result = eager.results[call]
            expected = result.outputs | {p: x.value for p, x in result.state.items() if p in got}
            eager.assert_matches(
                call, as_contents(got), as_contents(expected), when, reordered=True
            )


def stack(*rows: Any) -> Any:
    """NumPy stacks without compiling, but knows neither keys nor shardings."""
    sharded = isinstance(getattr(rows[0], "sharding", None), jax.sharding.NamedSharding)
    return jnp.stack(rows) if sharded or is_key(rows[0]) else np.stack([*map(on_host, rows)])


def row(x: Any, index: int) -> Any:
    return x[index] if is_key(x) else on_host(x)[index]


def moving_state(model: Any) -> dict[str, Any]:
    held = contents(model, nnx.Variable, without=nnx.Param)
    return {path: leaf.value for path, leaf in held.items() if is_numeric(leaf.value)}


def equal_builds_do_not_retrace(specimen: Specimen) -> None:
    """A function that `nnx.jit` has traced for one build serves the next."""
    one, other = specimen.fresh(), specimen.fresh()
    kinds = [{type(x) for _, x in reachable(model)} for model in (one, other)]
    if kinds[0] != kinds[1]:  # a factory that defines classes makes no two builds equal
        other = nnx.clone(one)
    unequal = static_differences(statics(other), statics(one))
    specimen.jitted(one, specimen.arrays)
    traces = specimen.programs.traces
    specimen.jitted(other, specimen.arrays)
    if specimen.programs.traces > traces:
        raise Violation(unequal or {"": "the graph definitions differ"}, "a second build retraced")


def repeated_calls_do_not_retrace(specimen: Specimen) -> None:
    """Once a model has been called twice under `nnx.jit`, another call needs no new trace."""
    model = specimen.fresh()
    for _ in range(3):
        before, traces = statics(model), specimen.programs.traces
        specimen.jitted(model, specimen.arrays)
        if contents(model, nnx.Intermediate):
            nnx.pop(model, nnx.Intermediate)  # or they would pile up, as Flax means them to
    if specimen.programs.traces > traces:
        changed = static_differences(statics(model), before)
        raise Violation(changed or {"": "the state changes shape"}, "the third call retraced")


def statics(model: Any) -> dict[str, Any]:
    """The values that `nnx.jit` compares to decide whether to trace again."""
    return {
        path: x
        for path, x in reachable(model)
        if not (is_variable(x) or is_array(x) or is_object(x) or parts(x))
    }


def static_differences(got: dict[str, Any], expected: dict[str, Any]) -> dict[str, str]:
    def equal(one: Any, other: Any) -> bool:
        try:
            return one is other or bool(one == other)
        except (TypeError, ValueError):
            return False

    return {
        path: f"the static value {steady_repr(x)[:200]} does not equal the earlier one"
        for path, x in got.items()
        if not equal(x, expected.get(path))
    }


def no_tracer_leaks(specimen: Specimen) -> None:
    """Tracing a call leaves no tracer behind, in the model or anywhere else."""
    model = specimen.fresh()
    graphdef, state = nnx.split(model)
    with jax.checking_leaks():
        jax.eval_shape(
            lambda state, arrays: specimen.run(nnx.merge(graphdef, state), arrays),
            state,
            specimen.arrays,
        )
