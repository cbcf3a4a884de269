"""What a transform cannot do faithfully, it refuses."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
from flax import nnx
from flax.errors import TraceContextError
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same, refused, unless_refused
from nnx_verify.flax_api import read, write
from nnx_verify.models.transforms.adapters import ADAPTERS, LOOPS
from nnx_verify.models.transforms.calls import Transform, TransformedCall
from nnx_verify.models.transforms.outlines import outline, traced
from nnx_verify.models.transforms.programs import ModuleWith, Program, concrete, held
from nnx_verify.models.transforms.refusals import ALIASING, CHANGED_CARRY
from nnx_verify.models.transforms.styles import Style
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import snapshot
from nnx_verify.strategies.transforms import (
    RUNNING,
    TREE_MODE,
    UNLOOPED,
    WITHOUT_UPDATES,
    count_transforms,
    modes_of,
    one_of,
    styles,
    transforms,
)

# The loops take one carry, in which they do not look for aliases.
REFUSING_ALIASES = [name for name in ADAPTERS if name not in ("while_loop", "fori_loop")]
RETURNING = [*UNLOOPED, "eval_shape", "make_jaxpr"]
# Called by itself, neither of these opens a new trace level.
TRACING = [name for name in ADAPTERS if name not in ("transform_metadata", "custom_vjp")]
CAPTURING = [name for name in TRACING if name in UNLOOPED]
REFUSING_METHODS = [
    *("jit", "remat", "custom_vjp", "checkify", "grad", "value_and_grad", "vjp", "jvp", "vmap"),
    *("pmap", "shard_map", "scan", "eval_shape", "make_jaxpr"),
]
UNABLE_TO_UPDATE = ["jit_partial", "make_jaxpr", "vjp", "jvp"]
# These keep one mode for their whole life, so they have none to choose.
WITH_MODE_KEYWORDS = [name for name in RETURNING if name not in ("split_inputs", "cached_partial")]


def asked_by_keywords(transform: Transform) -> Transform:
    return replace(transform, style=replace(transform.style, explicit=True, decorator=True))


@law(
    transforms(among=REFUSING_ALIASES, modes=["tree"]),
    st.sampled_from(["variable", "holder"]),
    examples=count_transforms(REFUSING_ALIASES, ["tree"]),
    needs=[TREE_MODE],
)
def test_tree_mode_refuses_shared_variables(transform: Transform, shared: str) -> None:
    """In tree mode, arguments that share a Variable are an error."""
    for named in (False, True):
        by_name = replace(transform, style=replace(transform.style, named=named))
        with refused(ValueError, ALIASING):
            TransformedCall(by_name, Program(shared=shared)).transformed()


@law(
    transforms(among=RETURNING, modes=WITHOUT_UPDATES),
    st.sampled_from(["argument", "adopter"]),
    examples=count_transforms(RETURNING, WITHOUT_UPDATES),
    needs=[TREE_MODE],
)
def test_returning_an_argument_needs_updates(transform: Transform, returns: str) -> None:
    """Without graph updates, returning a Variable that came in as an argument is an error."""
    with refused(ValueError, ALIASING):
        TransformedCall(transform, Program(returns=returns)).transformed()
    by_name = replace(transform, style=replace(transform.style, named=True))
    with by_name.style.defaults(), refused(ValueError, ALIASING):
        Program().effects_of(by_name.around(lambda a, b, x: b))


@law(
    styles(transform="scan", modes=WITHOUT_UPDATES),
    examples=4,
    needs=["nnx.scan without updates"],
)
def test_stacking_an_argument_needs_updates(style: Style) -> None:
    """Without graph updates, `scan` refuses to stack a Variable that it carries or slices."""
    for step in (lambda carry, x: (carry, carry), lambda carry, x: (carry, x)):
        with style.defaults(), refused(ValueError, ALIASING):
            style.apply(nnx.scan, step)(*Program().arguments()[:2])


@law(
    transforms(among=CAPTURING, modes=WITHOUT_UPDATES),
    examples=count_transforms(CAPTURING, WITHOUT_UPDATES),
    needs=["refusal of captured Variables"],
)
def test_returning_a_captured_variable_is_refused(transform: Transform) -> None:
    """Without graph updates, returning a Variable from the enclosing scope is an error."""
    captured = nnx.Param(concrete([1, 2]))
    with transform.style.defaults(), refused(ValueError, "captured"):
        transform.around(lambda a, b, x: captured)(*Program().arguments())


@law(
    transforms(among=["scan", "custom_vjp", "transform_metadata"], modes=WITHOUT_UPDATES),
    examples=6,
    needs=["refusal of captured Variables"],
)
def test_other_results_may_not_be_captured_either(transform: Transform) -> None:
    """Nor may a captured Variable be stacked by `scan`, or returned by a rule or a wrapper."""
    captured, x, style = nnx.Param(concrete([1, 2])), concrete([1, 2]), transform.style
    with style.defaults():
        if transform.name == "scan":
            calls = [style.apply(nnx.scan, lambda _: captured, in_axes=0, out_axes=0)]
        elif transform.name == "transform_metadata":
            calls = [partial(transform.around(lambda a, b, x: captured), x, x)]
        else:
            ruled = style.apply(nnx.custom_vjp, lambda _: captured)
            ruled.defvjp(lambda _: (captured, None), lambda *_: (x,))
            calls = [ruled, partial(jax.vjp, ruled)]
        for call in calls:
            with refused(ValueError, "captured"):
                jax.eval_shape(call, x)


@law(
    transforms(among=WITH_MODE_KEYWORDS).map(asked_by_keywords),
    examples=count_transforms(WITH_MODE_KEYWORDS),
    needs=["config.nnx_graph_updates"],
)
def test_keywords_overrule_the_default_mode(transform: Transform) -> None:
    """`graph` and `graph_updates` decide what a transform accepts, whatever the config says."""

    def accepts(program: Program) -> bool:
        with unless_refused(ValueError, ALIASING):
            return bool(traced(TransformedCall(transform, program).transformed))
        return False

    style = transform.style
    assert_same(accepts(Program(returns="argument")), style.updates)
    assert_same(accepts(Program(returns="tied")), style.graph)
    if transform.takes_shared_variables or not style.graph:
        assert_same(accepts(Program(shared="variable")), style.graph)


@law(
    transforms(among=["custom_vjp", "eval_shape"], modes=["graph"]),
    st.sampled_from(["variable", "holder"]),
    examples=4,
    needs=["config.nnx_graph_updates"],
)
def test_sharing_without_updates_is_followed_or_refused(transform: Transform, shared: str) -> None:
    """Where sharing needs graph updates, a transform without them does not untie in silence."""
    call = TransformedCall(transform, Program(shared=shared))
    with unless_refused(ValueError, ALIASING):
        assert_same(outline(traced(call.transformed)), outline(call.plain()))


@law(
    one_of([name for name in UNABLE_TO_UPDATE if modes_of(name)]),
    st.booleans(),
    examples=8,
    needs=["config.nnx_graph_updates"],
)
def test_a_mode_that_is_not_offered_is_refused(transform: str, explicit: bool) -> None:
    """A transform that has no graph updates refuses them, and does not drop them in silence."""
    call = TransformedCall(
        Transform(transform, Style(explicit=explicit)), Program(edits=("add variable",))
    )
    with unless_refused((ValueError, NotImplementedError), "graph_updates"):
        assert_same(outline(traced(call.transformed)), outline(call.plain()))


@law(transforms(among=TRACING), st.booleans(), examples=count_transforms(TRACING))
def test_mutating_a_captured_module_is_refused(transform: Transform, structural: bool) -> None:
    """Changing a module that is not an argument raises, and leaves it as it was."""
    captured = ModuleWith(held=nnx.Param(concrete([1, 2])))
    before = snapshot(captured)

    def f(a: Any, b: Any, x: Any) -> Any:
        if structural:
            captured.extra = nnx.Param(x)
        else:
            write(captured.held, x)
        return x

    with transform.style.defaults(), refused(TraceContextError, "Cannot mutate"):
        transform.around(f)(*Program().arguments())
    assert_same(snapshot(captured), before)


@law(st.sampled_from(["vmap", "scan"]), examples=2)
def test_a_captured_module_cannot_be_changed_as_an_argument(transform: str) -> None:
    """Handing a captured module to an inner transform is no way to leak a tracer into it."""
    captured = ModuleWith(label="old")

    def grow(model: Any, x: Any) -> Any:
        model.extra = nnx.Param(x)
        return x

    mapped = getattr(nnx, transform)(grow, in_axes=(0, 0), out_axes=0)
    with refused((TraceContextError, ValueError), "trace level"):
        jax.eval_shape(partial(mapped, captured), concrete([1, 2]))
    assert_same({"leaked": hasattr(captured, "extra")}, {"leaked": False})


# In some JAX releases, jax.pmap itself does not recover from an error.
@law(transforms(among=[name for name in RUNNING if name != "pmap"]), examples=16)
def test_an_error_inside_leaves_nothing_behind(transform: Transform) -> None:
    """An exception passes through a transform, and the next call is none the worse for it."""
    program, mistakes = Program(), [ZeroDivisionError("the mistake")]

    def f(a: Any, b: Any, x: Any) -> Any:
        if mistakes:
            raise mistakes.pop()
        return program.run(a, b, x)

    def retry() -> Any:
        transformed = transform.around(f)
        with refused(ZeroDivisionError, "the mistake"):
            program.effects_of(transformed)
        return program.effects_of(transformed)

    with transform.style.defaults():
        assert_same(outline(traced(retry)), outline(TransformedCall(transform).plain()))


class Scaler(nnx.Module):
    def __init__(self) -> None:
        self.scale = nnx.Param(concrete(2))

    def __call__(self, x: Any) -> Any:
        return x * read(self.scale)

    def combine(self, a: Any, b: Any, x: Any) -> Any:
        return self(x)


def bind(transform: str, method: Any) -> Any:
    match transform:
        case "scan":
            return nnx.scan(method, in_axes=0, out_axes=0)
        case "checkify":
            checked = nnx.checkify(method)
            return lambda x: checked(x)[1]
    return getattr(nnx, transform)(method)


@law(
    one_of([n for n in ("jit", "remat", "vmap", "pmap", "scan", "checkify") if modes_of(n)]),
    st.booleans(),
    examples=12,
    pinned=[("jit", False)],
)
def test_bound_methods_are_current_or_refused(transform: str, wrapped: bool) -> None:
    """A transformed bound method sees its module's present state, or the transform refuses it."""
    model, x = Scaler(), concrete([3])
    with unless_refused(ValueError, "bound method"):
        transformed = bind(transform, partial(model.__call__) if wrapped else model.__call__)
        before = transformed(x)
        write(model.scale, concrete(5))
        assert_same([before, transformed(x)], [concrete([6]), concrete([15])])


