"""Tree mode equals graph mode where nothing is shared, and refuses the rest."""

import pickle
from contextlib import nullcontext
from copy import deepcopy
from itertools import product
from typing import Any

from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_raises, assert_same, refused
from nnx_verify.engine.observation import outcome
from nnx_verify.flax_api import graph_mode, to_pure_dict
from nnx_verify.models.objects.cycles import watched_ring
from nnx_verify.models.objects.filters import Rule
from nnx_verify.models.objects.graphs import Node, Same, Var
from nnx_verify.models.objects.mirror import Holder, listing_of, outline_of
from nnx_verify.plugin.declarations import law, observation
from nnx_verify.reference.graphs import partition
from nnx_verify.strategies.objects import KINDS, filters, graphs, trees, variables
from nnx_verify.strategies.scalars import flags

TIED = Node({"a": Var(), "b": Same()})
NO_TREES = [TIED, Node({"a": Node(kind="opaque")})]
WALKS = ["split", "state", "graphdef", "clone", "flatten", "iter_graph", "iter_modules"]
WALKS += ["recursive_map", "view", "view_info", "reseed", "set_attributes", "backup_keys"]
ROOT_WALKS = [*WALKS, "iter_children", "iter_module_children", "apply", "unpack", "map"]
ROOT_WALKS += ["with_attributes"]
CYCLE_WALKS = ["iter_graph", "recursive_map"]


@law(trees(), filters(), needs=["tree mode"], examples=30)
def test_split_equals_graph_mode(graph: Node, rule: Rule) -> None:
    """In tree mode `split` gives the same parts as in graph mode, and they merge to the same."""
    graphdef, *parts = nnx.split(graph.build(), rule.build(), ..., graph=False)
    assert_same([listing_of(part) for part in parts], partition(graph.model(), [rule]))
    assert_same(outline_of(nnx.merge(graphdef, *parts)), graph.outline())


@law(trees(variable=variables(kinds=KINDS[:4])), needs=["tree mode"], examples=15)
def test_copies_equal_graph_mode(graph: Node) -> None:
    """In tree mode a clone, or a merged pure dict, is the same graph with new Variables."""
    real = graph.build()
    graphdef, state = nnx.split(real, graph=False)
    for copied in (nnx.clone(real, graph=False), nnx.merge(graphdef, to_pure_dict(state))):
        assert_same(outline_of([real, copied]), outline_of([graph.build(), graph.build()]))


@law(graphs(cycles=False, depth=1), pinned=NO_TREES, needs=["tree mode"], examples=4)
def test_pythons_protocols_take_graphs_in_tree_mode(graph: Node) -> None:
    """`deepcopy`, `pickle` and `repr` have no mode to choose, and take any graph in tree mode."""
    real = graph.build()
    printed = repr(real)
    with graph_mode(False):
        copies = [deepcopy(real), pickle.loads(pickle.dumps(real))]
        assert repr(real) == printed
    assert_same([outline_of(copy) for copy in copies], [graph.outline()] * 2)


def walk(name: str, real: Any, **mode: bool) -> None:
    if name in ("map", "recursive_map"):
        getattr(nnx, name)(lambda _, node: node, real, **mode)
    elif name == "set_attributes":
        real.set_attributes(**mode)
    elif name == "apply":
        graphdef, state = nnx.split(real, graph=True)
        graphdef.apply(state, **mode).set_attributes(graph=True)
    elif name == "backup_keys":
        nnx.rnglib.backup_keys(real, **mode)
    else:
        result = getattr(nnx, name)(real, **mode)
        list(result) if name.startswith("iter") else None


@law(st.sampled_from(WALKS), st.sampled_from(NO_TREES), needs=["tree mode"], examples=36)
def test_what_is_no_tree_is_refused(name: str, graph: Node) -> None:
    """Sharing and opaque modules are refused in tree mode, by keyword or by default alike."""
    assert_raises(ValueError, walk, name, graph.build(), graph=False)
    walk(name, graph.build())
    with graph_mode(False):
        assert_raises(ValueError, walk, name, graph.build())
        walk(name, graph.build(), graph=True)


