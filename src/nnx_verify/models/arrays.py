"""Arrays for cases. NumPy draws them, so they cost no compilation and no release moves them."""

from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.flax_api import is_variable, read_raw, variable_type, write
from nnx_verify.snapshots import leaves

GENERATOR = np.random.RandomState()  # seeding one is far quicker than making one


def noise(shape: tuple[int, ...], seed: int = 0, dtype: Any = np.float32) -> np.ndarray:
    """Standard normal values, from the one NumPy generator whose stream is frozen."""
    GENERATOR.seed(seed % 2**32)
    return np.asarray(GENERATOR.standard_normal(shape), dtype)


def on_device(values: Any, dtype: Any = np.float32) -> jax.Array:
    """A JAX array, without the compilation that `jnp.asarray` may need."""
    return jax.device_put(np.asarray(values, dtype))


def scramble(model: Any, seed: int = 0, scale: float = 0.5) -> None:
    """Fill every Param with noise: fresh zeros and ones would hide a fault."""
    for index, (_, leaf) in enumerate(sorted(leaves(model), key=lambda item: str(item[0]))):
        if is_variable(leaf) and issubclass(variable_type(leaf), nnx.Param):
            old = read_raw(leaf)
            if old is not None:
                write(leaf, on_device(scale * noise(old.shape, seed + 7919 * index), old.dtype))
