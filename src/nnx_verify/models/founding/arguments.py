"""The domain of the entry points' arguments."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

LARGEST_SEED = 2**62


def finite_number(name: str, value: Any) -> Any:
    array = np.asarray(value)  # a traced value raises JAX's own error here
    if array.shape or array.dtype.kind not in "biuf" or not np.isfinite(array):
        raise ValueError(f"{name} must be a finite number that fits 64 bits, not {value!r}")
    return array.item()


def whole_number(name: str, value: Any, *, least: int, most: int = 2**16) -> int:
    number = finite_number(name, value)
    if number != int(number) or not least <= number <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return int(number)


def input_array(name: str, value: Any) -> jax.Array:
    """`value` in float32, with features last. Under a transform only its shape can be checked."""
    if not isinstance(value, jax.core.Tracer):
        try:
            with np.errstate(over="ignore"):
                value = np.asarray(value).astype(np.float32, casting="same_kind")
        except (TypeError, ValueError):
            raise ValueError(f"{name} must be an array of real numbers, not {value!r}") from None
        if not np.isfinite(value).all():
            raise ValueError(f"{name} must be finite in float32, but holds NaN or infinity")
    if value.ndim == 0 or value.size == 0:
        raise ValueError(f"{name} must be a non-empty array, but has shape {value.shape}")
    return jnp.asarray(value, jnp.float32)
