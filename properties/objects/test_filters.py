"""Filters partition the state."""

from collections.abc import Callable
from functools import partial
from typing import Any

from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_raises, assert_same
from nnx_verify.flax_api import state_function
from nnx_verify.models.objects.filters import Rule
from nnx_verify.models.objects.graphs import Node
from nnx_verify.models.objects.mirror import listing_of
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.graphs import partition
from nnx_verify.strategies.objects import filters, graphs

rule_lists = st.lists(filters(), min_size=1, max_size=3)


def listings(result: Any, count: int) -> list[dict[Any, str]]:
    """One filter gives a state; several give a tuple of them."""
    return [listing_of(part) for part in ([result] if count == 1 else result)]


@law(graphs(), rule_lists, examples=50)
def test_each_leaf_goes_to_the_first_match(graph: Node, rules: list[Rule]) -> None:
    """`state` and `filter_state` give each leaf to the first filter that selects it."""
    real, built, expected = (
        graph.build(),
        [r.build() for r in rules],
        partition(graph.model(), rules),
    )
    assert_same(listings(nnx.state(real, *built), len(rules)), expected[:-1])
    filtered = state_function("filter_state")(nnx.state(real), *built)
    assert_same(listings(filtered, len(rules)), expected[:-1])


@law(graphs(), rule_lists, st.sampled_from(["...", "True"]), examples=25)
def test_split_partitions_or_refuses(graph: Node, rules: list[Rule], rest: str) -> None:
    """`split` and `split_state` partition the state, and raise if the filters leave a leaf over."""
    real, built, expected = (
        graph.build(),
        [r.build() for r in rules],
        partition(graph.model(), rules),
    )
    split_state, state = state_function("split_state"), nnx.state(real)
    assert_same(listings(nnx.split(real, *built, Rule(rest).build())[1:], 0), expected)
    assert_same(listings(split_state(state, *built, Rule(rest).build()), 0), expected)
    if expected[-1]:
        assert_raises(ValueError, nnx.split, real, *built)
        assert_raises(ValueError, split_state, state, *built)
    else:
        assert_same(listings(split_state(state, *built), len(rules)), expected[:-1])


@law(graphs(), rule_lists, needs=["nnx.to_flat_state"], examples=15)
def test_flat_states_filter_split_and_merge(graph: Node, rules: list[Rule]) -> None:
    """A flat state filters and splits like a nested one, and its parts merge back in order."""
    flat, built = nnx.to_flat_state(nnx.state(graph.build())), [rule.build() for rule in rules]
    expected, parts, chosen = (
        partition(graph.model(), rules),
        flat.split(*built, ...),
        flat.filter(*built),
    )
    assert_same([listing_of(part.to_nested_state()) for part in parts], expected)
    assert [list(part.paths) for part in ([chosen] if len(rules) == 1 else chosen)] == [
        list(part) for part in expected[:-1]
    ]
    assert type(flat).merge(*reversed(parts)).paths == flat.paths
    assert type(flat).merge(reversed(list(flat))).paths == flat.paths


@law(filters(), st.sampled_from(["...", "True"]), st.integers(0, 2), examples=8)
def test_catch_all_must_come_last(rule: Rule, rest: str, before: int) -> None:
    """`...` or `True` before another filter is refused; repeated at the end, it selects nothing."""
    real, rules = Node().build(), [rule.build()] * before + [Rule(rest).build()]
    uses: list[Callable[..., Any]] = [
        partial(nnx.state, real),
        partial(state_function("split_state"), nnx.state(real)),
        lambda *built: nnx.split(real, *built)[1:],
        lambda *built: nnx.filterlib.filters_to_predicates(built),
    ]
    for use in uses:
        for later in (rule.build(), False):
            assert_raises(ValueError, use, *rules, later)
        assert len(use(*rules, ...)) == len(use(*rules, True)) == before + 2


@law(filters(), filters(), examples=60)
def test_filters_compare_by_meaning(one: Rule, other: Rule) -> None:
    """Filters built alike are equal and hash alike; equal filters were built alike."""

    def predicate(rule: Rule) -> Any:
        return nnx.filterlib.to_predicate(rule.build())

    def canonical(rule: Rule) -> str:
        text = repr(rule)
        for spelling in ("tuple", "list"):
            text = text.replace(f"'{spelling}'", "'any'")
        for spelling in ("...", "True"):
            text = text.replace(f"'{spelling}'", "'Everything'")
        return text.replace("'None'", "'Nothing'").replace("'False'", "'Nothing'")

    if "deeper" not in repr(one):  # a function equals only itself
        assert predicate(one) == predicate(one) and hash(predicate(one)) == hash(predicate(one))
        assert (predicate(one) == predicate(other)) == (canonical(one) == canonical(other))
