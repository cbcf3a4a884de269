"""Property-based verification of Flax NNX module semantics.

pytest loads this package in every project, so JAX and Hypothesis wait until a name is used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Subject", "check", "laws_for"]

if TYPE_CHECKING:
    from nnx_verify.subjects.api import Subject, check, laws_for
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("nnx_verify.subjects.api"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
