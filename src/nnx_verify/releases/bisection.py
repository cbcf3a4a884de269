"""The search for the first release that differs, when some releases cannot be tried."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def first_change(releases: Sequence[T], differs: Callable[[T], bool | None]) -> list[T]:
    """The releases from the last that is like the first one to the first that is not.

    The last release is taken to differ. `differs` gives None for a release that cannot be tried;
    only such releases lie between the two ends of the result.
    """
    low, high, untried = 0, len(releases) - 1, set(range(len(releases)))
    while candidates := [position for position in range(low + 1, high) if position in untried]:
        middle = candidates[len(candidates) // 2]
        untried.remove(middle)
        match differs(releases[middle]):
            case True:
                high = middle
            case False:
                low = middle
    return list(releases[low : high + 1])
