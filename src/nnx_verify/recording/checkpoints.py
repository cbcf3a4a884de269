"""Records the paths and values of what the program saves with Orbax."""

from collections.abc import Iterator
from functools import wraps
from types import ModuleType
from typing import Any

import jax

SAVERS = ("CheckpointManager", "Checkpointer", "AsyncCheckpointer", "StandardCheckpointer")
NO_CONTENT = ("step", "directory", "path", "force", "metrics", "save_args", "custom_metadata")


def watch(orbax: ModuleType) -> None:
    for saver in (getattr(orbax, name) for name in SAVERS):
        if "save" in vars(saver):
            saver.save = saving(saver.save)


def saving(save: Any) -> Any:
    @wraps(save)
    def stand_in(saver: Any, *args: Any, **kwargs: Any) -> Any:
        # Not before, since Flax itself may be importing Orbax.
        from nnx_verify.recording.calls import visits, write_call
        from nnx_verify.recording.summaries import fingerprint

        if visit := visits.next("save"):
            given = [*args[1:2], *(x for name, x in kwargs.items() if name not in NO_CONTENT)]
            with visits:
                saved = {path: fingerprint(x) for each in given for path, x in arrays_in(each)}
                write_call("save", "save", visit, outputs=saved)
        return save(saver, *args, **kwargs)

    return stand_in


def arrays_in(x: Any, start: str = "") -> Iterator[tuple[str, Any]]:
    """By the paths that Orbax stores them under."""
    if type(x).__module__.startswith("orbax."):
        parts = x.items() if hasattr(type(x), "items") else [("", getattr(x, "item", None))]
        for name, part in parts:
            yield from arrays_in(part, f"{start}{name}/" if name else start)
        return
    for path, leaf in jax.tree_util.tree_leaves_with_path(x):
        if hasattr(leaf, "dtype"):
            names = (getattr(k, "key", getattr(k, "name", getattr(k, "idx", k))) for k in path)
            yield start + "/".join(map(str, names)), leaf
