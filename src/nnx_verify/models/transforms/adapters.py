"""Each transform, set up so that it means nothing but "call `f(a, b, x)` once".

Whatever holds of every transform can then be said once, and transforms nest by composition.
Loops carry the result in the place of `x`, so under them `f` must return an array like it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from flax import nnx
from flax.nnx.transforms.general import merge_inputs, split_inputs
from jax.sharding import PartitionSpec

from nnx_verify.models.transforms.meshes import grid
from nnx_verify.models.transforms.styles import Style

Function = Callable[..., Any]


def like(f: Function, adapter: Function) -> Function:
    """`adapter` with the name and the attributes of `f`, but its own signature."""
    adapter.__name__ = adapter.__qualname__ = getattr(f, "__name__", "adapter")
    vars(adapter).update(vars(f))
    return adapter


def direct(transform: Function, style: Style, f: Function, **options: Any) -> Function:
    transformed = style.apply(transform, f, **options)
    return lambda a, b, x: style.call(transformed, a, b=b, x=x)


def via_jit(style: Style, f: Function) -> Function:
    return direct(nnx.jit, style, f)


def via_jit_partial(style: Style, f: Function) -> Function:
    return lambda a, b, x: style.call(nnx.jit_partial(f, a, b, **style.keywords), x=x)


def via_cached_partial(style: Style, f: Function) -> Function:
    jitted = style.apply(nnx.jit, f)
    return lambda a, b, x: style.call(nnx.cached_partial(jitted, a, b, **style.keywords), x=x)


def via_remat(style: Style, f: Function) -> Function:
    return direct(nnx.remat, style, f)


def via_custom_vjp(style: Style, f: Function) -> Function:
    transformed = style.apply(nnx.custom_vjp, f)
    transformed.defvjp(lambda *args: (f(*args), None), lambda *_: None)
    return lambda a, b, x: style.call(transformed, a, b=b, x=x)


def via_checkify(style: Style, f: Function) -> Function:
    checked = nnx.checkify(f, **style.keywords)
    if style.updates:
        return lambda a, b, x: style.call(checked, a, b=b, x=x)[1]
    return lambda a, b, x: checked(a, b, x)[1]


def via_grad(style: Style, f: Function) -> Function:
    grad = style.apply(nnx.grad, like(f, lambda z, a, b, x: (z, f(a, b, x))), has_aux=True)
    return lambda a, b, x: style.call(grad, np.float32(0), a, b=b, x=x)[1]


def via_value_and_grad(style: Style, f: Function) -> Function:
    both = style.apply(
        nnx.value_and_grad, like(f, lambda z, a, b, x: (z, f(a, b, x))), has_aux=True
    )
    return lambda a, b, x: style.call(both, np.float32(0), a, b=b, x=x)[0][1]


def via_vjp(style: Style, f: Function) -> Function:
    return lambda *args: style.apply(nnx.vjp, f)(*args)[0]


def via_jvp(style: Style, f: Function) -> Function:
    return lambda *args: style.apply(nnx.jvp, f)(args, args)[0]


def via_vmap(style: Style, f: Function) -> Function:
    return style.apply(nnx.vmap, f, in_axes=None, out_axes=None, axis_size=2)


def via_pmap(style: Style, f: Function) -> Function:
    axes = {"in_axes": (0, None, None, None), "out_axes": None}
    return partial(
        style.apply(nnx.pmap, like(f, lambda _, a, b, x: f(a, b, x)), **axes), np.zeros(1)
    )


def via_shard_map(style: Style, f: Function) -> Function:
    whole = PartitionSpec()
    return style.apply(nnx.shard_map, f, mesh=grid(), in_specs=whole, out_specs=whole)


def via_transform_metadata(style: Style, f: Function) -> Function:
    mode = {"graph": style.graph} if style.explicit else {}
    lift = partial(nnx.transform_metadata, in_axes=None, out_axes=None, partition="rows", **mode)
    transformed = lift()(f) if style.decorator else lift(f)
    return lambda a, b, x: style.call(transformed, a, b=b, x=x)


def via_split_inputs(style: Style, f: Function) -> Function:
    if style.decorator:
        return split_inputs(ctxtag="own")(jax.checkpoint(merge_inputs(ctxtag="own")(f)))
    return split_inputs(jax.checkpoint(merge_inputs(f)))


def via_cond(style: Style, f: Function) -> Function:
    return partial(nnx.cond, True, f, like(f, lambda *args: f(*args)), **style.keywords)


def via_switch(style: Style, f: Function) -> Function:
    return partial(nnx.switch, 1, [like(f, lambda *args: f(*args)), f], **style.keywords)


def carrying(f: Function) -> Function:
    return like(f, lambda carry: (*carry[:2], f(*carry)))


def via_scan(style: Style, f: Function) -> Function:
    scanned = style.apply(nnx.scan, carrying(f), in_axes=nnx.Carry, out_axes=nnx.Carry, length=1)
    return lambda *args: scanned(args)[2]


def via_fori_loop(style: Style, f: Function) -> Function:
    body = like(f, lambda _, carry: carrying(f)(carry))
    return lambda *args: nnx.fori_loop(0, 1, body, args, **style.keywords)[2]


def via_while_loop(style: Style, f: Function) -> Function:
    body = like(f, lambda carry: (False, carrying(f)(carry[1])))
    return lambda *args: nnx.while_loop(lambda c: c[0], body, (True, args), **style.keywords)[1][2]


def via_eval_shape(style: Style, f: Function) -> Function:
    return lambda a, b, x: style.call(partial(nnx.eval_shape, f, **style.keywords), a, b=b, x=x)


def via_make_jaxpr(style: Style, f: Function) -> Function:
    return direct(nnx.make_jaxpr, style, f)


ADAPTERS: dict[str, Callable[[Style, Function], Function]] = {
    "jit": via_jit,
    "jit_partial": via_jit_partial,
    "cached_partial": via_cached_partial,
    "remat": via_remat,
    "custom_vjp": via_custom_vjp,
    "checkify": via_checkify,
    "grad": via_grad,
    "value_and_grad": via_value_and_grad,
    "vjp": via_vjp,
    "jvp": via_jvp,
    "vmap": via_vmap,
    "pmap": via_pmap,
    "shard_map": via_shard_map,
    "transform_metadata": via_transform_metadata,
    "split_inputs": via_split_inputs,
    "cond": via_cond,
    "switch": via_switch,
    "scan": via_scan,
    "fori_loop": via_fori_loop,
    "while_loop": via_while_loop,
    "eval_shape": via_eval_shape,
    "make_jaxpr": via_make_jaxpr,
}
LOOPS = ("scan", "fori_loop", "while_loop")
ABSTRACT = ("eval_shape", "make_jaxpr")  # these never run the function
