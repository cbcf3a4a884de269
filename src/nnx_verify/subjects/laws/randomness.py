"""Laws about random draws, in a call and in a build."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from inspect import getclosurevars, isfunction
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax.interpreters.partial_eval import dce_jaxpr

from nnx_verify.assertions import NothingToCheck, reject
from nnx_verify.dataflow import Node, ancestors, equations, opened
from nnx_verify.rounding import computable
from nnx_verify.snapshots import is_inexact, is_key, on_host
from nnx_verify.subjects.checkpoints import by_path
from nnx_verify.subjects.places import fault_at, line_of
from nnx_verify.subjects.programs import submodule_of
from nnx_verify.subjects.specimen import Specimen, is_stateful

DRAWS = ("random_bits", "random_gamma")
STALE = "each call draws from the same random key, so its noise or dropout mask never changes"


def randomness_is_fresh(specimen: Specimen) -> None:
    """No key is drawn from twice, at two sites of one call or in two calls."""
    seen: dict[bytes, Node] = {}
    for draw in (node for node in specimen.flow.live if node.name in DRAWS):
        bits = on_host(draw.operands[0].value)
        keys = [key.tobytes() for key in bits.reshape(-1, bits.shape[-1])]
        for earlier in (seen[key] for key in keys if key in seen):
            if call_of(earlier) != call_of(draw):
                if not is_callers(specimen, draw):
                    raise fault_at(draw, STALE)
            elif not is_one_draw(earlier, draw):
                other = f"{submodule_of(earlier) or 'the model'} ({line_of(earlier)})"
                raise fault_at(draw, f"this draws from the same random key as {other}")
        seen |= dict.fromkeys(keys, draw)


def call_of(node: Node) -> bool:
    return bool(node.operation and "call 1" in node.operation.scope)


def is_one_draw(one: Node, other: Node) -> bool:
    """JAX may use a key twice inside one sampler, and `nnx.RNN` keeps a mask for all its steps."""
    assert one.operation and other.operation
    in_rnn = any(frame.file_name.endswith("nnx/nn/recurrent.py") for frame in one.operation.frames)
    first, second = one.operation.entry, other.operation.entry
    return first is second or (in_rnn and first.equation is second.equation)


def is_callers(specimen: Specimen, draw: Node) -> bool:
    """Whether the key comes with the Subject's inputs or `call`, which are the same each time."""
    sources = ancestors(draw.operands[:1])
    seeds = [node for node in sources if node.name == "random_seed"]
    if any(node.label == "input" for node in sources):
        return True
    if seeds or any(node.label and not node.operation for node in sources):
        return any(submodule_of(seed) is None for seed in seeds)
    call = specimen.subject.call
    seen = getclosurevars(call) if isfunction(call) else None
    held = [*seen.nonlocals.values(), *seen.globals.values()] if seen else []
    held += [*getattr(call, "keywords", {}).values(), *specimen.parts]
    return any(is_stateful(x) or is_key(x) or getattr(x, "dtype", None) == np.uint32 for x in held)


def layers_start_different(specimen: Specimen) -> None:
    """No two randomly initialised arrays, or layers of a stack, start from the same draw."""
    arrays = {
        path: x
        for path, x in by_path(nnx.state(specimen.builds.first, nnx.Param)).items()
        if is_inexact(x) and x.size >= 4 and not specimen.subject.is_untrained(path)
    }
    if not arrays:
        raise NothingToCheck("the model has no Param of four entries or more.")
    reject({path: why for path, why in repeats(arrays) if is_random(specimen, path)})


def repeats(arrays: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """One key gives arrays of other sizes the same first entries, in another scale."""
    by_signs: dict[bytes, dict[str, np.ndarray]] = defaultdict(dict)
    for path, x in arrays.items():
        whole = on_host(x)
        start = computable(whole.reshape(-1)[:16])
        if len(np.unique(start)) <= len(start) / 2:
            continue
        start, alike = start / np.abs(start).max(), by_signs[np.sign(start).tobytes()]
        rtol = 2e-2 if x.itemsize < 4 and len(start) > 8 else 1e-5
        for other in (other for other in alike if np.allclose(start, alike[other], rtol, 0)):
            yield path, f"it is initialised from the same random draw as {other}"
        alike[path] = start
        is_stack = x.ndim > 1 and len(x) > 1 and whole[0].size >= 4
        if is_stack and np.array_equal(whole[0], whole[-1]):
            yield path, "the layers of this stack are initialised from the same random draw"


def is_random(specimen: Specimen, path: str) -> bool:
    """Whether an array comes from a random draw, unlike a table of frequencies or rates."""

    def build() -> Any:
        return by_path(nnx.state(specimen.builds.made(), nnx.Param))[path]

    with suppress(Exception):  # a factory that cannot be traced is judged by another seed
        needed, _ = dce_jaxpr(opened(jax.make_jaxpr(build)()), [True])
        if any(each.primitive.name in DRAWS for each in equations(needed)):
            return True
    one, other = (
        by_path(nnx.state(x, nnx.Param))[path]
        for x in (specimen.builds.first, specimen.builds.new(1))
    )
    return not np.array_equal(one, other)
