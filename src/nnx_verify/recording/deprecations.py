"""Notes each deprecation warning by the project's line, whatever the program's filters say."""

import warnings
from typing import Any

from nnx_verify.recording import log

KINDS = (DeprecationWarning, PendingDeprecationWarning, FutureWarning)


def watch() -> None:
    warn = warnings.warn

    def warning(
        message: Any, category: Any = None, stacklevel: int = 1, *more: Any, **named: Any
    ) -> None:
        frames, ours = [], 1
        for frame, _ in log.stack():
            if log.source_of(frame)[0] != "recorder":
                frames.append(frame)
            elif len(frames) < stacklevel:
                ours += 1  # the warning must skip our frames too
            if len(frames) >= stacklevel + 2:
                break
        kind = type(message) if isinstance(message, Warning) else category or UserWarning
        if issubclass(kind, KINDS) or "deprecated" in str(message):
            note(message, frames)
        warn(message, category, max(stacklevel, 1) + ours, *more, **named)

    warnings.warn = warning  # type: ignore[assignment]


def note(message: Any, frames: list[Any]) -> None:
    """Only if the project itself used what is deprecated, and not Flax on its behalf."""
    first = next((n for n, frame in enumerate(frames) if log.is_outside(frame)), 0)
    inside = {frame.f_globals["__name__"].partition(".")[0] for frame in frames[:first]}
    if first and log.source_of(frames[first])[0] == "project" and not {"flax", "jax"} <= inside:
        log.write_once("warning", log.one_line(message))
