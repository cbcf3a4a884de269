from nnx_verify.models.objects.filters import Rule
from nnx_verify.models.objects.graphs import Node, Same, Var
from nnx_verify.models.objects.mirror import outline_of
from nnx_verify.reference.graphs import Box, duplicate, outline, partition

GRAPH = Node(
    {
        "b": Var(tag="x"),
        "a": Node((Same(), Var("BatchStat"), 7), "list"),
        "c": Node({"up": Same(3, cycle=True)}),
    }
)
OUTLINE = {
    (): "module",
    ("a",): "list",
    ("a", 0): "Param(1.0) [('tag', 'x')]",
    ("a", 1): "BatchStat(2.0)",
    ("a", 2): "7",
    ("b",): "the object at /a/0",
    ("c",): "module",
    ("c", "up"): "the object at /",
}


def test_outline_shows_values_sharing_and_cycles():
    assert GRAPH.outline() == outline_of(GRAPH.build()) == OUTLINE
    assert {"sharing", "cycle", "index"} <= GRAPH.traits


def test_a_duplicate_shares_nothing_with_its_original():
    model = GRAPH.model()
    both = outline(Box("list", {0: model, 1: duplicate(model)}))
    assert both[(1, "a", 0)] == OUTLINE[("a", 0)]
    assert both[(1, "b")] == "the object at /1/a/0"


def test_a_leaf_goes_to_the_first_rule_that_selects_it():
    parts = partition(GRAPH.model(), [Rule("tag", "x"), Rule("type", "Variable")])
    assert [list(part) for part in parts] == [[("a", 0)], [("a", 1)], []]
