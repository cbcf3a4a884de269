"""Each graph function takes each kind of root: a module, a container, or a Variable alone."""

from collections.abc import Callable
from itertools import count
from typing import Any

from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same
from nnx_verify.flax_api import (
    as_pure,
    graph_mode,
    has,
    is_variable,
    read_raw,
    view,
    with_vars,
)
from nnx_verify.models.objects.graphs import Node, Var, plan
from nnx_verify.models.objects.mirror import number, outline_of, realize
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.graphs import Cell, outline, shift, state_of
from nnx_verify.snapshots import arrays_in
from nnx_verify.strategies.rows import Row

PAIR = (Var(), Var("BatchStat"))
NAMED = dict(zip("ab", PAIR, strict=True))
ROOTS = [
    *(Node(NAMED, kind) for kind in ("module", "dict", "OrderedDict", *["Dict"] * has("nnx.List"))),
    *(Node(PAIR, kind) for kind in ("list", "tuple", "Sequential", *["List"] * has("nnx.List"))),
    Node({}, "dict"),
    *[Var()] * has("stand-alone Variables"),
]
MODES = [True, *[False] * has("tree mode")]
Function = Callable[..., Any]


def on_each_root(functions: dict[str, tuple[str, Function]]) -> dict[str, Row]:
    both = [(root, as_graph) for root in ROOTS for as_graph in MODES]
    return {
        name: Row(st.just(name), st.sampled_from(both), needs=[need], examples=len(both))
        for name, (need, _) in functions.items()
    }


def model_of(root: Node | Var, offset: float = 0) -> Any:
    return shift(plan(root, [], [], count(1)), offset)


def updated(root: Any, other: Any) -> Any:
    nnx.update(other, nnx.split(root)[1])
    return other


def popped(root: Any, _: Any) -> Any:
    nnx.pop(root, nnx.Cache)
    return root


def annotated(root: Any, _: Any) -> Any:
    nnx.set_metadata(root, only=nnx.Cache, note="none is")
    return root


ALWAYS = "nnx.Param"
# What each needs, and a use that gives the root back. It gets another build too, to write to.
ROUND_TRIPS: dict[str, tuple[str, Function]] = {
    "split": (ALWAYS, lambda x, _: nnx.merge(*nnx.split(x))),
    "split in parts": (ALWAYS, lambda x, _: nnx.merge(*nnx.split(x, nnx.Param, ...))),
    "state": (ALWAYS, lambda x, _: nnx.merge(nnx.graphdef(x), nnx.state(x))),
    "clone": (ALWAYS, lambda x, _: nnx.clone(x)),
    "update": (ALWAYS, updated),
    "pop": (ALWAYS, popped),
    "to_tree": (ALWAYS, lambda x, _: nnx.from_tree(nnx.to_tree(x))),
    "flatten": ("nnx.flatten", lambda x, _: nnx.unflatten(*nnx.flatten(x))),
    "set_metadata": ("nnx.set_metadata", annotated),
    "view": ("nnx.view", lambda x, _: view(x)),
    "recursive_map": ("nnx.recursive_map", lambda x, _: nnx.recursive_map(lambda _, y: y, x)),
    "with_vars": ("nnx.with_vars", lambda x, _: with_vars(x, hijax=False)),
    "map": ("nnx.map", lambda x, _: nnx.map(lambda _, y: y, x)),
    "as_abstract": ("nnx.as_abstract", lambda x, _: nnx.as_abstract(x)),
    "unpack": ("nnx.unpack", lambda x, _: nnx.merge(nnx.unpack(x))),
}
# Each finds every Variable's value, or the Variable itself.
LISTINGS: dict[str, tuple[str, Function]] = {
    "iter_graph": (ALWAYS, lambda x: [y for _, y in nnx.iter_graph(x) if is_variable(y)]),
    "as_pure": ("nnx.as_pure", lambda x: as_pure(nnx.split(x)[1])),
    "map": ("nnx.map", lambda x: nnx.map(lambda _, y: read_raw(y), x)),
}


@law(each=on_each_root(ROUND_TRIPS))
def test_round_trips_take_any_root(function: str, setting: tuple[Any, bool]) -> None:
    """A graph function that is asked to change nothing gives back any kind of root as it was."""
    root, as_graph = setting
    with graph_mode(as_graph):
        got = ROUND_TRIPS[function][1](realize(model_of(root)), realize(model_of(root, 100)))
    assert_same(outline_of(got), outline(model_of(root)))


@law(each=on_each_root(LISTINGS))
def test_listings_take_any_root(function: str, setting: tuple[Any, bool]) -> None:
    """A graph function that lists Variables finds each one, under any kind of root."""
    root, as_graph = setting
    with graph_mode(as_graph):
        found = arrays_in(LISTINGS[function][1](realize(model_of(root))))
    held = [x.value for x in state_of(model_of(root)).values() if isinstance(x, Cell)]
    assert_same(sorted(map(number, found.values())), held)
