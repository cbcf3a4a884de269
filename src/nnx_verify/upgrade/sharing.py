"""Which of the calls that now share Variables matter, found by making copies of their results."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cache

from nnx_verify.recording.plan import Event
from nnx_verify.upgrade.edits import Edit
from nnx_verify.upgrade.gaps import aligned, site_of
from nnx_verify.upgrade.runs import Recording

MOST_TRIALS = 16
TIMING = re.compile(r"\d\s*(s|ms|secs?|seconds)\b|\w/s\b|time|elapsed|took|\d:\d\d", re.IGNORECASE)
Behaviour = dict[object, object]
Rerun = Callable[[list[str]], Recording]  # with the results at these places copied


def now_shared(old: Recording, new: Recording) -> dict[str, Event]:
    return {
        f"{after.name} {after.place}": after
        for before, after in aligned(old, new)
        if after.kind == "function" and after.shares and not before.shares
    }


def behaviour(run: Recording) -> Behaviour:
    """All that a run computed, printed and wrote."""
    found: Behaviour = {("file", path): digest for path, digest in run.files.items()}
    found["status"] = run.status
    times: Counter[object] = Counter()

    def add(key: object, value: object) -> None:
        times[key] += 1
        found[key, times[key]] = value

    for call in (call for call in run.calls if not call.threaded):
        add((site_of(call), call.visit), call.outputs)
    for line in (line for line in run.output.splitlines() if not TIMING.search(line)):
        add(re.sub(r"[\d\s.+-]+", "", line), line)
    return found


def sharing_that_matters(
    old: Recording, new: Recording, rerun: Rerun
) -> tuple[list[Edit], Recording]:
    """The fewest places that need a copy, and a run that has every copy."""
    shared: dict[str, Event] = {}
    copied = new
    while more := {k: x for k, x in now_shared(old, copied).items() if k not in shared}:
        shared |= more  # a run that gets further may come to more of them
        copied = rerun(list(shared))
    expected, trials = behaviour(copied), 0

    @cache
    def steady() -> list[object]:
        again = behaviour(rerun(list(shared)))
        return [key for key in expected if again.get(key) == expected[key]]

    def is_unchanged(run: Recording) -> bool:
        got = behaviour(run)
        return got == expected or all(got.get(key) == expected[key] for key in steady())

    def without(needed: list[str], some: list[str]) -> list[str]:
        nonlocal trials
        rest, trials = [place for place in needed if place not in some], trials + 1
        if trials > MOST_TRIALS:
            return needed
        if is_unchanged(rerun(rest) if rest else new):
            return rest
        half = len(some) // 2
        return without(without(needed, some[:half]), some[half:]) if half else needed

    # Where a copy of either would do, it is the merge that is meant to make one.
    places = sorted(shared, key=lambda place: "merge" in place.partition(" ")[0])
    needed = without(places, places) if places else []
    effect = "makes the program fail" if new.status and not copied.status else "changes the results"
    doubt = "perhaps " * (trials > MOST_TRIALS)
    text = f"now shares Variables with its argument, which {doubt}{effect}."
    edits = [
        Edit(f"shares[{call.name}]", "silent", call, f"`{call.name}` {text}")
        for call in map(shared.__getitem__, needed)
    ]
    return edits, copied