@law(
    transforms(among=REFUSING_METHODS),
    st.booleans(),
    examples=count_transforms(REFUSING_METHODS),
    needs=["refusal of bound methods"],
)
def test_bound_methods_are_refused_by_name(transform: Transform, wrapped: bool) -> None:
    """A transform given a bound method says so, since the module would be captured."""
    method = partial(Scaler().combine) if wrapped else Scaler().combine
    with transform.style.defaults(), refused(ValueError, "bound method"):
        if transform.name in ("grad", "value_and_grad", "pmap", "scan"):
            transform.style.apply(getattr(nnx, transform.name), method)
        else:
            transform.around(method)(*Program().arguments())


@law(
    transforms(among=LOOPS),
    st.sampled_from(["add variable", "delete", "change metadata", "swap"]),
    examples=3 * count_transforms(LOOPS),
)
def test_a_carry_that_changes_is_followed_or_refused(transform: Transform, change: str) -> None:
    """A loop whose body restructures the carry raises, unless it does as the plain call does."""
    program = Program(edits=(change,))

    def swap(a: Any, b: Any, x: Any) -> Any:
        a.held, b.held = held(b), held(a)
        return x

    f = swap if change == "swap" else program.function()
    # fori_loop runs out of leaves when one was deleted, before it comes to its own check.
    words = CHANGED_CARRY + "|^generator raised StopIteration" * (change == "delete")
    with transform.style.defaults(), unless_refused((ValueError, TypeError, RuntimeError), words):
        got = traced(lambda: program.effects_of(transform.around(f)))
        assert_same(outline(got), outline(program.effects_of(f)))


