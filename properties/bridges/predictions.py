"""What the known failures of the bridges do."""

from dataclasses import replace  # noqa: F401  (for expressions)
from typing import Any

import jax

from nnx_verify.models.bridges import LinenCell, LinenNet, linen_call, linen_leaves, sample
from nnx_verify.snapshots import Path


def without_nested_params(held: dict[Path, Any]) -> dict[Path, Any]:
    return {path: x for path, x in held.items() if path[:3] != ("params", "inner", "inner")}


def forgetting_late_variables(net: LinenNet, calls: tuple[str, ...], step: int) -> dict[int, Any]:
    """A call's output and variables, if no call is given the outermost total."""
    variables, kept = LinenCell(net).init(jax.random.key(0), sample()), dict[str, Any]()
    for index, call in enumerate(calls[: step + 1]):
        output, variables = linen_call(net, variables, index, call)
        kept |= linen_leaves(variables)
        variables.get(net.collection, {}).pop("total", None)
    return {step: [output, kept]}
