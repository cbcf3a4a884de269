"""Values as a user would write them."""

import ast
import copy
import dataclasses
import inspect
import math
import pickle
import sys
import textwrap
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import flax
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen, nnx

from nnx_verify.snapshots import is_array, is_inexact, is_key, on_host

NAMESPACES = {
    "nnx": nnx, "nnx.metrics": nnx.metrics, "nnx.bridge": nnx.bridge, "linen": linen,
    "nnx.initializers": nnx.initializers, "optax": optax, "jnp": jnp, "jax": jax,
    "jax.tree": jax.tree, "jax.random": jax.random, "jax.lax": jax.lax, "jax.nn": jax.nn,
    "jax.sharding": jax.sharding, "jax.tree_util": jax.tree_util, "flax": flax,
    "flax.serialization": flax.serialization, "copy": copy, "pickle": pickle,
    "flax.nnx.nn.attention": nnx.nn.attention,
}  # fmt: skip
MOST_NUMBERS = 12


class Unspeakable(Exception):
    """A value has no short spelling."""


@cache
def public_names() -> dict[int, str]:
    names = {id(flax.config): "flax.config"}
    for prefix, module in NAMESPACES.items():
        found = [(name, x) for name, x in vars(module).items() if name[0] != "_" and is_offered(x)]
        for name, x in sorted(found, key=lambda item: item[0] != getattr(item[1], "__name__", "")):
            names.setdefault(id(x), f"{prefix}.{name}")
    return names


def is_offered(x: Any) -> bool:
    """As against what a namespace merely imports from Python's own library."""
    home = str(getattr(x, "__module__", "")).partition(".")[0]
    return callable(x) and (home in ("copy", "_pickle") or home not in sys.stdlib_module_names)


def is_plain(x: Any) -> bool:
    return x is None or x is ... or type(x) in (bool, int, float, complex, str, bytes)


def literal(x: Any, spell: Callable[[Any], str]) -> str:
    """`spell` writes the parts."""
    if is_plain(x):
        return (
            "..."
            if x is ...
            else f"float('{x}')"
            if x != x or x in (math.inf, -math.inf)
            else repr(x)
        )
    if type(x) in (list, tuple, set):
        items = ", ".join(map(spell, x))
        if type(x) is tuple:
            return f"({items}{',' * (len(x) == 1)})"
        return f"[{items}]" if type(x) is list else f"set([{items}])"
    if type(x) is dict:
        return f"{{{', '.join(f'{spell(key)}: {spell(value)}' for key, value in x.items())}}}"
    if type(x) is slice:
        return f"slice({x.start}, {x.stop}, {x.step})"
    if type(x) is partial:
        return f"functools.partial({arguments((x.func, *x.args), x.keywords, spell)})"
    if isinstance(x, np.dtype) or (isinstance(x, type) and issubclass(x, np.generic)):
        return f"jnp.{np.dtype(x).name}"
    if isinstance(x, type) and x.__module__ == "builtins":
        return x.__name__
    if isinstance(x, jax.Device):
        return f"jax.devices()[{x.id}]"
    if isinstance(x, np.ndarray) and x.dtype == object:
        return f"np.array({spell(x.tolist())})"
    if is_array(x) and not isinstance(x, jax.core.Tracer | jax.ShapeDtypeStruct):
        return array(x)
    raise Unspeakable(type(x).__name__)


def arguments(args: tuple[Any, ...], kwargs: dict[str, Any], spell: Callable[[Any], str]) -> str:
    return ", ".join([*map(spell, args), *(f"{name}={spell(x)}" for name, x in kwargs.items())])


def array(x: Any) -> str:
    """Roughly: what is expected of a transcript is found by running it."""
    if is_key(x):
        return f"jax.random.wrap_key_data(np.uint32({on_host(x).tolist()}))"
    module, host = "jnp" if isinstance(x, jax.Array) else "np", on_host(x)
    is_usual = module == "jnp" and host.dtype.name in ("float32", "int32", "bool")
    dtype = "" if is_usual else f", {module if host.dtype.isbuiltin == 1 else 'jnp'}.{host.dtype}"
    if host.size > 2 and (host == host.flat[0]).all():
        return f"{module}.full({host.shape}, {host.flat[0].item()}{dtype})"
    if host.size > MOST_NUMBERS and is_inexact(x):
        waves = f"{module}.sin({module}.arange({host.size}.0){' ** 2'})"
        sizes = f"abs({waves})" if (host.real >= 0).all() else waves
        return f"{sizes}.reshape{host.shape}" + f".astype({dtype[2:]})" * bool(dtype)
    values = (
        host.astype(complex if np.iscomplexobj(host) else float).round(2) if is_inexact(x) else host
    )
    return f"{module}.array({literal(values.tolist(), plain)}{dtype})"


def plain(x: Any) -> str:
    return literal(x, plain)


def class_source(kind: type, bases: str) -> str:
    """With the methods that Flax may call, but without a module's constructor."""
    methods = [
        ast.parse(textwrap.dedent(inspect.getsource(method))).body[0]
        for name, method in vars(kind).items()
        if inspect.isfunction(method) and not dataclasses.is_dataclass(kind)
        if name.startswith("on_") or name in ("get_value", "set_value")
    ]
    for node in (node for method in methods for node in ast.walk(method)):
        node.annotation = node.returns = None  # type: ignore[attr-defined]
    body = "\n".join(map(ast.unparse, methods)) or "pass"
    return f"class {kind.__name__}({bases}):\n{textwrap.indent(body, '    ')}"
