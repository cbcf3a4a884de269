"""The ways of asking for one and the same transform."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from nnx_verify.flax_api import graph_mode, mode_keywords


@dataclass(frozen=True)
class Style:
    mode: str = "updates"  # graph mode with "updates", "graph" mode without them, or "tree" mode
    explicit: bool = False  # by keywords, against defaults that say the opposite
    decorator: bool = False  # `transform(**options)(f)`, not `transform(f, **options)`
    named: bool = False  # arguments go by name, where the transform takes them so

    @property
    def graph(self) -> bool:
        return self.mode != "tree"

    @property
    def updates(self) -> bool:
        return self.mode == "updates"

    @property
    def keywords(self) -> dict[str, bool]:
        return mode_keywords(self.graph, self.updates) if self.explicit else {}

    def defaults(self) -> AbstractContextManager[None]:
        """The config flags under which to build and call the transform."""
        return graph_mode(self.graph != self.explicit, self.updates != self.explicit)

    def apply(self, transform: Callable[..., Any], f: Any, **options: Any) -> Any:
        if self.decorator:
            return transform(**options, **self.keywords)(f)
        return transform(f, **options, **self.keywords)

    def call(self, f: Callable[..., Any], /, *leading: Any, **others: Any) -> Any:
        return f(*leading, **others) if self.named else f(*leading, *others.values())
