"""Cycles that stop whatever goes round them, long before Python's stack would."""

from collections.abc import Sequence
from typing import Any

from nnx_verify.models.objects.mirror import Holder, realize
from nnx_verify.reference.graphs import Box


class Endless(Exception):
    """Something keeps going round a cycle."""


class Milestone:
    """A static value that may be printed only a few times."""

    shown = 0

    def __repr__(self) -> str:
        self.shown += 1
        if self.shown > 3:
            raise Endless("repr keeps going round the cycle")
        return "milestone"


def ring(kinds: Sequence[str]) -> Any:
    """Nodes of these kinds that each hold the next. The first also holds a Milestone."""
    boxes = [Box(kind) for kind in kinds]
    boxes[0].children["a"] = Milestone()
    for box, following in zip(boxes, [*boxes[1:], boxes[0]], strict=True):
        box.children["next"] = following
    return realize(boxes[0])


def watched_ring(length: int) -> Any:
    """Modules that each hold the next. The first may be taken apart only so many times."""
    visits = iter(range(50))

    class Watched(Holder):
        def __getattribute__(self, name: str) -> Any:
            if name == "__dict__" and next(visits, None) is None:
                raise Endless("a walk keeps going round the cycle")
            return super().__getattribute__(name)

    first = last = Watched()
    for _ in range(length - 1):
        last = Holder(next=last)
    first.next = last
    return first
