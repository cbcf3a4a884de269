"""Property-based verification of Flax NNX module semantics.

pytest loads this package in every project, so JAX and Hypothesis wait until a name is used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Subject", "check", "laws_for"]

if TYPE_CHECKING:
    from nnx_verify.plugin.laws_for import laws_for
    from nnx_verify.subjects.api import check
    from nnx_verify.subjects.subject import Subject
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = "plugin.laws_for" if name == "laws_for" else "subjects.api"
        return getattr(import_module(f"nnx_verify.{home}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
