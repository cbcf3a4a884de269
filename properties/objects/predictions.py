"""What the known failures of the object model do, and the nearest cases that avoid them."""

from collections.abc import Callable, Container
from dataclasses import replace
from typing import Any

from nnx_verify.models.objects.graphs import Arr, Node

PLAIN = ("list", "tuple", "dict", "OrderedDict")
PYTREE_MODULES = ("module", "Dict", "List", "Sequential")
UNMARKED = (*PLAIN, "opaque")  # these do not record which of their items are data


def rewritten(graph: Node, change: Callable[[Node], Node]) -> Node:
    """The graph with `change` applied to every node, innermost first."""
    return change(with_items(graph, lambda x: rewritten(x, change) if isinstance(x, Node) else x))


def with_items(node: Node, change: Callable[[Any], Any]) -> Node:
    if isinstance(node.items, dict):
        return replace(node, items={key: change(item) for key, item in node.items.items()})
    return replace(node, items=tuple(map(change, node.items)))


def without_arrays(graph: Node, held_by: Container[str]) -> Node:
    def emptied(node: Node) -> Node:
        return with_items(node, lambda x: None if x == Arr() and node.kind in held_by else x)

    return rewritten(graph, emptied)


def has_arrays(graph: Node, held_by: Container[str]) -> bool:
    return without_arrays(graph, held_by) != graph
