"""Other values for a model's weights and inputs. NumPy makes them, so they cost no compilation."""

import math
from typing import Any
from zlib import crc32

import jax
import numpy as np

from nnx_verify.flax_api import read_raw, write_raw
from nnx_verify.subjects.agreement import on_host, signature
from nnx_verify.subjects.contents import is_inexact, is_key, is_numeric, variables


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
    """Zeros become small noise. Other values shrink a little, so each keeps its sign and range."""
    if not (amount and is_inexact(x)):
        return x
    old, new = on_host(x), uniform(x.shape, label)
    if old.any():
        new *= -amount
        new += 1
        new = np.multiply(new, old, out=new if old.dtype == new.dtype else None)
    else:
        new -= 0.5
        new *= 4 * amount / math.sqrt(math.prod(x.shape[:-1]) or 1)
    return placed_like(x, np.asarray(new, old.dtype))


def jiggled(x: Any, step: float, label: str) -> Any:
    """Floats moved as rounding at this relative precision would move them."""
    if not is_inexact(x):
        return x
    old, factor = on_host(x), uniform(x.shape, label)
    factor *= 2 * step
    factor += 1 - step
    return placed_like(x, np.asarray(factor * old, old.dtype))


def varied(x: Any) -> Any:
    """Another valid input: floats shrink, and integers change places but stay within bounds."""
    if is_inexact(x):
        return placed_like(x, np.asarray(on_host(x) * 0.75, x.dtype))
    if x.ndim and jax.dtypes.issubdtype(x.dtype, np.integer):
        return placed_like(x, np.roll(on_host(x), 1, axis=-1))
    return x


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
