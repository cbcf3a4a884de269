"""The arrays and initialisers in a layer's case, as plain data."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx

from nnx_verify.models.arrays import noise


@dataclass(frozen=True)
class NoiseArray:
    shape: tuple[int, ...]
    dtype: str = "float32"
    mean: float = 0.0
    scale: float = 1.0

    def make(self, seed: int) -> np.ndarray:
        values = self.mean + self.scale * noise(self.shape, seed, float)
        if self.dtype == "complex64":
            values = values + 1j * noise(self.shape, seed + 1)
        return np.asarray(values, jnp.dtype(self.dtype))


@dataclass(frozen=True)
class MaskArray:
    """Ones, with a zero at every third place of a shuffled order."""

    shape: tuple[int, ...]
    dtype: str = "bool"

    def make(self, seed: int) -> np.ndarray:
        order = noise(self.shape, seed).ravel().argsort().reshape(self.shape)
        return np.asarray(order % 3 != 1, jnp.dtype(self.dtype))


@dataclass(frozen=True)
class IndexArray:
    """The whole numbers from `low` to `high` in a shuffled order, repeated to fill the shape."""

    shape: tuple[int, ...]
    low: int
    high: int
    dtype: str = "int32"

    def make(self, seed: int) -> np.ndarray:
        order = noise((self.high - self.low + 1,), seed).argsort()
        return np.resize(self.low + order, self.shape).astype(self.dtype)


ARRAY_SPECS = (NoiseArray, MaskArray, IndexArray)


@dataclass(frozen=True)
class FillInit:
    """An initialiser that gives a constant without compiling, and may attach a note."""

    value: float = 0.0
    note: str | None = None

    def make(self) -> Any:
        def fill(key: Any, shape: Any, dtype: Any = np.float32) -> np.ndarray:
            return np.full(shape, self.value, dtype)

        return nnx.with_metadata(fill, note=self.note) if self.note else fill


@dataclass(frozen=True)
class SpyHook:
    """Stands for a function that does what the option's default does, and is watched."""
