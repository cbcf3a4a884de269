"""The one comparison. It names each path that differs, with what was expected and what came."""

import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnx_verify.snapshots import Leaf, Path, blocks, is_array, on_host, path_text, to_numpy

Tolerance = tuple[float, float] | None  # relative and absolute; None asks for the dtype too
Problems = dict[str, str]  # by path
COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>")  # only Python 3.11 gives them frames


@dataclass(frozen=True)
class Near:
    """An expected array, and how far from it each entry may lie."""

    value: Any
    allowance: Any


class Mismatch(AssertionError):
    """A law does not hold at these paths."""

    def __init__(self, problems: Problems, when: str = "") -> None:
        self.problems, self.when = problems, when
        (first, problem), *others = problems.items()
        what, _, contrast = problem.partition("\n")
        if first:
            problem = f"{what} at {first}\n{contrast}" if contrast else f"at {first}: {problem}"
        lines = [f"{when}, {problem}" if when else problem]
        if others:
            more = f" and {len(others) - 4} more" * (len(others) > 4)
            lines.append(f"also at {', '.join(path for path, _ in others[:4])}{more}")
        super().__init__("\n".join(lines))


class NothingToCheck(Exception):
    """The case lacks what the law is about."""


class CannotTell(Exception):
    """Rounding or chance is too large to tell whether the law holds."""


# The runner's say in a mismatch. It learns what was expected and may test other values against
# what came, but never sees that itself: so a known bug excuses only the value that it predicts.
Excuse = Callable[[Mismatch, Any, Callable[[Any], bool]], bool]
EXCUSE: ContextVar[Excuse | None] = ContextVar("excuse", default=None)


def assert_same(got: Any, expected: Any, when: str = "") -> None:
    """Arrays, snapshots or nests of them are identical: structure, dtypes and every value."""
    compare(got, expected, None, when)


def assert_close(got: Any, expected: Any, *, rtol: float = 1e-5, atol: float = 1e-6) -> None:
    """As `assert_same`, but up to rounding, and in any dtype so that float64 can be the oracle."""
    compare(got, expected, (rtol, atol))


def assert_differs(got: Any, other: Any) -> None:
    if np.array_equal(to_numpy(got), to_numpy(other)):
        assert_same(f"{show(to_numpy(got))} both times", "different values")


