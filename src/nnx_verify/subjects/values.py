"""Other values for a model's weights and inputs. NumPy makes them, so they cost no compilation."""

import math
from typing import Any
from zlib import crc32

import jax
import numpy as np

from nnx_verify.flax_api import read_raw, write_raw
from nnx_verify.rounding import computable, is_discrete
from nnx_verify.snapshots import BLOCK, blocks, is_inexact, is_key, on_host
from nnx_verify.subjects.contents import anywhere, is_numeric, signature, variables


def placed_like(old: Any, values: np.ndarray) -> Any:
    """`values` on the devices of `old`, which may be abstract."""
    sharding = getattr(old, "sharding", None)
    if not isinstance(sharding, jax.sharding.NamedSharding):
        return jax.device_put(values)
    if isinstance(sharding.mesh, jax.sharding.Mesh):
        return jax.device_put(values, sharding)
    return jax.device_put(values, None if sharding.mesh.empty else sharding.spec)


def uniform(shape: tuple[int, ...], label: str) -> np.ndarray:
    """Values from 0 to 1 that depend only on the label, whatever NumPy's release."""
    draws = np.random.RandomState(crc32(label.encode())).randint(2**16, size=shape, dtype=np.uint16)
    values = np.array(draws, np.float32)
    values /= 2**16
    return values


def perturbed(x: Any, amount: float, label: str) -> Any:
    """Values that leave no branch shut. Each keeps its sign, and none but a tiny one grows."""
    if not (amount and is_inexact(x)):
        return x
    old, chance = computable(x).reshape(-1), uniform((min(x.size, BLOCK),), label)
    usual = 2 * amount / math.sqrt(math.prod(x.shape[:-1]) or 1)
    if np.isrealobj(old) and (old[:1] < -4).all() and (old == old[:1]).all():
        old = np.full_like(old, -2)  # a logit or a logarithm
    new, is_blank = np.empty(x.size, x.dtype), not anywhere(np.abs, old)
    for block in blocks(old.size):
        part, shift = old[block], chance[: old[block].size]
        if is_blank:
            new[block] = (shift - 0.5) * 2 * usual
        else:
            opened = np.where(np.abs(part) < usual / 8, np.sign(part) * usual, part)
            new[block] = opened * (1 - amount * shift)
    return placed_like(x, new.reshape(x.shape))


def is_continuous(x: Any) -> bool:
    """Whether an input may take any value, unlike tokens, masks, lengths and keys."""
    return is_inexact(x) and not is_discrete(x)


def varied(arrays: list[Any]) -> list[Any]:
    """Other valid inputs: continuous values shrink, and discrete ones change places."""

    def vary(x: Any) -> Any:
        old = on_host(x)
        is_filler = len(arrays) == 1 and is_inexact(x) and (old == old.ravel()[:1]).all()
        if is_continuous(x) or is_filler:
            return placed_like(x, np.asarray(old * 0.75, x.dtype))
        is_mask = len(arrays) > 1 and is_inexact(x)  # a shift could leave a row with nothing
        if not x.ndim or is_key(x) or x.dtype == bool or is_mask:
            return x
        return placed_like(x, np.roll(old, 1, axis=-1))

    return [vary(x) for x in arrays]


def overwrite(model: Any) -> None:
    """Spoil every Variable of a model, to show whether anything else depends on it."""
    made: dict[object, Any] = {}  # one array serves all the layers of a kind

    def sevens(x: Any) -> Any:
        if is_key(x) or not is_numeric(x):
            return x
        kind = (signature(x), getattr(x, "sharding", None))
        if kind not in made:
            made[kind] = placed_like(x, np.full_like(on_host(x), 7))
        return made[kind]

    for variable in variables(model).values():
        write_raw(variable, jax.tree.map(sevens, read_raw(variable)))
