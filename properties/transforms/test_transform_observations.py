"""What Flax leaves open about transforms, and users come to depend on."""

from functools import partial
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.engine.observation import outcome
from nnx_verify.flax_api import is_variable, read, write
from nnx_verify.models.arrays import on_device
from nnx_verify.models.transforms.calls import Transform, TransformedCall
from nnx_verify.models.transforms.counters import accumulate, counter
from nnx_verify.models.transforms.outlines import outline, traced
from nnx_verify.models.transforms.programs import ModuleWith, Program, concrete, held, hold, on_host
from nnx_verify.models.transforms.styles import Style
from nnx_verify.plugin.declarations import observation
from nnx_verify.snapshots import values

# Those that every release from 0.10.2 has.
CLASSIC = ["jit", "remat", "grad", "vmap", "cond", "scan", "while_loop", "fori_loop"]
HOLDERS = ["module", "buffered", "list", "dict", "variable"]


def by_default(transform: str, f: Any) -> Any:
    """`f` under a transform, in whatever mode the release starts in."""
    return Transform(transform).around(f)


@observation(CLASSIC, impact="silent")
def test_default_mode_of(transform: str) -> dict[str, object]:
    """What a transform does by default with sharing, new attributes and returned arguments."""

    def as_in_python(program: Program) -> bool:
        got = traced(lambda: program.effects_of(by_default(transform, program.function())))
        return outline(got) == outline(program.effects_of(program.run, on_host))

    programs = {
        "shared Variable": Program(shared="variable"),
        "new attribute": Program(edits=("add variable",)),
        "new metadata": Program(edits=("add metadata",)),
        "returned argument": Program(returns="argument"),
    }
    return {name: outcome(partial(as_in_python, program)) for name, program in programs.items()}


@observation(["jit", "grad", "vmap"], impact="silent")
def test_writes_that_reach_the_caller(transform: str) -> dict[str, object]:
    """Whether a write inside a transform reaches a Variable, by what it was passed in."""

    def reaches(holder: str) -> bool:
        program = Program(second=holder)
        got = program.effects_of(by_default(transform, program.function()))
        return bool(read(got["kept"][1])[0] == 8)

    return {holder: outcome(partial(reaches, holder)) for holder in HOLDERS}


@observation(["jit", "grad", "vmap"], impact="silent")
def test_container_changes_inside(transform: str) -> dict[str, object]:
    """Whether changes to a plain list, a plain dict and a bare array reach the caller."""

    def f(a: Any, b: Any, x: Any) -> Any:
        a.buffer = x
        b["list"].append(nnx.Param(x))
        b["new"] = nnx.Param(x)
        return x

    a = hold("buffered", nnx.Param(concrete([1, 2])))
    b: dict[str, Any] = {"list": []}
    by_default(transform, f)(a, b, concrete([7, 8]))
    return {"array": a.buffer, "list length": len(b["list"]), "dict keys": sorted(b)}


@observation(["module", "dict", "variable"], impact="silent")
def test_what_grad_differentiates(holder: str) -> dict[str, object]:
    """The gradient that `grad` gives for a Param and a BatchStat, by what they are passed in."""

    def gradient(kind: type) -> Any:
        grads = nnx.grad(lambda h: 3 * read(held(h)))(hold(holder, kind(on_device(2))))
        return [float(x) for x in values(grads).values()]

    return {kind.__name__: outcome(partial(gradient, kind)) for kind in (nnx.Param, nnx.BatchStat)}


@observation(impact="loud")
def test_gradient_types() -> dict[str, object]:
    """The types and paths of the gradient of a module, for a positive and a negative `argnums`."""

    class Cell(ModuleWith):
        """In tree mode its name is recorded, so it must stay as stored reports have it."""

    model = counter(kind=Cell)
    grads = {n: nnx.grad(lambda m: read(m.weight)[0], argnums=n)(model) for n in (0, -1)}
    first = jax.tree.leaves(grads[0], is_leaf=is_variable)[0]
    paths = {f"paths for argnums={n}": sorted(values(grad)) for n, grad in grads.items()}
    return {"container": type(grads[0]).__name__, "leaf": type(first).__name__, **paths}


@observation(impact="silent")
def test_loop_results_are_the_arguments() -> dict[str, object]:
    """Whether the module that a loop returns is the object that went in."""
    model = counter()

    def returns_model(loop: Any) -> bool:
        return loop() is model

    loops = {
        "scan": lambda: nnx.scan(lambda m: m, in_axes=nnx.Carry, out_axes=nnx.Carry, length=1)(
            model
        ),
        "fori_loop": lambda: nnx.fori_loop(0, 1, lambda _, m: m, model),
        "while_loop": lambda: nnx.while_loop(lambda _: False, lambda m: m, model),
    }
    return {name: outcome(partial(returns_model, loop)) for name, loop in loops.items()}


