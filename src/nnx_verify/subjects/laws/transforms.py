"""Laws about a model under JAX's transforms."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from nnx_verify.assertions import Mismatch
from nnx_verify.snapshots import is_key, on_host
from nnx_verify.subjects.builds import static_differences, statics
from nnx_verify.subjects.calls import Arrays, Call
from nnx_verify.subjects.contents import (
    as_contents,
    contents,
    reachable,
    values_of,
)
from nnx_verify.subjects.specimen import Specimen


def jit_equals_eager(specimen: Specimen) -> None:
    """Under `nnx.jit`, two calls give the outputs and leave the state that eager calls do."""
    assert_equals_eager(specimen, specimen.jitted)


def remat_equals_eager(specimen: Specimen) -> None:
    """Under `nnx.remat`, two calls give the outputs and leave the state that eager calls do."""
    assert_equals_eager(specimen, nnx.remat(lambda model, arrays: specimen.run(model, arrays)))


def assert_equals_eager(specimen: Specimen, run: Call) -> None:
    eager, model = specimen.eager, specimen.fresh()
    eager.assert_repeated_by(run, model, 0, "in the first call", reordered=True)
    eager.assert_repeated_by(run, model, 1, "in the second call", reordered=True)


def vmap_equals_eager(specimen: Specimen) -> None:
    """Under `nnx.vmap`, each lane's two calls give the outputs and state that eager calls do."""
    lanes = [specimen.eager, specimen.eager.on(specimen.eager.inputs[::-1])]
    # JAX does not promise that a batch of "rbg" keys draws what each key would alone.
    graphdef, common, rest = nnx.split(specimen.fresh(), (nnx.Param, nnx.RngState), ...)
    shared, common_structure = jax.tree.flatten(common)
    own, rest_structure = jax.tree.flatten(rest)

    def lane(shared: Arrays, own: Arrays, calls: list[Arrays]) -> list[dict[str, Any]]:
        model = nnx.merge(
            graphdef, common_structure.unflatten(shared), rest_structure.unflatten(own)
        )
        return [specimen.run(model, arrays) | moving_state(model) for arrays in calls]

    stacked = jax.tree.map(stack, *[(own, list(eager.inputs)) for eager in lanes])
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
    return values_of(contents(model, nnx.Variable, without=nnx.Param))


def equal_builds_do_not_retrace(specimen: Specimen) -> None:
    """A function that `nnx.jit` has traced for one build serves the next."""
    one, other = specimen.fresh(), specimen.fresh()
    kinds = [{type(x) for _, x in reachable(model)} for model in (one, other)]
    if kinds[0] != kinds[1]:  # a factory that defines classes makes no two builds equal
        other = nnx.clone(one)
    unequal = static_differences(statics(other), statics(one))
    specimen.jitted(one, specimen.arrays)
    traces = specimen.compiled.traces
    specimen.jitted(other, specimen.arrays)
    if specimen.compiled.traces > traces:
        raise Mismatch(unequal or {"": "the graph definitions differ"}, "a second build retraced")


def repeated_calls_do_not_retrace(specimen: Specimen) -> None:
    """Once a model has been called twice under `nnx.jit`, another call needs no new trace."""
    model = specimen.fresh()
    for _ in range(3):
        before, traces = statics(model), specimen.compiled.traces
        specimen.jitted(model, specimen.arrays)
        if contents(model, nnx.Intermediate):
            nnx.pop(model, nnx.Intermediate)  # or they would pile up, as Flax means them to
    if specimen.compiled.traces > traces:
        changed = static_differences(statics(model), before)
        raise Mismatch(changed or {"": "the state changes shape"}, "the third call retraced")


def no_tracer_leaks(specimen: Specimen) -> None:
    """Tracing a call leaves no tracer behind, in the model or anywhere else."""
    graphdef, state = nnx.split(specimen.fresh())
    with jax.checking_leaks():
        jax.eval_shape(
            lambda state, arrays: specimen.run(nnx.merge(graphdef, state), arrays),
            state,
            specimen.arrays,
        )