SPLITS: dict[str, dict[str, int]] = {
    "split_rngs": {"splits": 2},
    "fork_rngs": {"split": 2},
    "with_rngs": {"split": 2},
}
SETTINGS = list(product([None, False, True], *[[False, True]] * 3))


@law(st.sampled_from(SETTINGS), each=list(SPLITS), needs=["nnx.with_rngs"], examples=len(SETTINGS))
def test_splits_take_the_mode_asked_for(name: str, setting: tuple[Any, bool, bool, bool]) -> None:
    """Functions and decorators that split streams take the keyword's mode, or else the default."""
    (keyword, default, updates, decorate), split = setting, getattr(nnx, name)
    options = SPLITS[name] | {"graph": keyword, "graph_updates": updates and name != "with_rngs"}
    is_graph = default if keyword is None else keyword
    with graph_mode(default), nullcontext() if is_graph else refused(ValueError, "[Tt]ree.mode"):
        split(**options)(id)(TIED.build()) if decorate else split(TIED.build(), **options)


@law(
    st.sampled_from(ROOT_WALKS),
    needs=["nnx.iter_module_children"],
    examples=len(ROOT_WALKS),
)
def test_every_walk_obeys_the_mode_context(name: str) -> None:
    """An opaque module is refused in `set_graph_mode(False)`, unless a keyword asks for a graph."""
    real = Node(kind="opaque").build()
    walk(name, real)
    assert_raises(ValueError, walk, name, real, graph=False)
    with nnx.set_graph_mode(False):
        walk(name, real, graph=True)
        found = outcome(lambda: walk(name, real))
    assert_same({"by context": str(found)}, {"by context": "raises ValueError"})


@law(st.sampled_from(CYCLE_WALKS), st.integers(2, 4), needs=["tree mode"], examples=6)
def test_cycles_are_refused(name: str, length: int) -> None:
    """A cycle of modules is reported as one, while a stateless module held twice is none."""
    with refused(ValueError, "[Cc]ycle"):
        walk(name, watched_ring(length), graph=False)
    walk(name, Node({"a": Node(), "b": Same()}).build(), graph=False)


@observation(CYCLE_WALKS, impact="minor", needs=["tree mode"])
def test_self_reference(name: str) -> dict[str, Any]:
    """What a walk in tree mode does with a module that holds itself: refuse it, or never end."""
    return {"outcome": outcome(lambda: walk(name, watched_ring(1), graph=False))}


@law(st.lists(flags(), min_size=1, max_size=3), flags(), needs=["nnx.set_graph_mode"], examples=10)
def test_mode_contexts_nest(choices: list[bool], as_decorator: bool) -> None:
    """`set_graph_mode` holds inside its block or function, and the outer mode returns after it."""

    def descend(expected: bool, rest: list[bool]) -> None:
        if rest and as_decorator:
            nnx.set_graph_mode(rest[0])(descend)(rest[0], rest=rest[1:])
        elif rest:
            with nnx.set_graph_mode(rest[0]):
                descend(rest[0], rest[1:])
        nnx.split(TIED.build()) if expected else assert_raises(ValueError, nnx.split, TIED.build())

    descend(True, choices)


@law(
    st.lists(flags(), min_size=1, max_size=3),
    flags(),
    needs=["nnx.split_rngs(graph_updates)"],
    examples=8,
)
def test_update_contexts_nest(choices: list[bool], as_decorator: bool) -> None:
    """`set_graph_updates` holds inside its block or function, and the outer choice after it."""

    def descend(expected: bool, rest: list[bool]) -> None:
        if rest and as_decorator:
            nnx.set_graph_updates(rest[0])(descend)(rest[0], rest=rest[1:])
        elif rest:
            with nnx.set_graph_updates(rest[0]):
                descend(rest[0], rest[1:])
        copies = [
            type(split(TIED.build(), **SPLITS[split.__name__])) is Holder
            for split in (nnx.split_rngs, nnx.fork_rngs)
        ]
        assert_same({"gives a copy": copies}, {"gives a copy": [not expected] * 2})
        with refused(NotImplementedError, "graph_updates") if expected else nullcontext():
            nnx.with_rngs(TIED.build())
        with nullcontext() if expected else refused(ValueError, "graph_updates"):
            nnx.cached_partial(id, TIED.build())

    descend(True, choices)
