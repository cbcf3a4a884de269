"""Pairs the calls of two runs, and says which of their values differ by more than noise."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from nnx_verify.recording.plan import HELD_MODEL, Event, Fingerprint, Summary
from nnx_verify.upgrade.runs import Recording

ROUNDING = {"bfloat16": 3e-2, "float16": 4e-3, "": 1e-5}  # of an array's usual size
TINY = 1e-7  # what is zero in exact arithmetic has no size to go by
MARGIN = 50  # times the furthest that a value has moved between two runs of the old release
PARTS = ("inputs", "outputs", "state")
Gaps = dict[str, float]  # by path


@dataclass(frozen=True)
class Pair:
    """One call in both runs, and the paths that differ in each of its parts."""

    old: Event
    new: Event
    inputs: Gaps
    outputs: Gaps
    state: Gaps


def gap(old: Fingerprint, new: Fingerprint) -> float:
    """The difference in units of the array's usual size. Infinite for another type or shape."""
    if old[0] != new[0]:
        return math.inf
    most = max((abs(a - b) for a, b in zip(old[1:], new[1:], strict=False)), default=0)
    return most / max(old[1], new[1]) if most > TINY else 0


def gaps(old: Summary, new: Summary) -> Gaps:
    """At the paths that both have, since a release may lay out its own state as it likes."""
    new = {path.replace(HELD_MODEL, "model"): each for path, each in new.items()}
    return {path: gap(old[path], new[path]) for path in old if path in new}


def site_of(event: Event) -> tuple[object, ...]:
    return event.place, event.name, event.test, not event.visit


def aligned(old: Recording, new: Recording) -> Iterator[tuple[Event, Event]]:
    """By place and visit. Among threads and processes, a call gets the one that is most like it."""

    def key(event: Event) -> object:
        return site_of(event), event.threaded or event.visit

    def distance(one: Event, other: Event) -> list[float]:
        return [sum(gaps(getattr(one, part), getattr(other, part)).values()) for part in PARTS]

    candidates = defaultdict(list)
    for event in old.calls:
        candidates[key(event)].append(event)
    for event in new.calls:
        if alike := candidates.get(key(event), [])[:64]:
            yield min(alike, key=lambda each: distance(each, event)), event


class Noise:
    """How far the clock, chance and rounding move each value, up to each visit."""

    def __init__(self, one: Recording | None = None, other: Recording | None = None) -> None:
        self.seen: dict[object, list[tuple[int, float]]] = defaultdict(list)
        self.unsteady: set[str] = set()  # lines whose results cannot be compared
        for first, second in aligned(one, other) if one and other else ():
            for part in PARTS:
                for path, size in gaps(getattr(first, part), getattr(second, part)).items():
                    self.seen[site_of(first), part, path].append((first.visit, size))
            if min(gaps(first.outputs, second.outputs).values(), default=0) * MARGIN > 1:
                self.unsteady.add(first.line)

    def beyond(self, old: Event, new: Event, part: str) -> Gaps:
        before, after = getattr(old, part), getattr(new, part)
        types = " ".join(each[0] for side in PARTS for each in getattr(old, side).values())
        floor = next(size for name, size in ROUNDING.items() if name in types)

        def allowance(path: str) -> float:
            seen = self.seen.get((site_of(old), part, path), [])
            # One visit more, since either run may be the first to flip a rounding.
            moved = [size for visit, size in seen if visit <= 1.5 * old.visit + 1 or old.threaded]
            return floor + MARGIN * max(moved, default=0)

        if (
            part == "outputs"
            and before
            and not before.keys() & after.keys()
            and old.kind == "method"
        ):
            return dict.fromkeys(before, math.inf)
        return {path: size for path, size in gaps(before, after).items() if size > allowance(path)}


def pairs(old: Recording, new: Recording, noise: Noise) -> list[Pair]:
    return [
        Pair(before, after, *(noise.beyond(before, after, part) for part in PARTS))
        for before, after in aligned(old, new)
    ]
