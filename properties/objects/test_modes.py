"""Switching modes: in place with `set_attributes`, `train` and `eval`, or in a view."""

from typing import Any

from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_raises, assert_same
from nnx_verify.flax_api import view, view_hook_name
from nnx_verify.models.objects.filters import Rule
from nnx_verify.models.objects.graphs import Node
from nnx_verify.models.objects.mirror import Holder, follow, outline_of, realize
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.graphs import Box, Cell, nodes, outline, selects
from nnx_verify.strategies.objects import graphs, modes
from nnx_verify.strategies.scalars import flags

EVERYWHERE = Rule("...")
places = st.sampled_from([EVERYWHERE, Rule("key", "a"), Rule("deeper", 0), Rule("path", ())])


def with_switches(graph: Node, only: Rule = EVERYWHERE, **settings: Any) -> Box:
    """The graph with two switches on every other module, set as given on the selected ones."""
    model = graph.model()
    modules = [(p, x) for p, x in nodes(model).items() if isinstance(x, Box) and x.kind == "module"]
    for path, module in modules[::2]:
        module.children |= {"deterministic": "unset", "use_running_average": "unset"}
        module.children |= settings if selects(only, path, module) else {}
    return model


@law(graphs(), flags(), examples=12)
def test_train_and_eval_set_every_switch(graph: Node, evaluate: bool) -> None:
    """`eval` and `train` set both switches, and any given attribute, wherever they exist."""
    real = realize(with_switches(graph, extra=0))
    (real.eval if evaluate else real.train)(extra=1, absent=2)
    expected = with_switches(graph, deterministic=evaluate, use_running_average=evaluate, extra=1)
    assert_same(outline_of(real), outline(expected))


@law(graphs(), places, examples=12)
def test_set_attributes_reaches_the_selected_modules(graph: Node, only: Rule) -> None:
    """`set_attributes` sets what the selected modules already have, and raises if none has it."""
    real = realize(with_switches(graph))
    real.set_attributes(only.build(), deterministic=True, absent=1, raise_if_not_found=False)
    assert_same(outline_of(real), outline(with_switches(graph, only, deterministic=True)))
    assert_raises(ValueError, real.set_attributes, deterministic=True, absent=1)
    real.set_attributes(deterministic=False)
    assert_same(outline_of(real), outline(with_switches(graph, deterministic=False)))


@law(places, each=modes(cycles=False), needs=["nnx.with_attributes"], examples=10)
def test_with_attributes_changes_a_copy(as_graph: bool, graph: Node, only: Rule) -> None:
    """`with_attributes` sets attributes in a copy that shares the original's Variables."""
    real = realize(with_switches(graph))
    options = {"only": only.build(), "raise_if_not_found": False, "graph": as_graph}
    changed = nnx.with_attributes(real, deterministic=True, absent=1, **options)
    assert_same(outline_of(changed), outline(with_switches(graph, only, deterministic=True)))
    assert_same(outline_of(real), outline(with_switches(graph)))
    for path, node in nodes(graph.model()).items():
        assert not isinstance(node, Cell) or follow(changed, path) is follow(real, path)
    assert_raises(ValueError, nnx.with_attributes, real, absent=1)
    assert nnx.with_attributes(real, deterministic=False).deterministic is False


def viewable() -> Any:
    def set_view(self: Any, loud: bool | None = None, **rest: Any) -> dict[str, Any]:
        """Args:
        loud: whether to shout.
        """
        self.loud = self.loud if loud is None else loud
        return rest

    return type("Viewable", (Holder,), {view_hook_name(): set_view})(loud=False, w=nnx.Param(0))


@law(places, needs=["nnx.view"], examples=5)
def test_view_switches_a_copy(only: Rule) -> None:
    """`view` calls the selected modules' hook in a copy, which shares the original's Variables."""
    real = Holder(a=viewable(), b=viewable())
    viewed = view(real, loud=True, only=only.build(), raise_if_not_found=False)
    for name in ("a", "b"):
        old, new = getattr(real, name), getattr(viewed, name)
        assert (old.loud, new.loud) == (False, selects(only, (name,), None))
        assert new.w is old.w
    assert view(real, loud=True).a.loud
    assert_raises(ValueError, view, Holder(a=nnx.Dropout(0.5)), deterministic=True, absent=1)
    assert_raises(ValueError, view, Holder(), loud=True)


@law(flags(), needs=["nnx.view_info(only)", "tree mode"], examples=3)
def test_view_info_names_the_switches(select: bool) -> None:
    """`view_info` names each selected class that has a hook, and the hook's parameters."""
    real = Holder(a=nnx.Dropout(0.5), b=nnx.BatchNorm(1, rngs=nnx.Rngs(0)))
    text = nnx.view_info(real, only=nnx.Dropout if select else ...)
    assert "Dropout:" in text and "deterministic: bool | None = None" in text
    assert ("BatchNorm:" in text, "use_running_average" in text) == (not select, not select)
    assert "Holder" not in text and "self" not in text
