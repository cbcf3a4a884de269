"""The smallest model with a Variable that is only read and one that is written."""

from collections.abc import Callable
from typing import Any

from flax import nnx

from nnx_verify.flax_api import read, write
from nnx_verify.models.transforms.programs import ModuleWith, concrete


def counter(array: Callable[[Any], Any] = concrete, kind: type = ModuleWith) -> Any:
    return kind(weight=nnx.Param(array([2, 3])), total=nnx.BatchStat(array([0, 1])))


def accumulate(model: Any, x: Any) -> Any:
    write(model.total, read(model.total) + x)
    return read(model.weight) * read(model.total)