@law(st.sampled_from(["add variable", "change static", "replace"]), needs=["nnx.cached_partial"])
def test_cached_partial_refuses_structure_changes(change: str) -> None:
    """`cached_partial` raises if its function leaves a cached argument restructured."""
    with refused(ValueError, "cached_partial was mutated"):
        traced(TransformedCall(Transform("cached_partial"), Program(edits=(change,))).transformed)


@law(st.sampled_from(["add variable", "change static"]), needs=["nnx.shard_map"], examples=2)
def test_cached_shard_map_refuses_structure_changes(change: str) -> None:
    """`cached_partial` guards the structure of its arguments around `shard_map` as around `jit`."""
    program = Program(edits=(change,))
    mapped = Transform("shard_map").around(program.function())
    with refused(ValueError, "cached_partial was mutated"):
        traced(lambda: program.effects_of(lambda a, b, x: nnx.cached_partial(mapped, a, b)(x)))


@law(st.sampled_from(["change metadata", "add metadata"]), needs=["nnx.jit_partial"], examples=2)
def test_jit_partial_follows_or_refuses_metadata_changes(change: str) -> None:
    """`jit_partial` does not drop a change of metadata in silence."""
    call = TransformedCall(Transform("jit_partial", Style("tree")), Program(edits=(change,)))
    with unless_refused(ValueError, "metadata changed"):
        assert_same(outline(traced(call.transformed)), outline(call.plain()))
