"""A case in float64, and the slopes of its definition by finite differences."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nnx_verify.assertions import Near
from nnx_verify.models.arrays import noise
from nnx_verify.models.layers.case import LayerCase, keywords_of
from nnx_verify.models.layers.data import NoiseArray
from nnx_verify.models.layers.oracle import definition_of, expected_of
from nnx_verify.reference.layers.definition import Weights, flat
from nnx_verify.reference.layers.normalization import with_fixed_vectors

Moved = dict[tuple[Any, ...], Any]  # Params and inputs, by path
STEP = 1e-6
RESOLUTION = 1e-6  # beside the largest slope, which float64 resolves to about 1e-9


def in_float64(value: Any) -> Any:
    if isinstance(value, NoiseArray):
        return replace(value, dtype="float64")
    if isinstance(value, tuple):
        return tuple(map(in_float64, value))
    if isinstance(value, dict):
        return {name: in_float64(each) for name, each in value.items()}
    if not isinstance(value, LayerCase):
        return value
    parts = {name: in_float64(getattr(value, name)) for name in ("options", "inputs", "keywords")}
    taken = keywords_of(value.layer) if isinstance(value.layer, type) else {}
    wide = [name for name in taken if name.endswith("dtype") and taken[name] is jnp.float32]
    return replace(value, **parts).but(**dict.fromkeys(wide, "float64"))


class Slopes:
    """A weighted sum of a case's outputs, as a function of its Params and its real inputs."""

    def __init__(self, case: LayerCase, weights: Weights, arrays: Any) -> None:
        self.case, self.given = case, (weights, arrays)
        slots = flat(definition_of(case).slots())
        self.start = {
            path: x
            for path, x in by_path(self.given).items()
            if x.dtype == np.float64 and (path[0] or slots[path[1:]].kind != "BatchStat")
        }
        outputs = enumerate(self.defined_outputs({}))
        self.factors = [noise(np.shape(y), at, float) * ~np.isnan(y) for at, y in outputs]

    def arguments(self, moved: Moved) -> Any:
        """The weights and the arrays, with some of them replaced."""
        return jax.tree_util.tree_map_with_path(lambda at, x: moved.get(plain(at), x), self.given)

    def total(self, outputs: Any) -> Any:
        pairs = zip(jax.tree.leaves(outputs), self.factors, strict=True)
        return sum((y * factor).sum() for y, factor in pairs)

    def defined_outputs(self, moved: Moved) -> list[Any]:
        kind = with_fixed_vectors(self.given[0]) if self.case.name == "SpectralNorm" else None
        weights, arrays = self.arguments(moved)
        return jax.tree.leaves(expected_of(self.case, weights, arrays, kind=kind)["output"])

    def along(self, gradients: Moved) -> Moved:
        """The slope that each gradient gives along a random direction."""
        return {path: (np.asarray(x) * direction_of(x)).sum() for path, x in gradients.items()}

    def defined(self) -> Moved:
        def total_at(path: tuple[Any, ...], step: float) -> Any:
            x = self.start[path]
            outputs = self.defined_outputs({path: x + step * direction_of(x)})
            return self.total([np.nan_to_num(y) for y in outputs])

        slopes = {at: (total_at(at, STEP) - total_at(at, -STEP)) / (2 * STEP) for at in self.start}
        allowance = RESOLUTION * max([1, *map(abs, slopes.values())])
        return {path: Near(slope, allowance) for path, slope in slopes.items()}


def direction_of(x: Any) -> np.ndarray:
    return noise(np.shape(x), 7, float)


def plain(path: Any) -> tuple[Any, ...]:
    return tuple(key.key if hasattr(key, "key") else key.idx for key in path)


def by_path(tree: Any) -> Moved:
    return {plain(path): x for path, x in jax.tree_util.tree_leaves_with_path(tree)}
