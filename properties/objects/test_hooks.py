"""Variable hooks run on every read and write, however they were declared."""

from typing import Any

import jax
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same
from nnx_verify.flax_api import read, read_raw, with_hooks, write
from nnx_verify.models.objects.mirror import Holder
from nnx_verify.plugin.declarations import law

WAYS = ["subclass", "with_metadata", "with_metadata_list"]
routes = st.sampled_from(["directly", "clone", "split_merge", "tree_map"])


def hooked(way: str, event: str, hook: Any) -> Any:
    """A Param that holds 1, with `hook` declared in one of the ways. A list has it twice."""
    if way == "subclass":
        return type("Hooked", (nnx.Param,), {f"on_{event}": hook})(1)
    return nnx.Param(with_hooks(lambda: 1, event, [hook] * 2 if way.endswith("list") else hook)())


def carried(variable: Any, route: str) -> Any:
    graphdef, state = nnx.split(model := Holder(w=variable))
    if route in ("directly", "clone"):
        return variable if route == "directly" else nnx.clone(model).w
    return nnx.merge(graphdef, jax.tree.map(int, state) if route == "tree_map" else state).w


@law(st.sampled_from(["get_value", "set_value", "create_value"]), routes, each=WAYS, examples=18)
def test_value_hooks_run_once_per_event(way: str, event: str, route: str) -> None:
    """A hook changes the value at its own event, once, and survives copying without running."""
    gain = 4 if way.endswith("list") else 2
    variable = carried(hooked(way, event, lambda _, value: 2 * value), route)
    created = read_raw(variable)
    write(variable, 3)
    stored = 3 * gain if event == "set_value" else 3
    shown = 3 * gain if event == "get_value" else stored
    assert_same(
        [created, read_raw(variable), read(variable), variable + 0],
        [gain if event == "create_value" else 1, stored, shown, shown],
    )


@law(st.sampled_from(["add_axis", "remove_axis"]), st.integers(0, 2), each=WAYS, examples=5)
def test_axis_hooks_get_the_axis(way: str, event: str, axis: int) -> None:
    """An axis hook is called with the index and name of the axis, at its own event only."""
    calls = []
    variable = hooked(way, event, lambda _, *arguments: calls.append(arguments))
    variable.add_axis(axis, "add_axis")
    variable.remove_axis(axis, "remove_axis")
    assert_same(calls, [(axis, event)] * (2 if way.endswith("list") else 1))


@law(
    st.sampled_from(["get_value", "set_value", "create_value"]),
    needs=["hooks as keywords"],
    examples=4,
)
def test_a_keyword_hook_overrides_the_class(event: str) -> None:
    """A hook given to the constructor is used in place of the one that the class defines."""
    kind = type("Hooked", (nnx.Param,), {f"on_{event}": lambda _, value: value * 2})
    variable = kind(1, **{f"on_{event}": lambda _, value: value * 5})
    if event == "set_value":
        write(variable, 1)
    assert read(variable) == 5


@law(st.integers(1, 3), needs=["nnx.Variable.set_value"], examples=3)
def test_overridden_accessors_are_used(value: int) -> None:
    """A subclass's own `get_value`, `set_value` and `create_value` are the ones that run."""

    class Scaled(nnx.Param):
        def create_value(self, value: int) -> int:
            return value + 10

        def get_value(self, **options: Any) -> int:
            return int(super().get_value(**options)) * 2

        def set_value(self, value: int, **options: Any) -> None:
            super().set_value(-value, **options)

    variable = Scaled(value)
    assert variable + 0 == variable.value == (value + 10) * 2
    variable.value = value
    assert read_raw(variable) == -value
