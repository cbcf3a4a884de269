"""The NNX object graph, in plain Python.

Modules and Variables have identity. Plain containers and arrays are values: a copy of a graph
keeps the first kind shared where it was, and repeats the second.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

Path = tuple[Any, ...]
MODULES = ("module", "opaque", "List", "Dict", "Sequential")
BASES = {"Adapter": "Param"}


@dataclass(eq=False)
class Cell:
    """A Variable."""

    kind: str
    value: float
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass
class Bare:
    """An array outside any Variable."""

    value: float


@dataclass(eq=False)
class Box:
    """A module or a container. Any child that is no Box, Cell or Bare is static."""

    kind: str
    children: dict[Any, Any] = field(default_factory=dict)


def has_identity(node: Any) -> bool:
    return isinstance(node, Cell) or (isinstance(node, Box) and node.kind in MODULES)


def visits(root: Any) -> Iterator[tuple[Path, Any, Path]]:
    """Each reference, depth first in key order: its path, its target, the target's first path."""
    first: dict[int, Path] = {}
    stack: list[tuple[Path, Any]] = [((), root)]
    while stack:
        path, node = stack.pop()
        home = first.setdefault(id(node), path) if has_identity(node) else path
        yield path, node, home
        if isinstance(node, Box) and home == path:
            keys = sorted(node.children, key=lambda key: (isinstance(key, str), key), reverse=True)
            stack += [((*path, key), node.children[key]) for key in keys]


def nodes(root: Any) -> dict[Path, Any]:
    """Everything in the graph, once, under its first path."""
    return {path: node for path, node, home in visits(root) if home == path}


def describe(node: Any) -> str:
    if isinstance(node, Cell):
        return f"{node.kind}({node.value}) {sorted(node.metadata.items()) or ''}".strip()
    if isinstance(node, Bare):
        return f"array({node.value})"
    return node.kind if isinstance(node, Box) else repr(node)


def outline(root: Any) -> dict[Path, str]:
    """Paths, values and sharing: two graphs are alike exactly when their outlines are equal."""
    return {
        path: describe(node) if home == path else f"the object at /{'/'.join(map(str, home))}"
        for path, node, home in visits(root)
    }


def state_of(root: Any) -> dict[Path, Any]:
    return {path: node for path, node in nodes(root).items() if isinstance(node, Cell | Bare)}


def listing(state: dict[Path, Any]) -> dict[Path, str]:
    return {path: describe(leaf) for path, leaf in state.items()}


def duplicate(node: Any, copies: dict[int, Any] | None = None) -> Any:
    copies = {} if copies is None else copies
    if id(node) in copies:
        return copies[id(node)]
    if isinstance(node, Cell):
        return copies.setdefault(id(node), replace(node, metadata=dict(node.metadata)))
    if not isinstance(node, Box):
        return replace(node) if isinstance(node, Bare) else node
    box = Box(node.kind)
    if has_identity(node):
        copies[id(node)] = box
    box.children = {key: duplicate(child, copies) for key, child in node.children.items()}
    return box


def shift(root: Any, by: float) -> Any:
    """Add to every value, in place."""
    for leaf in state_of(root).values():
        leaf.value += by
    return root


def is_a(leaf: Any, kind: str) -> bool:
    return isinstance(leaf, Cell) and kind in (leaf.kind, BASES.get(leaf.kind), "Variable")


def holders(root: Any, kind: str) -> list[tuple[Box, Any]]:
    """Each place that holds a Variable of this kind: a container and a key."""
    boxes = [node for node in nodes(root).values() if isinstance(node, Box)]
    return [(box, key) for box in boxes for key, x in box.children.items() if is_a(x, kind)]


def selects(rule: Any, path: Path, leaf: Any) -> bool:
    """The meaning of a filter, given as an operator `rule.op` on `rule.of`."""
    match rule.op:
        case "type":
            return is_a(leaf, rule.of)
        case "tag":
            return isinstance(leaf, Cell) and leaf.metadata.get("tag") == rule.of
        case "key":
            return rule.of in path
        case "substring":
            return any(str(rule.of) in str(key) for key in path)
        case "path":
            return bool(path == rule.of)
        case "deeper":
            return bool(len(path) > rule.of)
        case "not":
            return not selects(rule.of, path, leaf)
        case "all":
            return all(selects(part, path, leaf) for part in rule.of)
        case "any" | "tuple" | "list":
            return any(selects(part, path, leaf) for part in rule.of)
    return rule.op in ("...", "True", "Everything")


def partition(root: Any, rules: Any) -> list[dict[Path, str]]:
    """One listing per rule, then the rest. A leaf goes to the first rule that selects it."""
    parts: list[dict[Path, str]] = [{} for _ in range(len(rules) + 1)]
    for path, leaf in state_of(root).items():
        chosen = [index for index, rule in enumerate(rules) if selects(rule, path, leaf)]
        parts[min(chosen, default=len(rules))][path] = describe(leaf)
    return parts
