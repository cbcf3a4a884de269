"""The search for the first release or commit that differs, when some cannot be tried."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from nnx_verify.releases.history import Clone, Commit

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


def first_commit(
    clone: Clone, line: Sequence[Commit], differs: Callable[[Commit], bool | None]
) -> list[Commit]:
    """As `first_change`, and on into the branch that a merge brought the change from.

    A branch counts only if it started out like the first commit. One that forked before some
    older change would differ all along, and that says nothing of this one.
    """
    found = alike, *untried, first = first_change(line, differs)
    for tip in [] if untried else clone.parents(first):
        fork = tip != alike and differs(tip) is not False and clone.fork_point(alike, tip)
        if fork and not differs(fork):
            branch = clone.line(fork, tip)
            start = [alike] * (differs(fork) is None)
            end = [first] * (differs(tip) is None)
            search = first_change if end else partial(first_commit, clone)
            return search([*start, *branch, *end], differs)
    return found
