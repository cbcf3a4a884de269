"""What the known failures of the object model do, and the nearest cases that avoid them."""

from collections import Counter, UserDict
from collections.abc import Callable, Container, MutableSequence
from dataclasses import replace
from typing import Any

from nnx_verify.flax_api import read
from nnx_verify.models.objects.containers import Edit, history, result_of
from nnx_verify.models.objects.graphs import Arr, Node
from nnx_verify.models.objects.streams import STREAMS, Move
from nnx_verify.reference.graphs import (
    Box,
    Cell,
    Path,
    describe,
    duplicate,
    has_identity,
    is_a,
    listing,
    nodes,
    outline,
    shift,
    state_of,
    visits,
)

Outline = dict[Path, str]
PLAIN = ("list", "tuple", "dict", "OrderedDict")
NNX_LISTS = ("List", "Sequential")
PYTREE_MODULES = ("module", "Dict", *NNX_LISTS)
UNMARKED = (*PLAIN, "opaque")  # these do not record which of their items are data


# Nearby graphs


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


def with_names(node: Node, kind: str) -> Node:
    pairs = node.items.items() if isinstance(node.items, dict) else enumerate(node.items)
    return Node({f"item{key}": item for key, item in pairs}, kind)


def as_modules(graph: Node, kinds: Container[str]) -> Node:
    return rewritten(graph, lambda x: with_names(x, "module") if x.kind in kinds else x)


def without_digit_keys(graph: Node) -> Node:
    return rewritten(graph, lambda x: with_names(x, x.kind) if isinstance(x.items, dict) else x)


def without_indices(graph: Node) -> Node:
    return without_digit_keys(as_modules(graph, ["list", "tuple", *NNX_LISTS]))


# Wrong graphs


def filled_in_text_order(graph: Node) -> Outline:
    leaves = state_of(model := graph.model())
    values = [leaves[path].value for path in sorted(leaves, key=lambda path: [*map(str, path)])]
    for leaf, value in zip(leaves.values(), values, strict=True):
        leaf.value = value
    return outline(model)


def not_loaded(graph: Node, under: str) -> Outline:
    """The old values of the leaves that lie below an integer key of this kind of container."""
    old = nodes(model := graph.model(offset=100))
    return {
        path: describe(leaf)
        for path, leaf in state_of(model).items()
        if any(isinstance(key, int) and old[path[:i]].kind == under for i, key in enumerate(path))
    }


def read_through_hooks(graph: Node) -> Outline:
    for leaf in state_of(model := graph.model()).values():
        leaf.value *= 2 if is_a(leaf, "Doubled") else 1
    return outline(model)


def copied_one_by_one(graph: Node) -> Outline:
    parts = [Box("module", {"a": duplicate(x)}) for x in graph.model().children.values()]
    return outline(Box("list", dict(enumerate(parts))))


def further_paths_to_variables(graph: Node) -> list[Path]:
    return [path for path, x, home in visits(graph.model()) if isinstance(x, Cell) and path != home]


def popped_once(graph: Node, kinds: list[str], like: Any) -> Any:
    """What is left if each selected Variable goes only from the first place that holds it."""
    everything = nodes(model := graph.model())
    for path, leaf in state_of(model).items():
        if any(is_a(leaf, kind) for kind in kinds):
            del everything[path[:-1]].children[path[-1]]
    return set(listing(state_of(model)).values()) if isinstance(like, set) else outline(model)


def swapped_in_place(graph: Node) -> dict[str, Outline]:
    """A module keeps its Variable, with the new value; only plain containers get the new one."""
    original, copy = graph.model(), shift(graph.model(), 100)
    old, new, swapped = nodes(original), nodes(copy), dict[Path, Any]()
    for path, node, home in visits(graph.model()):
        if isinstance(node, Cell) and has_identity(old[path[:-1]]):
            old[home].value = new[home].value
        elif isinstance(node, Cell):
            new[path[:-1]].children[path[-1]] = swapped.setdefault(home, duplicate(new[home]))
    return {"original": outline(original), "copy": outline(copy)}


