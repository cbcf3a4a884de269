"""Module graphs as plain data. Every leaf gets a value of its own, so none can pass for another."""

from dataclasses import dataclass, field
from itertools import count
from typing import Any

from nnx_verify.flax_api import since
from nnx_verify.models.objects.mirror import realize
from nnx_verify.reference.graphs import Bare, Box, Cell, has_identity, outline, shift, visits


@dataclass(frozen=True)
class Var:
    kind: str = "Param"
    tag: str | None = None


@dataclass(frozen=True)
class Arr:
    """A bare array."""


@dataclass(frozen=True)
class Same:
    """A module or Variable made earlier, counting backwards. An ancestor makes a cycle."""

    back: int = 0
    cycle: bool = False


@dataclass(frozen=True)
class Node:
    """A module or a container. Items other than the classes above are static."""

    items: dict[Any, Any] | tuple[Any, ...] = field(default_factory=dict)
    kind: str = "module"

    def model(self, offset: float = 0) -> Box:
        """The graph as the reference sees it, with `offset` added to every value."""
        return shift(plan(self, [], [], count(1)), offset)

    def build(self, offset: float = 0) -> Any:
        return realize(self.model(offset))

    def outline(self, offset: float = 0) -> dict[tuple[Any, ...], str]:
        return outline(self.model(offset))

    @property
    def traits(self) -> set[str]:
        """What the graph contains, in the words that known failures use."""
        found = set()
        for path, node, home in visits(self.model()):
            found.add(node.kind if isinstance(node, Box | Cell) else type(node).__name__)
            if home != path:
                found.add("cycle" if path[: len(home)] == home else "sharing")
            if path and isinstance(path[-1], int):
                found |= {"index", "long"} if path[-1] >= 10 else {"index"}
            if path and isinstance(path[-1], str) and path[-1].isdigit():
                found.add("digit key")
        return found


def plan(spec: Any, made: list[Any], above: list[Any], values: Any) -> Any:
    if isinstance(spec, Same):
        options = [x for x in made if spec.cycle or all(x is not parent for parent in above)]
        return options[-1 - spec.back % len(options)] if options else None
    if isinstance(spec, Arr):
        return Bare(float(next(values)))
    if isinstance(spec, Var):
        made.append(Cell(spec.kind, float(next(values)), {"tag": spec.tag} if spec.tag else {}))
        return made[-1]
    if not isinstance(spec, Node):
        return spec
    box = holder = Box(spec.kind)
    made += [box] if has_identity(box) else []
    if spec.kind == "Sequential":
        holder = box.children["layers"] = Box("List" if since("0.12.0") else "list")
    for key, item in spec.items.items() if isinstance(spec.items, dict) else enumerate(spec.items):
        holder.children[key] = plan(item, made, [*above, box], values)
    return box
