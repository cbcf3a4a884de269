"""What Flax prints about a model is true of it: its sizes, and the switches of its views."""

import re
from collections import Counter
from typing import Any

from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same
from nnx_verify.flax_api import view_hook_name
from nnx_verify.models.arrays import on_device
from nnx_verify.models.objects.graphs import Node
from nnx_verify.models.objects.mirror import Holder
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.graphs import Cell, state_of
from nnx_verify.strategies.objects import graphs
from nnx_verify.strategies.scalars import flags

VIEW_INFO = ["nnx.view_info(only)", "tree mode"]


@law(graphs(cycles=False), needs=["sizes in repr"], examples=10)
def test_repr_counts_each_entry_once(graph: Node) -> None:
    """A module's `repr` opens with the number of entries of each Variable type, and their total."""
    real = Holder(inner=graph.build(), rngs=nnx.Rngs(0), row=nnx.Param(on_device([1, 2, 3])))
    held = [leaf.kind for leaf in state_of(graph.model()).values() if isinstance(leaf, Cell)]
    sizes = Counter(held) + Counter(Param=3, RngState=2)
    printed = {
        kind: int(n) for kind, n in re.findall(r"(\w+): (\d+) \(", repr(real).split("\n")[0])
    }
    assert_same(printed, {**sizes, "Total": sizes.total()})


def view_info_of(hook: Any) -> list[str]:
    return str(nnx.view_info(type("Own", (Holder,), {view_hook_name(): hook})())).splitlines()


@law(
    st.lists(st.integers(1, 3), min_size=2, max_size=2),
    flags(),
    needs=VIEW_INFO,
    examples=6,
)
def test_view_info_quotes_the_docstring(lengths: list[int], returns: bool) -> None:
    """`view_info` gives each parameter of a hook with its description, or else the signature."""

    def hook(self: Any, loud: bool, level: int = 1, **kwargs: Any) -> None:
        pass

    assert_same(view_info_of(hook)[1].partition("(")[2].split(", ")[1], "loud: bool")
    expected, lines = (
        ["Own:"],
        ["Switch.\n  level: no parameter, before the list of them.", "", "Args:"],
    )
    for signature, length in zip(["loud: bool", "level: int = 1"], lengths, strict=True):
        name = signature.partition(":")[0]
        first, *more = (f"line {index} on {name}" for index in range(length))
        lines += [f"  {name}: {first}", *(f"    {line}" for line in more)]
        expected += [f"  {signature}", *(f"    {line}" for line in (first, *more))]
    hook.__doc__ = "\n".join(lines + ["Returns:", "  level: no parameter."] * returns)
    printed = [re.sub(r"<class '(\w+)'>", r"\1", line) for line in view_info_of(hook) if line]
    assert_same(printed, expected)


@law(
    st.sampled_from([None, "Args:\n  loud: whether to shout.", "Switch."]),
    needs=VIEW_INFO,
    examples=3,
)
def test_view_info_takes_any_docstring(docstring: str | None) -> None:
    """`view_info` names a hook's parameter, whether or not its docstring describes it."""

    def hook(self: Any, loud: bool = False) -> None:
        pass

    hook.__doc__ = docstring and f"\n{docstring}"
    assert "loud" in view_info_of(hook)[1]
