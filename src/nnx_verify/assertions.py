"""Comparisons that name the path that differs, with what was expected and what came."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nnx_verify.snapshots import Leaf, Path, is_array, to_numpy


def assert_same(got: Any, expected: Any) -> None:
    """Arrays, snapshots or nests of them are identical: structure, dtypes and every value."""
    compare(got, expected, None, ())


def assert_close(got: Any, expected: Any, *, rtol: float = 1e-5, atol: float = 1e-6) -> None:
    """As `assert_same`, but up to rounding, and in any dtype so that float64 can be the oracle."""
    compare(got, expected, (rtol, atol), ())


def assert_differs(got: Any, other: Any) -> None:
    if np.array_equal(to_numpy(got), to_numpy(other)):
        raise AssertionError(f"expected different values, got {show(to_numpy(got))} both times")


def assert_raises(
    error: type[Exception], function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> None:
    try:
        result = function(*args, **kwargs)
    except error:
        return
    raise AssertionError(f"DID NOT RAISE {error.__name__}; returned {show(result)}")


def compare(got: Any, expected: Any, tolerance: tuple[float, float] | None, at: Path) -> None:
    if isinstance(got, Leaf) and isinstance(expected, Leaf):
        require(got.kind == expected.kind, at, "type", got.kind, expected.kind)
        require(got.metadata == expected.metadata, at, "metadata", got.metadata, expected.metadata)
        compare(got.value, expected.value, tolerance, at)
    elif isinstance(got, Mapping) and isinstance(expected, Mapping):
        for key in [*expected, *got]:
            path = (*at, *key) if isinstance(key, tuple) else (*at, key)
            sides = ["an entry" if key in side else "nothing" for side in (got, expected)]
            require(sides[0] == sides[1], path, "presence", *sides)
        for key in expected:
            path = (*at, *key) if isinstance(key, tuple) else (*at, key)
            compare(got[key], expected[key], tolerance, path)
    elif isinstance(got, list | tuple) and isinstance(expected, list | tuple):
        require(len(got) == len(expected), at, "length", got, expected)
        for index, (one, other) in enumerate(zip(got, expected, strict=True)):
            compare(one, other, tolerance, (*at, index))
    elif is_array(got) or is_array(expected) or (tolerance and isinstance(got, float)):
        compare_arrays(to_numpy(got), to_numpy(expected), tolerance, at)
    else:
        require(bool(got == expected), at, "value", got, expected)


def compare_arrays(
    got: Any, expected: Any, tolerance: tuple[float, float] | None, at: Path
) -> None:
    numbers = np.ndarray | int | float | complex | list | tuple
    if not (isinstance(got, numbers) and isinstance(expected, numbers)):
        require(type(got) is type(expected) and got == expected, at, "value", got, expected)
        return
    if tolerance is None and isinstance(got, np.ndarray) and isinstance(expected, np.ndarray):
        require(got.dtype == expected.dtype, at, "dtype", got.dtype, expected.dtype)
    got, expected = np.asarray(got), np.asarray(expected)
    require(got.shape == expected.shape, at, "shape", got.shape, expected.shape)
    if got.dtype == expected.dtype and got.tobytes() == expected.tobytes():
        return
    kinds = {got.dtype.kind, expected.dtype.kind}
    wide, (rtol, atol) = complex if "c" in kinds else float, tolerance or (0, 0)
    close = np.isclose(got.astype(wide), expected.astype(wide), rtol, atol, equal_nan=True)
    if tolerance is None and kinds <= {"i", "u"}:
        close = np.asarray(got == expected)  # float64 would round the largest
    if not close.all():
        index = tuple(int(i) for i in np.argwhere(~close)[0])
        what = f"value (first at index {index})" if got.size > 1 else "value"
        if got.size > 12:
            got, expected = got[index], expected[index]
        require(False, at, what, got, expected)


def require(holds: bool, at: Path, what: str, got: Any, expected: Any) -> None:
    if not holds:
        where = f" at {'/'.join(map(str, at))}" if at else ""
        raise AssertionError(
            f"{what} differs{where}\n  expected: {show(expected)}\n  got:      {show(got)}"
        )


def show(x: Any) -> str:
    if isinstance(x, set) and x:
        x = "{" + ", ".join(sorted(map(repr, x))) + "}"  # the same text in every process
    text = np.array2string(x, separator=", ", threshold=12) if isinstance(x, np.ndarray) else str(x)
    return " ".join(text.split())[:400]
