"""What can be learnt about a transform by tracing alone, which costs no compilation."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax

from nnx_verify.assertions import assert_same
from nnx_verify.flax_api import is_object, is_variable, metadata, read_raw, variable_type
from nnx_verify.snapshots import Path, children, is_array, snapshot

T = TypeVar("T")


def traced(action: Callable[[], T]) -> T:
    """Run `action` while JAX only records operations."""
    results = []
    jax.make_jaxpr(lambda: results.append(action()))()
    return results[0]


def outline(root: Any) -> dict[Path, str]:
    """All but the numbers: types, shapes, metadata, static values, and who is who."""
    found: dict[Path, str] = {}
    seen: dict[int, Path] = {}

    def visit(node: Any, path: Path) -> None:
        if is_variable(node) or is_object(node):
            first = seen.setdefault(id(node), path)
            if first != path:
                found[path] = f"the object at {'/'.join(map(str, first))}"
                return
        if is_variable(node):
            found[path] = f"{variable_type(node).__name__} {sorted(metadata(node).items())}"
            visit(read_raw(node), (*path, "value"))
        elif is_array(node):
            found[path] = f"{node.dtype}{list(node.shape)}"
        elif parts := children(node):
            found[path] = type(node).__name__
            for key, child in sorted(parts, key=lambda part: str(part[0])):
                visit(child, (*path, key))
        else:
            found[path] = type(node).__name__ if is_object(node) else repr(node)

    visit(root, ())
    return found


def assert_alike(got: Any, expected: Any) -> None:
    """Two object graphs agree in their outline and in every number."""
    assert_same(outline(got), outline(expected))
    assert_same(snapshot(got), snapshot(expected))
