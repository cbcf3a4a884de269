"""What a model or its output holds, by path. JAX arrays are immutable, so none is copied."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.flax_api import (
    is_object,
    is_variable,
    metadata,
    read_raw,
    variable_type,
)
from nnx_verify.snapshots import Leaf, Path, blocks, children, is_array, is_key, on_host, path_text

Contents = dict[str, Leaf]


def is_under(path: str, prefix: str) -> bool:
    return f"{path}/".startswith(f"{prefix}/")


def is_numeric(x: Any) -> bool:
    if isinstance(x, np.ndarray | np.generic):
        return x.dtype.kind not in "OSUMm"
    return isinstance(x, jax.Array | int | float | complex)


def steady_repr(x: Any) -> str:
    """A repr that two builds, or two processes, agree on."""
    return re.sub(r" at 0x[0-9a-f]+", "", repr(x))


def variables(node: Any, of: Any = nnx.Variable) -> dict[str, Any]:
    """The Variables of a model or State. A shared one appears under each of its paths."""
    return {
        path: x
        for path, x in reachable(node)
        if is_variable(x) and issubclass(variable_type(x), of)
    }


def distinct(variables: dict[str, Any]) -> dict[str, Any]:
    """Each Variable once, under the last of its paths."""
    return dict({id(x): (path, x) for path, x in sorted(variables.items())}.values())


def ties(node: Any) -> list[list[str]]:
    """The groups of paths that hold one Variable."""
    groups: dict[int, list[str]] = {}
    for path, variable in sorted(variables(node).items()):
        groups.setdefault(id(variable), []).append(path)
    return [group for group in groups.values() if len(group) > 1]


def contents(node: Any, of: Any = None, *, without: Any = ()) -> Contents:
    """What a model or State holds now: everything, or the Variables of some types."""
    found = {}
    for path, x in reachable(node):
        if not is_variable(x):
            if of is None and is_array(x):
                found[path] = Leaf("array", frozen(x), {})
        elif issubclass(kind := variable_type(x), of or object) and not issubclass(kind, without):
            notes = {name: steady_repr(note) for name, note in metadata(x).items()}
            values, _ = jax.tree_util.tree_flatten_with_path(read_raw(x))
            for inner, value in values or [((), None)]:
                where = path + jax.tree_util.keystr(inner)
                found[where] = Leaf(kind.__name__, frozen(value), notes)
    return found


def frozen(x: Any) -> Any:
    """A value that no later write can change, in the dtype that JAX would give it."""
    if isinstance(x, jax.Array | jax.ShapeDtypeStruct | None):
        return x
    if is_numeric(x):
        return np.array(x, jax.dtypes.canonicalize_dtype(np.asarray(x).dtype))
    return steady_repr(x)


def signature(x: Any) -> str:
    """The dtype and shape that JAX would give a value; of anything else, its repr."""
    if not (is_numeric(x) or isinstance(x, jax.ShapeDtypeStruct)):
        return x if isinstance(x, str) else steady_repr(x)
    x = x if is_array(x) else np.asarray(x)
    return f"{x.dtype if is_key(x) else jax.dtypes.canonicalize_dtype(x.dtype)}{list(x.shape)}"


def anywhere(test: Callable[[np.ndarray], Any], x: Any) -> bool:
    flat = np.reshape(on_host(x) if is_numeric(x) else (), -1)
    return any(np.any(test(flat[block])) for block in blocks(flat.size))


def parts(node: Any) -> list[tuple[Any, Any]]:
    if is_variable(node) or is_array(node) or isinstance(node, str | bytes | int | float):
        return []
    return children(node)


def hidden_parts(node: Any) -> list[tuple[Any, Any]]:
    """As `parts`, also of the sets and plain objects that NNX and JAX do not enter."""
    if isinstance(node, set | frozenset):
        return list(enumerate(node))
    if (found := parts(node)) or isinstance(node, type) or is_variable(node) or is_array(node):
        return found
    if is_dataclass(node) and not is_object(node):
        return [(field.name, getattr(node, field.name, None)) for field in fields(node)]
    is_plain = is_users(type(node)) and not is_object(node)
    return list(getattr(node, "__dict__", {}).items()) if is_plain else []


def reachable(
    node: Any, inside: Callable[[Any], Any] = parts, path: Path = (), above: tuple[int, ...] = ()
) -> Iterator[tuple[str, Any]]:
    """Every object under `node`, by each path that has no cycle."""
    if id(node) not in above:
        yield path_text(path), node
        for key, child in inside(node):
            yield from reachable(child, inside, (*path, key), (*above, id(node)))


def is_users(kind: type) -> bool:
    """Whether a class may hold parts of a model. The standard library's lead everywhere."""
    package = kind.__module__.partition(".")[0]
    foreign = sys.stdlib_module_names - {"types", "argparse"} | {"jax", "jaxlib", "flax"}
    return package not in foreign


def numbers_in(output: Any) -> dict[str, Any]:
    """The arrays and Python numbers in what a call returned, whatever holds them."""
    found = {}
    for path, x in reachable(output, hidden_parts, ("output",)):
        for index, value in enumerate(jax.tree.leaves(read_raw(x)) if is_variable(x) else [x]):
            if is_numeric(value):
                found[f"{path}/{index}" if index else path] = frozen(value)
    return found


def as_contents(values: Mapping[str, Any]) -> Contents:
    return {path: Leaf("array", value, {}) for path, value in values.items()}


def values_of(held: Contents) -> dict[str, Any]:
    return {path: leaf.value for path, leaf in held.items() if is_numeric(leaf.value)}
