"""Batches of data for metrics."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nnx_verify.models.arrays import noise, on_device


@dataclass(frozen=True)
class MetricBatch:
    shape: tuple[int, ...] = (4,)
    form: str = "float32"  # a JAX dtype, numpy, or a Python scalar: float or int
    seed: int = 0
    mask: tuple[int, ...] | None = None  # the shape of a mask, which broadcasts to `shape`
    mask_dtype: str = "bool"
    after_reset: bool = False

    def numbers(self) -> np.ndarray:
        """Multiples of 1/4, or whole numbers, so that every form holds them exactly."""
        quarters = np.round(4 * noise(self.shape, self.seed, float)) + 4
        return np.asarray(quarters if "int" in self.form else quarters / 4)

    def values(self) -> Any:
        if self.form in ("float", "int"):
            return float(self.numbers()) if self.form == "float" else int(self.numbers())
        if self.form == "numpy":
            return self.numbers().astype(np.float32)
        return on_device(self.numbers(), self.form)

    def keep(self) -> np.ndarray:
        return noise(self.mask or (), self.seed + 1) > (-np.inf if self.mask is None else -0.3)

    def masking(self) -> dict[str, Any]:
        return {} if self.mask is None else {"mask": on_device(self.keep(), self.mask_dtype)}

    def scores(self, classes: int | None) -> tuple[Any, Any]:
        """Logits and labels. With no classes they are binary, and logits may hit the threshold."""
        shape = (*self.shape, classes) if classes else self.shape
        logits = noise(shape, self.seed) if classes else np.round(2 * noise(shape, self.seed)) / 2
        labels = np.random.RandomState(self.seed).randint(classes or 2, size=self.shape)
        if self.form == "numpy":
            return logits, labels
        return on_device(logits), on_device(labels, np.int32)


def since_last_reset(batches: tuple[MetricBatch, ...]) -> tuple[MetricBatch, ...]:
    return batches[max((i for i, batch in enumerate(batches) if batch.after_reset), default=0) :]
