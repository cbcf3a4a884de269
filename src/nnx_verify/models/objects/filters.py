"""Filters as plain data."""

from dataclasses import dataclass
from typing import Any

from flax import nnx

from nnx_verify.models.objects.mirror import variable_class


@dataclass(frozen=True)
class Rule:
    op: str
    of: Any = None

    def build(self) -> Any:
        match self.op:
            case "type":
                return variable_class(self.of)
            case "tag":
                return self.of
            case "key":
                return nnx.PathContains(self.of)
            case "substring":
                return nnx.PathContains(self.of, exact=False)
            case "path":
                return nnx.filterlib.PathIn(self.of)
            case "deeper":
                return lambda path, _: len(path) > self.of
            case "not":
                return nnx.Not(self.of.build())
            case "all" | "any":
                return (nnx.All if self.op == "all" else nnx.Any)(*(p.build() for p in self.of))
            case "tuple" | "list":
                return (tuple if self.op == "tuple" else list)(part.build() for part in self.of)
            case "Everything" | "Nothing":
                return getattr(nnx, self.op)()
        return {"...": ..., "True": True, "False": False, "None": None}[self.op]
