"""Arbitrary module graphs, filters over them, and operations on them."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from hypothesis import strategies as st

from nnx_verify.flax_api import has
from nnx_verify.models.objects.filters import Rule
from nnx_verify.models.objects.graphs import Arr, Node, Same, Var
from nnx_verify.models.objects.lockstep import Step
from nnx_verify.strategies.rows import Row

PLAIN_KEYS = ("a", "b", "c", "kernel", "B", "_hidden")
AWKWARD_KEYS = ("a", "b", "B", "_hidden", "value", "2", "10", "a/b", "a.b", "é ö")
KINDS = ("Param", "BatchStat", "Adapter", "Intermediate", "Doubled")
TAGS = ("x", "y")


def variables(*, kinds: Sequence[str] = KINDS) -> st.SearchStrategy[Var]:
    """Variables of built-in and custom types, with and without metadata. `Doubled` has a hook."""
    return st.sampled_from([Var(kind, tag) for tag in (None, *TAGS) for kind in kinds])


@cache  # Hypothesis validates each new strategy, which is slow for one so deep
def graphs(
    *,
    variable: st.SearchStrategy[Var] = variables(),
    keys: tuple[str, ...] = AWKWARD_KEYS,
    sharing: bool = True,
    cycles: bool = True,
    arrays: bool = True,
    opaque: bool = True,
    depth: int = 2,
) -> st.SearchStrategy[Node]:
    """Modules that nest modules, NNX and plain containers, Variables, arrays and static values.

    Args:
        variable: the Variables to hold.
        keys: attribute names and dictionary keys.
        sharing: whether a module or Variable may be held twice.
        cycles: whether a module may hold one of its ancestors.
        arrays: whether to hold bare arrays, on the releases that allow them.
        opaque: whether to include `pytree=False` modules.
        depth: how many levels of containers there may be below the root.
    """
    leaf: list[st.SearchStrategy[Any]] = [variable, variable.map(lambda v: v), st.none()]
    if arrays and has("array attributes"):
        leaf.append(st.just(Arr()))
    if sharing:
        leaf.append(st.builds(Same, st.integers(0, 3), st.booleans() if cycles else st.just(False)))
    named = ["module", *["opaque"] * opaque, *["Dict"] * has("nnx.List")]
    ordered = ["list", "tuple", "Sequential", *["List"] * has("nnx.List")]
    key, static = st.sampled_from(keys), st.sampled_from([0, "relu", 1.5, True])

    lengths = st.sampled_from([1, 11, 12, 13])

    child = st.one_of(leaf)
    for _ in range(depth):
        attributes = st.dictionaries(key, item(st.one_of(child, static)), max_size=3)
        child = st.one_of(
            *leaf,
            st.builds(Node, attributes, st.sampled_from(named)),
            st.builds(Node, attributes),
            st.builds(Node, st.lists(item(child), max_size=3).map(tuple), st.sampled_from(ordered)),
            st.builds(Node, st.builds(repeated, variable, lengths), st.sampled_from(ordered)),
            st.builds(Node, mappings(key, item(child)), st.sampled_from(["dict", "OrderedDict"])),
        )
    return st.builds(
        Node, st.dictionaries(key, item(st.one_of(child, static)), min_size=1, max_size=6)
    )


def item(strategy: st.SearchStrategy[Any]) -> st.SearchStrategy[Any]:
    """`strategy` under a short name: Hypothesis prints it, and each level would multiply that."""

    @st.composite
    def items(draw: st.DrawFn) -> Any:
        return draw(strategy)

    return items()


def repeated(variable: Var, times: int) -> tuple[Var, ...]:
    return (variable,) * times


def mappings(key: st.SearchStrategy[str], child: Any) -> st.SearchStrategy[dict[Any, Any]]:
    return st.one_of(
        [st.dictionaries(k, child, max_size=3) for k in (key, st.sampled_from([2, 10]))]
    )


def trees(**options: Any) -> st.SearchStrategy[Node]:
    """Graphs that are also JAX pytrees: nothing shared, nothing opaque. Takes `graphs`' options."""
    return graphs(sharing=False, opaque=False, **options)


def rings() -> st.SearchStrategy[tuple[str, ...]]:
    """The kinds of the nodes in a cycle. The first has an identity, so it can be held again."""
    first = ["module", "opaque", *["Dict", "List"] * has("nnx.List")]
    others = st.lists(st.sampled_from([*first, "list", "tuple", "dict"]), max_size=2)
    return st.builds(lambda kind, rest: (kind, *rest), st.sampled_from(first), others)


def modes(**options: Any) -> dict[str, Row]:
    """A law's rows for both modes: whether it is graph mode, and a graph that the mode allows."""
    return {
        "graph": Row(st.just(True), graphs(**options)),
        "tree": Row(st.just(False), trees(**options), needs=["tree mode"]),
    }


@cache
def filters(*, depth: int = 2) -> st.SearchStrategy[Rule]:
    """Filters by type, tag and path, and their combinations. Never a bare `...` or `True`."""
    simple = [
        *(Rule("type", kind) for kind in (*KINDS[:3], "Variable")),
        *(Rule("tag", tag) for tag in TAGS),
        *(Rule("key", key) for key in ("a", "b", 1)),
        *(Rule("substring", part) for part in ("b", 1) if has("nnx.PathContains(exact)")),
        Rule("path", ("a",)),
        Rule("deeper", 1),
    ]
    constant = ["None", "False", "Nothing", "Everything"]
    rule = st.sampled_from([*simple, *map(Rule, constant)])
    for _ in range(depth):
        part = st.one_of(rule, st.sampled_from([*simple, Rule("..."), Rule("True")]))
        parts = st.lists(part, max_size=3).map(tuple)
        combined = st.builds(Rule, st.sampled_from(["all", "any", "tuple", "list"]), parts)
        rule = st.one_of(
            st.sampled_from(simple), rule, st.builds(Rule, st.just("not"), part), combined
        )
    return rule


def steps(*, ops: Sequence[str]) -> st.SearchStrategy[Step]:
    """Operations for `Lockstep`, by the names of its methods."""
    new = variables() | st.builds(Node, st.fixed_dictionaries({"a": variables()}))
    return st.builds(
        Step,
        st.sampled_from(ops),
        st.integers(0, 11),
        st.sampled_from(PLAIN_KEYS[:3]),
        st.integers(-3, 12),
        new if "set" in ops else st.just(Var()),
    )