# Wrong containers


class Slots(MutableSequence[Any]):
    """A list whose deletion shifts its items down without clearing the last slot."""

    def __init__(self, items: list[Any]) -> None:
        self.slots, self.length = dict(enumerate(items)), len(items)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, at: Any) -> Any:
        return [self.slots[index] for index in range(self.length)][at]

    def __setitem__(self, at: Any, new: Any) -> None:
        self.edit(lambda items: items.__setitem__(at, new))

    def insert(self, index: int, value: Any) -> None:
        self.edit(lambda items: items.insert(index, value))

    def __delitem__(self, at: Any) -> None:
        for index in self.order(range(self.length)[at]) if isinstance(at, slice) else [at]:
            if range(self.length)[index] == self.length - 1:
                self.length -= 1
                del self.slots[self.length]
            else:
                self.edit(lambda items: items.pop(index))  # noqa: B023

    def edit(self, change: Callable[[list[Any]], object]) -> None:
        change(items := self[:])
        self.slots, self.length = self.slots | dict(enumerate(items)), len(items)

    def order(self, indices: range) -> list[int]:
        return sorted(indices, reverse=True)


class CarelessSlots(Slots):
    """It deletes a slice from its end, even if that is its lowest index."""

    def order(self, indices: range) -> list[int]:
        return list(reversed(indices))


def deletes_backwards(edits: list[Edit]) -> bool:
    return any(e.op == "__delitem__" and isinstance(e.at, tuple) and e.at[2] < 0 for e in edits)


def leaves_after(items: Slots, edits: list[Edit]) -> list[Any]:
    """Every slot is a leaf to JAX, and each Variable is in the state once."""
    history(items, edits)
    keyed = [((index,), read(x)) for index, x in sorted(items.slots.items())]
    first = {float(value): (path, value) for path, value in reversed(keyed)}
    return [dict(first.values()), keyed, [value for _, value in keyed]]


class DictWithMethods(UserDict[str, Any]):
    """A dict in which a lookup finds a method named `train`."""

    def __contains__(self, key: object) -> bool:
        return key == "train" or key in self.data

    def __getitem__(self, key: str) -> Any:
        return self.data.get(key, callable) if key == "train" else self.data[key]


def without_misses(edits: list[Edit]) -> list[Edit]:
    """The edits that do not look up a key that is absent by then."""
    held, kept = dict.fromkeys("ba"), []
    for edit in edits:
        if edit.at in held or edit.op in ("set", "update", "clear"):
            result_of(edit, held, None)
            kept.append(edit)
    return kept


# Wrong keys


def keys_with_copied_streams(program: list[Move], *, rewound: bool) -> list[Any]:
    """A name for each key issued, if `split` hands on copies of the other streams."""
    pool: list[dict[str, Any]] = [{name: name for name in STREAMS}]
    issued, counts = list[Any](), Counter[Any]()

    def draw(key: Any) -> Any:
        counts[key] += 1
        return key, counts[key] - 1

    for move in [*program, Move("draw")]:
        rngs = pool[move.on % len(pool)]
        if move.op == "fork":
            pool.append({name: draw(key) for name, key in rngs.items()})
            continue
        for name, key in rngs.items():
            if move.only in (None, name):
                drawn, lanes = draw(key), 1 if move.op == "fork_rngs" else 2
                issued += [drawn] if move.op == "draw" else [(drawn, -i) for i in range(lanes)]
            elif move.op == "split":
                issued.append((key, 0 if rewound else counts[key]))
            elif move.op == "with_rngs":
                issued.append(draw(key))
            elif move.op in ("fork_split", "fork_rngs"):
                issued += [(draw(key), 0)][: move.op == "fork_split"]
    return issued
