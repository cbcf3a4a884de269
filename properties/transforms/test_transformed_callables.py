"""A transform takes any callable, and does not hide it from whoever reads an error."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import jax
from flax import nnx

from nnx_verify.assertions import assert_same, refused
from nnx_verify.models.transforms.adapters import ADAPTERS
from nnx_verify.models.transforms.calls import Transform, TransformedCall
from nnx_verify.models.transforms.options import required
from nnx_verify.models.transforms.outlines import outline, traced
from nnx_verify.models.transforms.programs import Program
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.transforms import RUNNING, count_transforms, transforms

WRAPPING = [
    *("jit", "jit_partial", "remat", "custom_vjp", "vmap", "pmap", "scan", "shard_map"),
    *("checkify", "make_jaxpr"),
]
# These hand the function itself to JAX's tracer, which names it in its errors.
STAGING = [
    *("jit", "jit_partial", "remat", "checkify", "cond", "switch", "scan", "while_loop"),
    *("fori_loop", "eval_shape", "make_jaxpr"),
]
# Two modes are enough: without graph updates, graph and tree mode share their wrappers.
BOTH_KINDS = ["updates", "tree"]


@law(transforms(among=WRAPPING, modes=BOTH_KINDS), examples=count_transforms(WRAPPING, BOTH_KINDS))
def test_transformed_function_keeps_its_name(transform: Transform) -> None:
    """A transformed function has the name and the docstring of the original."""

    def original(x: Any, y: Any) -> Any:
        """Its docstring."""

    with transform.style.defaults():
        lift = getattr(nnx, transform.name)
        transformed = lift(original, **required(transform.name), **transform.style.keywords)
    assert_same([transformed.__name__, transformed.__doc__], ["original", "Its docstring."])


@law(
    transforms(among=STAGING, modes=BOTH_KINDS),
    examples=count_transforms(STAGING, BOTH_KINDS),
    needs=["nnx.prefix"],
)
def test_tracing_errors_name_the_function(transform: Transform) -> None:
    """When JAX objects to Python control flow on a tracer, it names the user's function."""

    def culprit(a: Any, b: Any, x: Any) -> Any:
        return x if x[0] else -x

    objection = refused(jax.errors.TracerBoolConversionError, "function culprit")
    with transform.style.defaults(), objection:
        Program().effects_of(transform.around(culprit))


@law(transforms(among=ADAPTERS, modes=BOTH_KINDS), examples=count_transforms(ADAPTERS, BOTH_KINDS))
def test_attributes_of_the_function_do_not_matter(transform: Transform) -> None:
    """A callable is called itself, whatever attributes it has."""
    calls = []

    def f(a: Any, b: Any, x: Any) -> Any:
        calls.append("itself")
        return x

    def attribute(*_: Any, **__: Any) -> None:
        calls.append("its attribute")
        raise ZeroDivisionError  # it has no result that would suit every transform

    vars(f).update(f=attribute)
    with transform.style.defaults(), suppress(ZeroDivisionError):
        traced(lambda: Program().effects_of(transform.around(f)))
    assert_same(set(calls), {"itself"})


def assert_runs_the_program(transform: Transform, f: Any) -> None:
    transform = replace(transform, style=replace(transform.style, named=False))
    with transform.style.defaults():
        got = traced(lambda: Program().effects_of(transform.around(f)))
    assert_same(outline(got), outline(TransformedCall(transform).plain()))


@law(transforms(modes=BOTH_KINDS), examples=count_transforms(RUNNING, BOTH_KINDS))
def test_partial_applications_keep_their_arguments(transform: Transform) -> None:
    """A `functools.partial` is transformed with all that was bound to it, by position or name."""

    def f(first: str, a: Any, b: Any, x: Any, *, last: str = "") -> Any:
        assert_same([first, last], ["first", "last"])
        return Program().run(a, b, x)

    assert_runs_the_program(transform, partial(f, "first", last="last"))