@observation(impact="silent")
def test_scan_with_a_broadcast_module() -> dict[str, object]:
    """What three steps of `scan` leave in, and draw from, a module with `in_axes=None`."""
    model = ModuleWith(total=nnx.BatchStat(on_device(0)), rngs=nnx.Rngs(0))

    def step(model: Any, x: Any) -> Any:
        write(model.total, read(model.total) + x)
        return jax.random.key_data(model.rngs.default())

    keys = nnx.scan(step, in_axes=(None, 0), out_axes=0)(model, on_device([1, 1, 1]))
    return {"total": read(model.total), "distinct keys": len(np.unique(keys, axis=0))}


@observation(["custom_vjp", "eval_shape", "make_jaxpr"], impact="loud", needs=["nnx.make_jaxpr"])
def test_sharing_without_graph_updates(transform: str) -> dict[str, object]:
    """Whether arguments may share a Variable in graph mode without graph updates."""
    call = TransformedCall(Transform(transform, Style("graph")), Program(shared="variable"))
    return {"accepted": outcome(lambda: bool(traced(call.transformed)))}


@observation(impact="silent")
def test_equal_static_values_under_jit() -> dict[str, object]:
    """What a static `True` is after a jitted function that has seen a `1` in its place."""
    look, model = nnx.jit(lambda model: None), ModuleWith(flag=True)
    look(ModuleWith(flag=1))
    look(model)
    return {"flag": repr(model.flag)}


@observation(["jit", "grad", "vmap"], impact="silent")
def test_write_to_a_variable_that_is_then_removed(transform: str) -> dict[str, object]:
    """Whether a write reaches a Variable that the function goes on to delete from its module."""
    program = Program(writes=("first",), edits=("delete",))
    a, b, x = program.arguments()
    removed = a.held
    by_default(transform, program.function())(a, b, x)
    return {"value": read(removed)}


@observation(["jit", "vmap", "grad", "remat", "scan", "eval_shape"], impact="loud")
def test_bound_method_under(transform: str) -> dict[str, object]:
    """Whether a transform takes a module's bound method, or the module itself, as its function."""

    class Doubler(nnx.Module):
        def __call__(self, x: Any) -> Any:
            return 2 * x.sum()

    def accepts(f: Any) -> bool:
        options = {"in_axes": 0, "out_axes": 0} if transform == "scan" else {}
        if transform == "eval_shape":
            return nnx.eval_shape(f, on_host([1])) is not None
        return traced(lambda: getattr(nnx, transform)(f, **options)(on_host([1]))) is not None

    return {
        "method": outcome(lambda: accepts(Doubler().__call__)),
        "module": outcome(lambda: accepts(Doubler())),
    }


@observation(["jit", "vmap", "pmap", "scan", "grad", "remat", "checkify"], impact="loud")
def test_keyword_arguments_under(transform: str) -> dict[str, object]:
    """Whether a transformed function takes arguments by name, and keyword-only ones."""
    options = {"in_axes": 0, "out_axes": 0} if transform == "scan" else {}
    functions: dict[str, Any] = {
        "by name": lambda x, y: (x * y).sum(),
        "keyword-only": lambda x, *, y: (x * y).sum(),
    }

    def accepts(f: Any) -> bool:
        return (
            traced(lambda: getattr(nnx, transform)(f, **options)(on_host([1]), y=on_host([1])))
            is not None
        )

    return {name: outcome(partial(accepts, f)) for name, f in functions.items()}


@observation(["jit", "vmap", "grad", "scan"], impact="loud")
def test_captured_module_passed_on_to(transform: str) -> dict[str, object]:
    """Whether a module from outside a JAX trace can be read by a transform inside it."""
    a, b, x = Program().arguments()
    return {
        "shape": traced(
            lambda: by_default(transform, lambda a, b, x: x * read(a.held))(a, b, x)
        ).shape
    }


@observation(impact="minor")
def test_traces_for_repeated_use() -> dict[str, object]:
    """How often a function is traced when it is used twice in the same way."""

    def traces(use: Any) -> int:
        count = []

        def f(*args: Any) -> Any:
            count.append(1)
            return args[-1]

        traced(lambda: [use(f, counter()) for _ in range(2)])
        return len(count)

    uses = {
        "jit": lambda f, model: nnx.jit(f)(model),
        "cond": lambda f, model: nnx.cond(True, f, f, model),
        "fori_loop": lambda f, model: nnx.fori_loop(0, 2, f, model),
    }
    return {name: outcome(partial(traces, use)) for name, use in uses.items()}


@observation(impact="silent")
def test_unwritten_variables_after_jit() -> dict[str, object]:
    """Whether `jit` leaves the very array in a Variable that it only read."""
    model = counter()
    before = read(model.weight)
    nnx.jit(accumulate)(model, on_host([1, 1]))
    return {"same array": read(model.weight) is before}
