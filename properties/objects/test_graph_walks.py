"""Iterating over a graph, mapping over it, and popping from it."""

from typing import Any

from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same, unless_refused
from nnx_verify.flax_api import (
    graph_mode,
    is_object,
    is_variable,
    iter_children,
    iter_modules,
    read_raw,
)
from nnx_verify.models.objects.filters import Rule
from nnx_verify.models.objects.graphs import Node, Same, Var
from nnx_verify.models.objects.mirror import Holder, follow, listing_of, outline_of
from nnx_verify.plugin.declarations import law
from nnx_verify.reference import graphs as reference
from nnx_verify.reference.graphs import Box, Cell, has_identity, nodes
from nnx_verify.strategies.objects import filters, graphs, modes
from nnx_verify.strategies.scalars import flags

SHARED = Node({"a": Node({"a": Var("BatchStat")}), "b": Same(1), "c": Same()})


@law(each=modes())
def test_iter_graph_visits_each_node_once(as_graph: bool, graph: Node) -> None:
    """`iter_graph` yields every module and Variable once, under its path, children first."""
    real = graph.build()
    with graph_mode(as_graph):
        found = [(p, x) for p, x in nnx.iter_graph(real) if is_object(x) or is_variable(x)]
    paths = [path for path, _ in found]
    assert_same(sorted(paths), [p for p, x in nodes(graph.model()).items() if has_identity(x)])
    assert all(node is follow(real, path) for path, node in found)
    assert not any(
        late[: len(early)] == early for i, early in enumerate(paths) for late in paths[i + 1 :]
    )


@law(each=modes(), examples=12)
def test_iter_modules_yields_each_module_once(as_graph: bool, graph: Node) -> None:
    """`iter_modules` yields every module once, under its path."""
    real = graph.build()
    with graph_mode(as_graph):
        found, by_method = list(iter_modules(real)), [path for path, _ in real.iter_modules()]
    boxes = {
        p: x for p, x in nodes(graph.model()).items() if isinstance(x, Box) and has_identity(x)
    }
    assert sorted(path for path, _ in found) == sorted(by_method) == list(boxes)
    assert all(module is follow(real, path) for path, module in found)


@law(each=modes(), examples=12)
def test_iter_children_yields_the_direct_modules(as_graph: bool, graph: Node) -> None:
    """`iter_children` yields the modules held directly, and nothing from further down."""
    real, held = graph.build(), graph.model().children
    with graph_mode(as_graph):
        found, by_method = list(iter_children(real)), [key for key, _ in real.iter_children()]
    expected = sorted(key for key, x in held.items() if isinstance(x, Box) and has_identity(x))
    assert [key for key, x in found if is_object(x)] == expected
    assert by_method == [key for key, _ in found]
    assert all(child is getattr(real, key) and has_identity(held[key]) for key, child in found)


@law(each=modes(), needs=["nnx.iter_module_children"], examples=12)
def test_iter_module_children_yields_only_modules(as_graph: bool, graph: Node) -> None:
    """`iter_module_children` yields exactly the modules held directly."""
    real, held = graph.build(), graph.model().children
    expected = sorted(key for key, x in held.items() if isinstance(x, Box) and has_identity(x))
    found = list(nnx.iter_module_children(real, graph=as_graph))
    assert [(key, id(x)) for key, x in found] == [(key, id(getattr(real, key))) for key in expected]


@law(
    graphs(),
    st.sampled_from([Rule("..."), Rule("type", "Param")]),
    pinned=[(SHARED, Rule("..."))],
    needs=["nnx.find_duplicates"],
    examples=30,
)
def test_find_duplicates_lists_what_is_shared(graph: Node, only: Rule) -> None:
    """`find_duplicates` gives the paths of each selected module or Variable that is held twice."""
    groups: dict[Any, list[Any]] = {}
    for path, node, home in reference.visits(graph.model()):
        if reference.selects(only, path, node):
            groups.setdefault(home, []).append(path)
    found = nnx.find_duplicates(graph.build(), only=only.build())
    assert sorted(found) == sorted(paths for paths in groups.values() if len(paths) > 1)


@law(each=modes(), needs=["nnx.map"], examples=12)
def test_map_builds_a_changed_copy(as_graph: bool, graph: Node) -> None:
    """`map` gives a new graph with the function's results, and leaves the original alone."""

    def add(path: Any, leaf: Any) -> Any:
        assert leaf is follow(real, path)
        return read_raw(leaf) + 100 if is_variable(leaf) else leaf + 100

    real = graph.build()
    assert_same(outline_of(nnx.map(add, real, graph=as_graph)), graph.outline(offset=100))
    assert_same(outline_of(real), graph.outline())


