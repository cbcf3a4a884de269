"""Whether two sets of contents agree, in little memory however large the arrays are."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from nnx_verify.assertions import show
from nnx_verify.snapshots import Leaf, is_array
from nnx_verify.subjects.contents import Contents, is_inexact, is_key, is_numeric, steady_repr

BLOCK = 2**20
# Larger values are usually masks, such as -1e9, and say nothing about the size of the others.
LARGEST_TYPICAL = 1e4


class Violation(AssertionError):
    """A law does not hold at these paths."""

    def __init__(self, problems: Mapping[str, str], when: str = "") -> None:
        self.problems, self.when = problems, when
        first, *others = problems
        lines = [f"{when}{', ' * bool(when)}at {first or 'the root'}: {problems[first]}"]
        if others:
            more = f" and {len(others) - 4} more" if len(others) > 4 else ""
            lines.append(f"also at {', '.join(others[:4])}{more}")
        super().__init__("\n".join(lines))


def reject(problems: Mapping[str, str], when: str = "") -> None:
    if problems:
        raise Violation(problems, when)


@dataclass(frozen=True)
class Tolerance:
    rtol: float = 0
    atol: float | None = 0  # None: `rtol` times the array's magnitude
    slack: float = 0


def differences(
    got: Contents, expected: Contents, tolerance: Callable[[str], Tolerance] | None = None
) -> dict[str, str]:
    """What is wrong at each path. Without a tolerance, values must be identical."""
    problems = {path: "missing" for path in expected if path not in got}
    for path, leaf in got.items():
        if path in expected:
            if problem := difference(leaf, expected[path], tolerance and tolerance(path)):
                problems[path] = problem
        # A transform turns the Python numbers among the data into arrays.
        elif leaf.kind != "array" or getattr(leaf.value, "shape", None) != ():
            problems[path] = f"an unexpected {leaf.kind}"
    return problems


def difference(got: Leaf, expected: Leaf, tolerance: Tolerance | None) -> str | None:
    for what, one, other in [
        ("type", got.kind, expected.kind),
        ("metadata", got.metadata, expected.metadata),
        ("dtype and shape", signature(got.value), signature(expected.value)),
    ]:
        if one != other:
            return contrast(what, one, other)
    if got.value is expected.value or not is_numeric(expected.value):
        return None
    if not is_numeric(got.value):
        return "still abstract"
    if tolerance and tolerance.slack == np.inf:  # such as an argmax that rounding decides
        return None
    one, other = on_host(got.value), on_host(expected.value)
    index = first_mismatch(one, other, tolerance if is_inexact(other) else None)
    if index is None:
        return None
    if one.size > 8:
        return contrast(f"value (first at index {index})", one[index], other[index])
    return contrast("value", one, other)


def contrast(what: str, got: Any, expected: Any) -> str:
    return f"{what} differs\n  expected: {show(expected)}\n  got:      {show(got)}"


def signature(x: Any) -> str:
    """The dtype and shape that JAX would give a value; of anything else, its repr."""
    if not (is_numeric(x) or isinstance(x, jax.ShapeDtypeStruct)):
        return steady_repr(x)
    x = x if is_array(x) else np.asarray(x)
    return f"{x.dtype if is_key(x) else jax.dtypes.canonicalize_dtype(x.dtype)}{list(x.shape)}"


def on_host(x: Any) -> np.ndarray:
    """A read-only NumPy view, in the dtype that JAX would use. A key gives its bits."""
    array = np.asarray(jax.random.key_data(x) if is_key(x) else x)
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)


def blocks(x: np.ndarray) -> Iterator[np.ndarray]:
    """The flattened array, a piece at a time, with narrow floats widened."""
    flat = x.reshape(-1)
    for start in range(0, flat.size, BLOCK):
        block = flat[start : start + BLOCK]
        yield block.astype(np.float32) if is_inexact(x) and x.itemsize < 4 else block


def largest(x: np.ndarray, below: float = np.inf) -> float:
    sizes = (np.abs(block) for block in blocks(x))
    return max((float(size.max(initial=0, where=size < below)) for size in sizes), default=0.0)


def first_mismatch(
    got: np.ndarray, expected: np.ndarray, tolerance: Tolerance | None
) -> tuple[int, ...] | None:
    atol = None
    for number, (one, other) in enumerate(zip(blocks(got), blocks(expected), strict=True)):
        close = (one == other) | ((one != one) & (other != other))
        if tolerance and not close.all():
            if atol is None and (atol := tolerance.atol) is None:
                atol = tolerance.rtol * largest(expected, below=LARGEST_TYPICAL)
            close = np.isclose(one, other, tolerance.rtol, atol + tolerance.slack, equal_nan=True)
        if not close.all():
            return tuple(map(int, np.unravel_index(number * BLOCK + close.argmin(), got.shape)))
    return None


def distance(one: Any, other: Any) -> float:
    """The largest finite difference between two float arrays. Others are equal, or far apart."""
    if one is other or not is_numeric(one) or signature(one) != signature(other):
        return 0.0
    if not is_inexact(on_host(one)):
        return 0.0 if np.array_equal(on_host(one), on_host(other)) else np.inf
    pairs = zip(blocks(on_host(one)), blocks(on_host(other)), strict=True)
    with np.errstate(all="ignore"):
        return max((largest(a - b) for a, b in pairs), default=0.0)


def anywhere(test: Callable[[np.ndarray], Any], x: Any) -> bool:
    return is_numeric(x) and any(np.any(test(block)) for block in blocks(on_host(x)))
