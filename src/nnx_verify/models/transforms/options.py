"""The options that NNX transforms share with JAX, and what they leave in a traced program."""

import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import checkify
from jax.sharding import PartitionSpec

from nnx_verify.models.transforms.meshes import devices, grid, on_grid

JIT_OPTIONS = (
    *("in_shardings", "out_shardings", "static_argnums", "static_argnames", "donate_argnums"),
    *("donate_argnames", "keep_unused", "device", "backend", "inline"),
)
OPTIONS = {
    "jit": JIT_OPTIONS,
    "jit_partial": JIT_OPTIONS,
    "remat": ("prevent_cse", "static_argnums", "policy"),
    "vmap": ("in_axes", "out_axes", "axis_name", "axis_size", "spmd_axis_name"),
    "pmap": (
        *("in_axes", "out_axes", "axis_name", "axis_size", "static_broadcasted_argnums"),
        *("devices", "backend", "donate_argnums"),
    ),
    "shard_map": ("check_vma", "axis_names"),
    "scan": ("length", "reverse", "unroll", "_split_transpose"),
    "fori_loop": ("unroll",),
    "grad": ("argnums", "has_aux", "holomorphic", "allow_int", "reduce_axes"),
    "value_and_grad": ("argnums", "has_aux", "holomorphic", "allow_int", "reduce_axes"),
    "checkify": ("errors",),
}


def setting(option: str) -> Any:
    """A value that is not the default. Where only a wrong value would show, it is wrong."""
    match option:
        case "in_shardings":
            return on_grid("rows"), on_grid("cols")
        case "out_shardings":
            return on_grid("rows")
        case "static_argnames" | "donate_argnames":
            return "y"
        case "prevent_cse" | "check_vma":
            return False
        case "device":
            return devices()[-1]
        case "devices":
            return devices()[-1:]
        case "backend":
            return "no such backend"
        case "policy":
            return jax.checkpoint_policies.everything_saveable
        case "axis_name" | "spmd_axis_name":
            return "rows"
        case "axis_names":
            return frozenset({"rows"})
        case "reduce_axes":
            return ("rows",)
        case "axis_size" | "length" | "unroll":
            return 3
        case "errors":
            return checkify.float_checks
    return 1 if option.endswith(("argnums", "_axes")) else True


def function_for(transform: str, option: str) -> Callable[..., Any]:
    """A function of two arrays on which `option` has an effect."""

    def product(x: Any, y: Any) -> Any:
        if option.startswith("static_"):
            y = len(y)
        if option == "axis_name":
            x = jax.lax.psum(x, "rows")
        if option == "spmd_axis_name":
            x = jax.lax.with_sharding_constraint(x, on_grid())
        z = jnp.sin(x) * y
        if transform.endswith("grad"):
            return (z.sum(), z) if option == "has_aux" else z.sum()
        return (z, z) if transform == "scan" else z

    return product


def operands(transform: str, option: str) -> tuple[Any, Any]:
    shape = (len(devices()),) * 2 if transform == "pmap" else (4, 4)
    x, y = np.ones(shape, np.float32), np.ones(shape, np.float32)
    if option.startswith("static_"):
        return x, "static"
    if option == "holomorphic":
        return x.astype(np.complex64), y
    return x.astype(np.int32) if option == "allow_int" else x, y


def required(transform: str) -> dict[str, Any]:
    if transform != "shard_map":
        return {}
    return {"mesh": grid(), "in_specs": PartitionSpec("rows"), "out_specs": PartitionSpec("rows")}


def in_jax(transform: str) -> Callable[..., Any]:
    """JAX's own transform, as a function of `f` and options."""
    match transform:
        case "jit_partial":
            return jax.jit
        case "remat":
            return jax.checkpoint
        case "checkify":
            return checkify.checkify
        case "scan":
            return lambda f, **options: lambda x, y: jax.lax.scan(f, x, y, **options)
        case "fori_loop":
            return looping(jax.lax.fori_loop)
    return getattr(jax, transform)


def looping(fori_loop: Callable[..., Any]) -> Callable[..., Any]:
    return lambda f, **options: lambda x, y: fori_loop(0, 6, lambda _, x: f(x, y), x, **options)


def staged(call: Callable[[], Any]) -> list[str]:
    """Each operation that `call` stages, with its settings."""
    return operations(jax.make_jaxpr(lambda: jax.tree.leaves(call()))().jaxpr)


def operations(jaxpr: Any) -> list[str]:
    found = []
    for equation in jaxpr.eqns:
        if str(equation.primitive) == "device_put":  # of a NumPy operand: no part of the program
            continue
        found.append(f"{equation.primitive} -> {[str(out.aval) for out in equation.outvars]}")
        for name, value in sorted(equation.params.items()):
            inner = getattr(value, "jaxpr", value)
            if hasattr(inner, "eqns"):
                found += operations(inner)
            elif name == "policy" or not callable(value):
                found.append(re.sub("0x[0-9a-f]+", "", f"{name}={value}"))
    return found
