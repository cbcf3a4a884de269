"""Whether some positions of the inputs reach outputs that must not depend on them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.assertions import Mismatch, differences
from nnx_verify.dataflow import Node
from nnx_verify.rounding import computable, unmeasured
from nnx_verify.snapshots import is_inexact, is_key, on_host
from nnx_verify.subjects.calls import Arrays, EagerCalls
from nnx_verify.subjects.contents import as_contents
from nnx_verify.subjects.places import Fault, line_of
from nnx_verify.subjects.programs import submodule_of
from nnx_verify.subjects.values import is_continuous, placed_like, uniform

# For the name and shape of an array: the entries that must not move, or None if it has none.
Protected = Callable[[str, tuple[int, ...]], np.ndarray | None]


def alternatives(x: Any, alone: bool) -> list[np.ndarray]:
    """Values that move every statistic of an input: far up, far down, and all over.

    Discrete values stay among those that it has. An input that is `alone` is no mask.
    """
    old, chance = computable(x), uniform(x.shape, "alternatives")
    if is_continuous(x) or (alone and is_inexact(x)):
        scale = np.abs(old[np.isfinite(old)]).max(initial=0) or 1
        low = -4 * scale * (1 + chance) if old.real.min() < 0 else old * chance / 8
        return [each.astype(x.dtype) for each in (4 * scale * (1 + chance), low, old * chance)]
    seen = np.unique(old)
    picks = [-1, 0, (chance * len(seen)).astype(int)]
    return [np.broadcast_to(seen[pick], x.shape).astype(x.dtype) for pick in picks]


def altered(arrays: Arrays, free: dict[int, np.ndarray]) -> Iterator[Arrays]:
    """The inputs with other values at the `free` entries of some of them, in several ways."""
    others = {n: alternatives(arrays[n], alone=n == 0) for n in free if not is_key(arrays[n])}
    for way in range(3):
        new = {n: np.where(free[n], each[way], on_host(arrays[n])) for n, each in others.items()}
        if any((values != on_host(arrays[n])).any() for n, values in new.items()):
            yield [placed_like(x, new[n]) if n in new else x for n, x in enumerate(arrays)]


def along(mask: np.ndarray, shape: tuple[int, ...], axis: int = 0) -> np.ndarray:
    """A mask over some neighbouring axes, from `axis` on, spread over a whole shape."""
    return np.broadcast_to(mask.reshape(mask.shape + (1,) * (len(shape) - axis - mask.ndim)), shape)


def assert_unmoved(calls: EagerCalls, arrays: Arrays, protected: Protected, when: str) -> bool:
    """Other inputs leave the protected outputs alone. False if there was nothing to compare."""
    try:
        other = calls.on([arrays])
    except Exception:  # the model checks its inputs
        return False
    before, after = calls.results[0].outputs, other.results[0].outputs
    masks = {path: protected(path, x.shape) for path, x in before.items() if not is_key(x)}
    # The allowance is that of the altered call, whose values are the larger.
    got = {
        p: np.where(mask, on_host(before[p]), on_host(after[p]))
        for p, mask in masks.items()
        if mask is not None
    }
    try:
        expected = {path: after[path] for path in got}
        other.assert_matches(0, as_contents(got), as_contents(expected), when, reordered=True)
    except Mismatch as mismatch:
        path = next(iter(mismatch.problems))
        if node := first_to_leak(calls, arrays, path, protected):
            where = f"{when}, {submodule_of(node) or 'the model'} lets the change through"
            raise Fault(mismatch.problems, where, line_of(node)) from None
        raise
    return bool(got)


def first_to_leak(
    calls: EagerCalls, arrays: Arrays, path: str, protected: Protected
) -> Node | None:
    """Walks back from an output, through values that moved where they must not."""
    if not (program := calls.origin.program):
        return None
    one, other = program.flow(calls.inputs), program.flow([arrays])
    twins = dict(zip(one.nodes, other.nodes, strict=False))

    def has_leaked(node: Node) -> bool:
        if (
            node not in twins
            or not is_inexact(node.value)
            or node.value.shape != twins[node].value.shape
        ):
            return False
        mask, value = protected("", node.value.shape), twins[node].value
        return mask is not None and bool(differences(node.value[mask], unmeasured(value[mask])))

    def sources(node: Node) -> list[Node]:
        """The nearest values before it that are laid out as positions."""
        found, waiting = {}, list(node.operands)
        for each in waiting:
            if each not in found:
                found[each] = is_laid_out = protected("", np.shape(each.value)) is not None
                waiting += () if is_laid_out else each.operands
        return [each for each, is_laid_out in found.items() if is_laid_out]

    node = one.results.get(f"0:{path}")
    while node and (earlier := next(filter(has_leaked, sources(node)), None)):
        node = earlier
    return node


def sequence_axes(calls: EagerCalls, shorter: Arrays) -> dict[str, list[int]] | None:
    """For each output, the axes that shrink with the inputs. None if the length is fixed."""
    graphdef, state = nnx.split(calls.make())
    with suppress(Exception):
        shapes = jax.eval_shape(
            lambda state, arrays: calls.call(nnx.merge(graphdef, state), arrays), state, shorter
        )
        return {
            path: [axis for axis, size in enumerate(x.shape) if shapes[path].shape[axis] != size]
            for path, x in calls.results[0].outputs.items()
        }
    return None