@law(flags(), flags(), needs=["nnx.map(recreate_variables)"], examples=4)
def test_map_wraps_raw_results_unless_told_not_to(as_graph: bool, recreate: bool) -> None:
    """A raw value that `map` gets for a Variable goes into a new one, or else takes its place."""
    real = Node({"a": Var()}).build()
    mapped = nnx.map(lambda _, x: read_raw(x), real, graph=as_graph, recreate_variables=recreate)
    assert_same(outline_of(mapped), outline_of(real if recreate else Holder(a=read_raw(real.a))))


@law(each=modes(cycles=False), needs=["nnx.recursive_map"])
def test_recursive_map_replaces_nodes_in_a_copy(as_graph: bool, graph: Node) -> None:
    """`recursive_map` visits each module once, children first, and puts the results in a copy."""
    real, model, seen = graph.build(), graph.model(), []

    def mark(path: Any, node: Any) -> Any:
        if isinstance(node, Holder):
            seen.append(path)
            node.rank = len(seen)
        return node

    with graph_mode(as_graph):
        mapped = nnx.recursive_map(mark, real)
    for path, box in nodes(model).items():
        if isinstance(box, Box) and box.kind == "module":
            box.children["rank"] = seen.index(path) + 1
    assert_same(outline_of(mapped), reference.outline(model))
    assert_same(outline_of(real), graph.outline())
    assert seen[-1] == () and len(set(seen)) == len(seen)


@law(each=modes(cycles=False, arrays=False), needs=["nnx.recursive_map"])
def test_recursive_map_can_swap_variables(as_graph: bool, graph: Node) -> None:
    """Variables that `recursive_map` swaps are new in the copy, and the original keeps its own."""
    real = graph.build()
    with graph_mode(as_graph), unless_refused(ValueError, "Cannot update .*(tuple|OrderedDict)"):
        mapped = nnx.recursive_map(
            lambda _, x: x.replace(read_raw(x) + 100) if is_variable(x) else x, real
        )
        assert_same(
            {"original": outline_of(real), "copy": outline_of(mapped)},
            {"original": graph.outline(), "copy": graph.outline(offset=100)},
        )


@law(graphs(), filters(), needs=["nnx.set_metadata"], examples=12)
def test_set_metadata_reaches_the_selected_variables(graph: Node, only: Rule) -> None:
    """`nnx.set_metadata` annotates exactly the Variables that its filter selects, or else all."""
    real, model = graph.build(), graph.model()
    nnx.set_metadata(real, only=only.build(), chosen=True)
    nnx.set_metadata(real, seen=True)
    for path, leaf in reference.state_of(model).items():
        if isinstance(leaf, Cell):
            leaf.metadata |= {"chosen": True} if reference.selects(only, path, leaf) else {}
            leaf.metadata["seen"] = True
    assert_same(outline_of(real), reference.outline(model))


POPPED = st.lists(st.sampled_from(["BatchStat", "Intermediate", "Adapter"]), min_size=1, max_size=2)


@law(
    graphs(),
    POPPED,
    pinned=[(Node({"a": Node({"a": Var("BatchStat")}, "dict")}), ["BatchStat"])],
    examples=40,
)
def test_pop_removes_and_returns_the_matches(graph: Node, kinds: list[str]) -> None:
    """`pop` returns what its filters select and removes it, unless a sequence holds it."""
    real, model, rules = graph.build(), graph.model(), [Rule("type", kind) for kind in kinds]
    expected = reference.partition(model, rules)[:-1]
    places = [place for kind in set(kinds) for place in reference.holders(model, kind)]
    fixed = "|".join({box.kind for box, _ in places} & {"list", "tuple", "List", "OrderedDict"})
    with unless_refused(ValueError, f"Cannot pop key .* of type ({fixed})$"):
        popped = nnx.pop(real, *(rule.build() for rule in rules))
        assert_same([listing_of(x) for x in ([popped] if len(kinds) == 1 else popped)], expected)
        for box, key in places:
            del box.children[key]
        if any(box.kind == "List" for box, _ in places):  # how the list closes up is left open
            left = reference.listing(reference.state_of(model))
            assert_same(set(listing_of(real).values()), set(left.values()))
        else:
            assert_same(outline_of(real), reference.outline(model))
