"""Lets a function stand between a model's submodules and whoever calls them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, wraps
from types import FunctionType
from typing import Any

from nnx_verify.flax_api import is_object
from nnx_verify.subjects.contents import is_users, reachable

TAG = "_nnx_verify_path"
# watcher(path, module, method, call) makes the call and returns its result.
Watcher = Callable[[str, Any, FunctionType, Callable[[], Any]], Any]


@dataclass(frozen=True)
class Tag:
    """A module's path, which its copies inherit. All are equal, so that layers still stack."""

    path: str = field(compare=False)


def submodules(model: Any) -> dict[str, Any]:
    return {
        path: x
        for path, x in reachable(model)
        if is_object(x) and not isinstance(x, Mapping | Sequence)
        if "rnglib" not in type(x).__module__
    }


@contextmanager
def watching(model: Any, watcher: Watcher) -> Iterator[None]:
    """The model stays tagged afterwards, so it must be one to throw away."""
    modules = submodules(model)
    for path, module in reversed(modules.items()):
        vars(module)[TAG] = Tag(path)
    methods = [
        (kind, name, method)
        for kind in {kind for module in modules.values() for kind in type(module).__mro__}
        for name, method in vars(kind).items()
        if isinstance(method, FunctionType)
        if name == "__call__" or (is_users(kind) and not name.startswith("__"))
    ]

    def watched(method: FunctionType) -> Callable[..., Any]:
        @wraps(method)
        def stand_in(module: Any, *args: Any, **kwargs: Any) -> Any:
            call = partial(method, module, *args, **kwargs)
            tag = getattr(module, "__dict__", {}).get(TAG)
            return watcher(tag.path, module, method, call) if tag else call()

        return stand_in

    try:
        for kind, name, method in methods:
            setattr(kind, name, watched(method))
        yield
    finally:
        for kind, name, method in methods:
            setattr(kind, name, method)