def assert_raises(
    error: type[Exception], function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> None:
    with refused(error, ""):
        function(*args, **kwargs)


@contextmanager
def refused(error: Any, message: str) -> Iterator[None]:
    """The block raises this type of error, with a message that matches."""
    try:
        yield
    except error as raised:
        if not re.search(message, str(raised)):
            raise
    else:
        assert_same("no error", "a refusal")


@contextmanager
def unless_refused(error: Any, message: str) -> Iterator[None]:
    """The block works, or Flax refuses it with this error. One from our own code is no refusal."""
    try:
        yield
    except error as raised:
        if not (re.search(message, str(raised)) and place_of(raised).startswith("flax.")):
            raise


def place_of(error: BaseException) -> str:
    """The innermost function of Flax, or else of this package, that an error came through."""
    places = [
        f"{frame.f_globals.get('__name__')}:{frame.f_code.co_qualname}"
        for frame, _ in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_name not in COMPREHENSIONS
    ]
    foreign = (f"{__name__}:", "jax.", "jaxlib.", "numpy.", "contextlib:")
    known = [place for place in places if place.startswith(("flax.", "nnx_verify."))]
    return next((place for place in reversed(known or places) if not place.startswith(foreign)), "")


def reject(problems: Problems, when: str = "") -> None:
    if problems:
        raise Mismatch(problems, when)


def compare(got: Any, expected: Any, tolerance: Tolerance, when: str = "") -> None:
    if problems := differences(got, expected, tolerance):
        mismatch, excuse = Mismatch(problems, when), EXCUSE.get()

        def fits(other: Any) -> bool:
            return not differences(got, other, tolerance)

        if not (excuse and excuse(mismatch, expected, fits)):
            raise mismatch


def differences(got: Any, expected: Any, tolerance: Tolerance = None) -> Problems:
    """The first thing that is wrong at each path."""
    problems: Problems = {}
    for at, what, one, other in mismatches(got, expected, tolerance, ()):
        problems.setdefault(path_text(at), contrast(what, one, other))
    return problems


def mismatches(
    got: Any, expected: Any, tolerance: Tolerance, at: Path
) -> Iterator[tuple[Path, str, Any, Any]]:
    if isinstance(got, Leaf) and isinstance(expected, Leaf):
        if got.kind != expected.kind:
            yield at, "type", got.kind, expected.kind
        if got.metadata != expected.metadata:
            yield at, "metadata", got.metadata, expected.metadata
        yield from mismatches(got.value, expected.value, tolerance, at)
    elif isinstance(got, Mapping) and isinstance(expected, Mapping):
        paths = {
            key: (*at, *key) if isinstance(key, tuple) else (*at, key)
            for key in {**expected, **got}
        }
        for key, path in paths.items():
            if key not in got:
                yield path, "presence", "nothing", "an entry"
            elif key not in expected:
                yield path, "presence", "an entry", "nothing"
        for key in filter(got.__contains__, expected):
            yield from mismatches(got[key], expected[key], tolerance, paths[key])
    elif isinstance(got, list | tuple) and isinstance(expected, list | tuple):
        if len(got) != len(expected):
            yield at, "length", got, expected
        else:
            for index, (one, other) in enumerate(zip(got, expected, strict=True)):
                yield from mismatches(one, other, tolerance, (*at, index))
    elif (
        isinstance(expected, Near)
        or any(map(is_array, (got, expected)))
        or (tolerance and isinstance(got, float))
    ):
        if found := array_mismatch(got, expected, tolerance):
            yield at, *found
    elif not bool(got == expected):
        yield at, "value", got, expected


def array_mismatch(got: Any, expected: Any, tolerance: Tolerance) -> tuple[str, Any, Any] | None:
    near = expected if isinstance(expected, Near) else Near(expected, None)
    if got is near.value:
        return None
    got, expected = on_host(got), on_host(near.value)
    numbers = np.ndarray | int | float | complex | list | tuple
    if not (isinstance(got, numbers) and isinstance(expected, numbers)):
        return None if type(got) is type(expected) and got == expected else ("value", got, expected)
    both_typed = isinstance(got, np.ndarray) and isinstance(expected, np.ndarray)
    got, expected = np.asarray(got), np.asarray(expected)
    if tolerance is None and both_typed and got.dtype != expected.dtype:
        return "dtype", got.dtype, expected.dtype
    if got.shape != expected.shape:
        return "shape", got.shape, expected.shape
    index = first_outlier(got, expected, tolerance or (0, 0), near.allowance)
    if index is None:
        return None
    what = f"value (first at index {index})" if got.size > 1 else "value"
    return (what, got[index], expected[index]) if got.size > 12 else (what, got, expected)


def first_outlier(
    got: np.ndarray, expected: np.ndarray, tolerance: tuple[float, float], allowance: Any
) -> tuple[int, ...] | None:
    """A block at a time, so that comparing a large array takes little memory."""
    wide = complex if "c" in (got.dtype.kind, expected.dtype.kind) else float
    (rtol, atol), exact = tolerance, not any(tolerance) and allowance is None
    for block in blocks(got.size):
        one, other = got.reshape(-1)[block], expected.reshape(-1)[block]
        if one.dtype == other.dtype and one.tobytes() == other.tobytes():
            continue
        if exact and {one.dtype.kind, other.dtype.kind} <= {"i", "u"}:
            close = one == other  # float64 would round the largest
        else:
            one, other = one.astype(wide), other.astype(wide)
            close = np.isclose(one, other, rtol, atol, equal_nan=True)
            if allowance is not None:
                with np.errstate(invalid="ignore"):
                    close |= abs(one - other) <= np.broadcast_to(allowance, got.shape).flat[block]
        if not close.all():
            return tuple(map(int, np.unravel_index(block.start + close.argmin(), got.shape)))
    return None


def contrast(what: str, got: Any, expected: Any) -> str:
    return f"{what} differs\n  expected: {show(expected)}\n  got:      {show(got)}"


def show(x: Any) -> str:
    if isinstance(x, set) and x:
        x = "{" + ", ".join(sorted(map(repr, x))) + "}"  # the same text in every process
    text = np.array2string(x, separator=", ", threshold=12) if isinstance(x, np.ndarray) else str(x)
    return " ".join(text.split())[:400]
