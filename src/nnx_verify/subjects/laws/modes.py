"""Laws about eval mode, training mode, and what a call may change."""

from contextlib import suppress
from typing import Any

import numpy as np
from flax import nnx

from nnx_verify.assertions import assert_same, differences
from nnx_verify.dataflow import Node, ancestors
from nnx_verify.flax_api import is_object, read_raw, write_raw
from nnx_verify.rounding import MOVES, computable, epsilon
from nnx_verify.subjects.contents import (
    Contents,
    contents,
    hidden_parts,
    is_under,
    reachable,
    variables,
)
from nnx_verify.subjects.places import Fault, fault_at, line_that_sets
from nnx_verify.subjects.programs import SOWN, WRITTEN, mark_of
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.subject import switch_to_eval

FLAGS = ("deterministic", "use_running_average")
CALLS_THAT_DRAW = 64  # a layer that drops whole rows may well drop none in a few calls
WRAPPERS = tuple(getattr(nnx, x) for x in ("WeightNorm", "SpectralNorm") if hasattr(nnx, x))


def call_leaves_params_alone(specimen: Specimen) -> None:
    """A call changes, adds and removes no Param."""
    model = specimen.fresh()
    for arrays in specimen.eager.inputs:
        before = contents(model, nnx.Param)
        specimen.run(model, arrays)
        assert_unchanged(model, contents(model, nnx.Param), before, "after a call")


def assert_unchanged(model: Any, after: Contents, before: Contents, when: str) -> None:
    """But for the kernels that WeightNorm and SpectralNorm are documented to rescale in place."""
    wrappers = {at: x for at, x in reachable(model) if isinstance(x, WRAPPERS)}
    for path in differences(after, before).keys() & before.keys() & after.keys():
        for at, wrapper in wrappers.items():
            axes = getattr(wrapper, "feature_axes", None)
            is_wrapped = is_under(path, f"{at}/layer_instance".lstrip("/"))
            if is_wrapped and is_rescaled(after[path].value, before[path].value, axes):
                before = before | {path: after[path]}
    assert_same(after, before, when)


def is_rescaled(new: Any, old: Any, feature_axes: Any) -> bool:
    """Whether each feature's weights were multiplied by one number."""
    if (new.shape, new.dtype) != (old.shape, old.dtype):
        return False
    named = np.atleast_1d(() if feature_axes is None else feature_axes).astype(int)
    kept = named % max(old.ndim, 1)
    others = tuple(axis for axis in range(old.ndim) if axis not in kept)
    step, new, old = epsilon(old.dtype), computable(new), computable(old)
    factor = (new * old).sum(others, keepdims=True) / (old * old).sum(others, keepdims=True)
    return bool(factor.all() and np.allclose(new, factor * old, 16 * step, 0))


def flags_of(model: Any) -> dict[str, Any]:
    """The switches that `eval` and `train` set, also where they do not look."""
    return {
        f"{path}/{flag}".lstrip("/"): vars(x)[flag]
        for path, x in reachable(model, hidden_parts)
        if is_object(x)
        for flag in FLAGS
        if isinstance(vars(x).get(flag, ""), bool | None)
    }


def modes_stick(specimen: Specimen) -> None:
    """`eval()` and `train()` each reach every submodule, and a call undoes neither."""
    subject, built = specimen.subject, flags_of(specimen.fresh())
    model = specimen.in_eval()
    in_eval = flags_of(model)
    is_usual = subject.eval is switch_to_eval and isinstance(model, nnx.Module)
    if is_usual and not (subject.random_in_eval or subject.eval_call):
        assert_same(in_eval, dict.fromkeys(in_eval, True), "eval() misses a submodule")
    specimen.run_in_eval(model, specimen.arrays)
    if not subject.eval_call:  # which may well set the mode that it is asked for
        assert_same(flags_of(model), in_eval, "a call undoes eval()")
    if is_usual and not subject.eval_call:
        model = specimen.in_eval()
        model.train()
        training = flags_of(model)
        off = {path: x for path, x in built.items() if x is False}
        assert_same(training, training | off, "train() misses a submodule")
        with suppress(ValueError):  # a model that was built for inference may have no stream
            specimen.run(model, specimen.arrays)
        assert_same(flags_of(model), training, "a call undoes train()")


def eval_is_deterministic(specimen: Specimen) -> None:
    """In eval mode, the same inputs give the same outputs again."""
    model = specimen.in_eval()
    # A decoder is meant to move on, and a wrapper to rescale its kernel, which rounds it.
    wrapped = [variables(x, nnx.Param) for _, x in reachable(model) if isinstance(x, WRAPPERS)]
    moving = [x for found in (variables(model, nnx.Cache), *wrapped) for x in found.values()]
    held = [(variable, read_raw(variable)) for variable in moving]
    counts, after = contents(model, nnx.RngCount), specimen.evaluated.results[0].state
    draws = differences({path: after.get(path) for path in counts}, counts)
    for _ in range(CALLS_THAT_DRAW if draws else 3):
        outputs = specimen.run_in_eval(model, specimen.arrays)
        specimen.evaluated.assert_outputs(0, outputs, "in another call")
        for variable, value in held:
            write_raw(variable, value)


def eval_changes_no_state(specimen: Specimen) -> None:
    """In eval mode, a call changes nothing but caches, sown values and RNG counts."""
    model = specimen.in_eval()
    free = (nnx.Cache, nnx.Intermediate, nnx.RngState, getattr(nnx, "Perturbation", nnx.Cache))
    before = contents(model, without=free)
    specimen.run_in_eval(model, specimen.arrays)
    after = contents(model, without=(*free, nnx.Param))
    if made := {path: x for path, x in after.items() if path not in before}:
        before |= made  # a result that is kept in a new Variable must at least not build up
        specimen.run_in_eval(model, specimen.arrays)
    assert_unchanged(model, contents(model, without=free), before, "after a call in eval mode")


def updates_are_kept(specimen: Specimen) -> None:
    """What a call counts, caches or sows is not thrown away with a copy or inside a transform."""
    flow, model = specimen.flow, specimen.fresh()
    marks: dict[str, list[Node]] = {}
    for node in flow.nodes:
        if mark_of(node).startswith((WRITTEN, SOWN)):
            marks.setdefault(mark_of(node), []).append(node)
    if not marks:
        return
    as_it_is = ancestors(flow.outputs, lambda node: node.name in MOVES | {"scan", "cond"})
    for mark, nodes in marks.items():
        how, _, path = mark.partition(":")
        kept = set(flow.live) if how == SOWN else as_it_is | ancestors(flow.named(path))
        # A copy may fill a cache of its own, step by step, as a sampling loop does.
        is_scratch = (
            path in variables(model, nnx.Cache)
            and len(nodes) > 2
            and not ancestors(nodes[-1].operands).isdisjoint(nodes)
        )
        if kept.isdisjoint(nodes) and not is_scratch:
            problem = f"it is {how} of the module, which is thrown away, so the model never gets it"
            line = fault_at(nodes[0], "").line or line_that_sets(model, path)
            raise Fault({path: problem}, "", line)
