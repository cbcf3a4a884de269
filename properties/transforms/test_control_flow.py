"""`cond`, `switch` and the loops equal Python's `if`, indexing, `while` and `for`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_close, assert_same, unless_refused
from nnx_verify.flax_api import has, read, write
from nnx_verify.models.arrays import on_device
from nnx_verify.models.transforms.adapters import LOOPS
from nnx_verify.models.transforms.calls import Transform, TransformedCall
from nnx_verify.models.transforms.counters import accumulate, counter
from nnx_verify.models.transforms.outlines import assert_alike, outline, traced
from nnx_verify.models.transforms.programs import ModuleWith, on_host
from nnx_verify.models.transforms.refusals import CHANGED_CARRY
from nnx_verify.models.transforms.styles import Style
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import snapshot
from nnx_verify.strategies.transforms import (
    WITHOUT_UPDATES,
    count_transforms,
    styles,
    transformed_calls,
    transforms,
)

BRANCHES = [("first",), ("second",), ()]
STEPPED = ["cond", "switch", "while_loop", "fori_loop"]


@law(transformed_calls(among=["cond", "switch"]), st.integers(-1, 3), examples=15)
def test_only_the_chosen_branch_takes_effect(call: TransformedCall, index: int) -> None:
    """Of branches that write different Variables, just the chosen one does; indices are clamped."""
    program, style = call.program, call.outer.style
    branches = [replace(program, writes=writes).function() for writes in BRANCHES]
    if call.outer.name == "cond":
        choose, chosen = partial(nnx.cond, index > 0, *branches[:2]), branches[index <= 0]
    else:
        choose, chosen = partial(nnx.switch, index, branches), branches[min(max(index, 0), 2)]
    with style.defaults():
        got = program.effects_of(partial(choose, **style.keywords))
    assert_alike(got, program.effects_of(chosen, on_host))


@law(
    transformed_calls(among=["fori_loop"]),
    st.integers(-1, 2),
    st.integers(0, 3),
    examples=8,
    needs=["nnx.fori_loop"],
)
def test_fori_loop_equals_for(call: TransformedCall, lower: int, upper: int) -> None:
    """The body runs once for each index from `lower` up to `upper`, if there are any."""
    program, style = call.program, call.outer.style

    def body(index: Any, carry: Any) -> Any:
        a, b, x = carry
        return a, b, program.run(a, b, x / 64) + index

    def plain(*carry: Any) -> Any:
        for index in range(lower, upper):
            carry = body(index, carry)
        return carry[2]

    with style.defaults():
        got = program.effects_of(
            lambda *args: nnx.fori_loop(lower, upper, body, args, **style.keywords)[2]
        )
    expected = program.effects_of(plain, on_host)
    assert_same(outline(got), outline(expected))
    assert_close(snapshot(got), snapshot(expected))


@law(styles(), st.integers(0, 3), examples=8, needs=["nnx.while_loop"])
def test_while_loop_equals_while(style: Style, limit: int) -> None:
    """The condition sees the state that the body left, and the caller sees the last of it."""

    def go_on(carry: Any) -> Any:
        return read(carry[0].total)[0] < carry[2]

    def body(carry: Any) -> Any:
        model, y, limit = carry
        return model, y + accumulate(model, 1), limit

    model, plain = counter(), counter(on_host)
    with style.defaults():
        got = nnx.while_loop(go_on, body, (model, on_host([0, 0]), limit), **style.keywords)
    carry = plain, on_host([0, 0]), limit
    while go_on(carry):
        carry = body(carry)
    assert_alike([model, got[0].total, got[1]], [plain, plain.total, carry[1]])
    assert got[0] is model or not style.updates


@law(
    transforms(among=["while_loop", "fori_loop"]),
    st.sampled_from(["while_loop", *["fori_loop"] * has("nnx.fori_loop")]),
    examples=6,
    pinned=[(Transform("while_loop"), "while_loop")],
    needs=["nnx.while_loop"],
)
def test_nested_loops_of_varying_length_can_be_mapped(outer: Transform, inner: str) -> None:
    """Under `vmap`, each member of a batch runs its own number of nested iterations."""
    keywords = outer.style.keywords

    def repeat(loop: str, times: Any, step: Callable[..., Any], model: Any, y: Any) -> Any:
        if loop == "fori_loop":
            return nnx.fori_loop(0, times, lambda _, c: (c[0], step(*c)), (model, y), **keywords)[1]
        go_on, body = lambda c: c[2] < times, lambda c: (c[0], step(*c[:2]), c[2] + 1)
        return nnx.while_loop(go_on, body, (model, y, 0), **keywords)[1]

    def f(model: Any, times: Any) -> Any:
        add = partial(repeat, inner, times, lambda model, y: y + read(model.weight))
        return repeat(outer.name, times, add, model, on_device(0))

    with outer.style.defaults():
        mapped = outer.style.apply(nnx.vmap, f, in_axes=(None, 0))
        got = mapped(ModuleWith(weight=nnx.Param(on_device(2))), np.arange(3))
    assert_same(got, np.float32([0, 2, 8]))


@law(transforms(among=LOOPS), examples=count_transforms(LOOPS))
def test_a_rebuilt_carry_is_followed_or_refused(transform: Transform) -> None:
    """A body that returns a new module in place of its carry acts as in Python, or is refused."""
    start = ModuleWith(held=nnx.Param(on_device(0)))

    def body(model: Any) -> Any:
        return ModuleWith(held=nnx.Param(read(model.held) + 1))

    style = transform.style
    with style.defaults(), unless_refused((ValueError, TypeError), CHANGED_CARRY):
        if transform.name == "scan":
            last = style.apply(nnx.scan, body, in_axes=nnx.Carry, out_axes=nnx.Carry, length=3)(
                start
            )
        elif transform.name == "fori_loop":
            last = nnx.fori_loop(0, 3, lambda _, model: body(model), start, **style.keywords)
        else:
            last = nnx.while_loop(lambda m: read(m.held) < 3, body, start, **style.keywords)
        assert_same([read(start.held), read(last.held)], [on_host(0), on_host(3)])


@law(styles(modes=["updates"]), examples=2, needs=["nnx.fori_loop"])
def test_fori_loop_accepts_a_rebuilt_carry(style: Style) -> None:
    """With graph updates, the body may return a new module of the same structure."""

    def body(_: Any, model: Any) -> Any:
        return ModuleWith(held=nnx.Param(read(model.held) + 1))

    with style.defaults():
        last = nnx.fori_loop(0, 3, body, ModuleWith(held=nnx.Param(on_device(0))), **style.keywords)
    assert_same(read(last.held), np.float32(3))


class Idle:
    """A callable that allows no weak reference, as objects with slots do not."""

    __slots__ = ()

    def __call__(self, *args: Any) -> Any:
        return args[-1]


@dataclass
class Unhashable(Idle):
    """A callable that compares by value and so has no hash, as dataclasses do by default."""


def step_with(transform: Transform, f: Any, operand: Any) -> Any:
    keywords = transform.style.keywords
    match transform.name:
        case "cond":
            return nnx.cond(True, f, f, operand, **keywords)
        case "switch":
            return nnx.switch(0, [f, f], operand, **keywords)
        case "fori_loop":
            return nnx.fori_loop(0, 2, f, operand, **keywords)
    return nnx.while_loop(never, f, operand, **keywords)


def never(_: Any) -> bool:
    return False


@law(transforms(among=STEPPED), examples=count_transforms(STEPPED))
def test_any_callable_can_be_a_branch_or_a_body(transform: Transform) -> None:
    """A callable object, a bound method or a partial application serves as a function does."""
    for f in (Idle(), Unhashable(), Idle().__call__, partial(Idle())):
        with transform.style.defaults():
            assert traced(partial(step_with, transform, f, on_host([1, 2]))).shape == (2,)


@law(
    transforms(among=STEPPED, modes=WITHOUT_UPDATES),
    examples=count_transforms(STEPPED, WITHOUT_UPDATES),
    needs=["reuse of traced branches"],
)
def test_the_same_function_is_not_traced_again(transform: Transform) -> None:
    """Without graph updates, as in JAX, a branch or body that is used again keeps its trace."""
    traces = []

    def f(*args: Any) -> Any:
        traces.append(1)
        return args[-1]

    def count_traces() -> int:
        step_with(transform, f, on_host([1, 2]))
        return len(traces)

    with transform.style.defaults():
        first, second = traced(lambda: [count_traces(), count_traces()])
    assert second == first


@law(transforms(among=LOOPS), examples=2 * count_transforms(LOOPS))
def test_a_loop_returns_the_module_that_it_carried(transform: Transform) -> None:
    """The carry that a loop returns holds a module like the one given, with the last values."""

    def body(model: Any) -> Any:
        write(model.held, read(model.held) + 1)
        return model

    model, options = ModuleWith(held=nnx.BatchStat(on_device(0))), transform.style.keywords
    with transform.style.defaults():
        if transform.name == "scan":
            last = nnx.scan(body, in_axes=nnx.Carry, out_axes=nnx.Carry, length=2, **options)(model)
        elif transform.name == "fori_loop":
            last = nnx.fori_loop(0, 2, lambda _, carry: body(carry), model, **options)
        else:
            last = nnx.while_loop(lambda carry: read(carry.held) < 2, body, model, **options)
    assert_same({"type": type(last)}, {"type": ModuleWith})
    assert_same(snapshot(last), snapshot(ModuleWith(held=nnx.BatchStat(on_device(2)))))
