"""What a model holds, found by plain attribute access: no NNX graph function is trusted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from nnx_verify.flax_api import (
    attributes,
    is_object,
    is_variable,
    metadata,
    read_raw,
    variable_type,
)

Path = tuple[Any, ...]
BLOCK = 2**20


@dataclass(frozen=True)
class Leaf:
    kind: str  # the Variable's type, or "array"
    value: Any
    metadata: dict[str, Any]


def is_array(x: Any) -> bool:
    return isinstance(x, jax.Array | np.ndarray | np.generic | jax.ShapeDtypeStruct)


def children(node: Any) -> list[tuple[Any, Any]]:
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return list(zip(node._fields, node, strict=True))
    if isinstance(node, Sequence) and not isinstance(node, str | bytes):
        return list(enumerate(node))
    if is_object(node):
        return list(attributes(node).items())
    if isinstance(node, Mapping):
        return list(node.items())
    entries, _ = jax.tree_util.tree_flatten_with_path(node, is_leaf=lambda x: x is not node)
    return [(jax.tree_util.keystr(path).strip(".[]'"), child) for path, child in entries if path]


def leaves(node: Any, path: Path = (), above: tuple[int, ...] = ()) -> Iterator[tuple[Path, Any]]:
    """Each Variable and bare array, under every path that reaches it without a cycle."""
    if is_variable(node) or is_array(node):
        yield path, node
    elif id(node) not in above:
        for key, child in children(node):
            yield from leaves(child, (*path, key), (*above, id(node)))


def arrays_in(node: Any, path: Path = ()) -> dict[Path, Any]:
    """Each array as it is stored, on its device, without the Variable around it."""
    found: dict[Path, Any] = {}
    for at, leaf in leaves(node, path):
        found |= arrays_in(read_raw(leaf), at) if is_variable(leaf) else {at: leaf}
    return found


def path_text(path: Path) -> str:
    return "/".join(map(str, path))


def is_key(x: Any) -> bool:
    return is_array(x) and jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)


def is_inexact(x: Any) -> bool:
    return is_array(x) and jax.dtypes.issubdtype(x.dtype, np.inexact)


def on_host(x: Any) -> Any:
    """A read-only NumPy view of an array, or of a typed key's bits. Anything else is left alone."""
    if not isinstance(x, jax.Array | np.ndarray | np.generic):
        return x
    return np.asarray(jax.random.key_data(x) if is_key(x) else x)


def to_numpy(x: Any) -> Any:
    """As `on_host`, but a copy."""
    return x.copy() if isinstance(x := on_host(x), np.ndarray) else x


def blocks(size: int) -> list[slice]:
    """The pieces in which to work through a flattened array."""
    return [slice(start, start + BLOCK) for start in range(0, size, BLOCK)]


def leaf_of(x: Any) -> Leaf:
    if is_variable(x):
        return Leaf(variable_type(x).__name__, jax.tree.map(to_numpy, read_raw(x)), metadata(x))
    return Leaf("array", to_numpy(x), {})


def snapshot(node: Any, of: type | None = None) -> dict[Path, Leaf]:
    """A frozen copy of all that a model, State or container holds, or of one Variable type."""
    return {
        path: leaf_of(x)
        for path, x in leaves(node)
        if of is None or (is_variable(x) and issubclass(variable_type(x), of))
    }


def values(node: Any, of: type | None = None) -> dict[Path, Any]:
    """As `snapshot`, with only the values."""
    return {path: leaf.value for path, leaf in snapshot(node, of).items()}
