"""Arrays in the few numbers that a report can hold."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nnx_verify.assertions import Near
from nnx_verify.rounding import Compute, Rounding, computable, unmeasured
from nnx_verify.snapshots import BLOCK, blocks, is_inexact, on_host
from nnx_verify.subjects.calls import EagerCalls
from nnx_verify.subjects.contents import is_numeric
from nnx_verify.subjects.values import uniform

SAMPLES = 4
ROUNDING_SAMPLES = 12
Facts = Mapping[str, Any]


def digest(x: Any) -> list[Any]:
    """A few entries, and a weighted sum that moves if any other entry does."""
    array = on_host(x)
    flat = array.view(array.real.dtype) if array.dtype.kind == "c" and array.ndim else array.real
    flat = flat.reshape(-1)
    number = float if is_inexact(flat) else int
    if flat.size <= SAMPLES + 1:
        return [number(value) for value in flat]
    weights = uniform((min(flat.size, BLOCK),), "digest").astype(float) - 0.5
    total = sum(
        np.nan_to_num(part, posinf=0, neginf=0) @ weights[: part.size]
        for part in (computable(flat[block]) for block in blocks(flat.size))
    )
    samples = flat[np.linspace(0, flat.size - 1, SAMPLES).astype(int)]
    summary = total / math.sqrt(flat.size) if number is float else round(total * 2**16)
    return [*map(number, samples), number(summary)]


def digests(arrays: Facts) -> Facts:
    return {path: digest(x) for path, x in arrays.items() if is_numeric(x)}


def measured(calls: EagerCalls, arrays: Facts, most: int) -> dict[str, Near]:
    """Every entry of these results of a call, with how far rounding can move it."""
    values = {path: summary(x, most) for path, x in arrays.items()}
    if not (values and calls.rounding):
        return {path: Near(x, unmeasured(x).allowance) for path, x in values.items()}
    evaluate = calls.rounding.evaluate

    def summaries(compute: Compute) -> Facts:
        results = evaluate(compute)
        return {path: summary(results.get(f"0:{path}", x), most) for path, x in arrays.items()}

    rounding = Rounding(summaries, decides=False)
    for _ in range(ROUNDING_SAMPLES):
        rounding.sample()
    return {path: Near(x, rounding.allowance(path, x)) for path, x in values.items()}


def summary(x: Any, most: int) -> np.ndarray:
    flat = computable(x).reshape(-1)
    flat = np.concatenate([flat.real, flat.imag]) if flat.dtype.kind == "c" else flat
    if flat.size <= most:
        return flat
    # The logarithm keeps a mask's large entries from drowning their neighbours.
    terms = np.nan_to_num(np.arcsinh(flat.astype(np.float32)), nan=99, posinf=98, neginf=-98)
    terms *= 0.5 + uniform(flat.shape, "summary")
    return np.add.reduceat(terms, np.arange(most) * flat.size // most, dtype=float)


def rounded(allowance: np.ndarray) -> list[float]:
    return [float(f"{min(each, 1e38):.2g}") for each in allowance.flat]
