"""Which recorded values differ between two records of one observation."""

from collections.abc import Callable, Iterator
from typing import Any

from nnx_verify.report.model import Change

Aspects = dict[str, Any]

RELATIVE_NOISE = 1e-4  # of an array's largest magnitude
# An array that is zero in exact arithmetic holds nothing but noise, and so has no scale. A lone
# number gets no such floor: a default epsilon of 1e-6 is not one of 1e-7.
ARRAY_NOISE = 1e-6
STORED_DIGITS = 1e-6  # a report keeps seven


def changes_between(
    old: dict[str, Aspects],
    new: dict[str, Aspects],
    noise: float = 0,
    allowances: dict[str, list[float]] | None = None,
) -> list[Change]:
    """Every value that differs, smallest case first. An aspect's allowances replace the noise."""

    def is_same(aspect: str, before: Any, after: Any) -> bool:
        if allowance := (allowances or {}).get(aspect):
            return len(before) == len(after) and all(map(_within, before, after, allowance))
        return same(before, after, max(noise, RELATIVE_NOISE))

    return [
        change
        for case in old | new
        for change in _in_case(case, old.get(case, {}), new.get(case, {}), is_same)
    ]


def same(before: Any, after: Any, relative: float = RELATIVE_NOISE) -> bool:
    """Whether two values are equal but for rounding noise. Integers have none."""
    if not (isinstance(before, list) and isinstance(after, list)):
        return _close(before, after, relative * _magnitude([before, after]))
    noise = max(relative * _magnitude(before + after), ARRAY_NOISE)
    return len(before) == len(after) and all(
        same(a, b, relative) if isinstance(a, list) else _close(a, b, noise)
        for a, b in zip(before, after, strict=True)
    )


def largest_gap(before: list[Any], after: list[Any]) -> float:
    pairs = zip(before, after, strict=False)
    return max((abs(a - b) for a, b in pairs if type(a) is type(b) is float), default=0.0)


def _magnitude(values: list[Any]) -> float:
    return max((abs(value) for value in values if type(value) is float), default=0.0)


def _close(before: Any, after: Any, noise: float) -> bool:
    if {type(before), type(after)} in ({float}, {float, int}):
        return abs(before - after) <= noise
    return type(before) is type(after) and before == after


def _within(before: Any, after: Any, allowance: float) -> bool:
    if {type(before), type(after)} == {int}:
        return abs(before - after) <= allowance
    return _close(before, after, allowance + STORED_DIGITS * _magnitude([before, after]))


def _in_case(
    case: str, old: Aspects, new: Aspects, is_same: Callable[[str, Any, Any], bool]
) -> Iterator[Change]:
    if old and new and (set(old) == {"raises"}) != (set(new) == {"raises"}):
        # One event, however many aspects the side that works has.
        before, after = (side.get("raises", "no error") for side in (old, new))
        yield Change("altered", case, "raises", before, after)
        return
    for aspect, before in old.items():
        if aspect in new and not is_same(aspect, before, after := new[aspect]):
            numbers = _is_array(before) and _is_array(after) and len(before) == len(after)
            yield Change("numbers" if numbers else "altered", case, aspect, before, after)
    gone = {aspect: value for aspect, value in old.items() if aspect not in new}
    fresh = {aspect: value for aspect, value in new.items() if aspect not in old}
    if renames := _renames(gone, fresh):
        for aspect, name in renames.items():
            yield Change("renamed", case, aspect, old[aspect], new[name], renamed_to=name)
    else:
        yield from (Change("gone", case, aspect, value, None) for aspect, value in gone.items())
        yield from (Change("new", case, aspect, None, value) for aspect, value in fresh.items())


def _is_array(value: Any) -> bool:
    """Whether a list is data, such as weights, a key or a mask, and not a shape or names."""
    numbers = (
        [each for each in value if isinstance(each, int | float)] if type(value) is list else []
    )
    return len(numbers) > 8 or any(type(each) is float or each > 2**16 for each in numbers)


def _renames(gone: Aspects, fresh: Aspects) -> dict[str, str]:
    """Old names to new ones, if the two sides hold the very same values. Otherwise nothing."""
    if len(gone) != len(fresh):
        return {}
    unclaimed, renames = dict(fresh), {}
    for aspect, value in gone.items():
        name = next((name for name, other in unclaimed.items() if same(value, other)), None)
        if name is None:
            return {}
        renames[aspect] = name
        del unclaimed[name]
    return renames
