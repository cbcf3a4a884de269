"""JAX keeps each program that it has compiled, and a long run meets ever new ones."""

import gc

import jax

COMPILED = "/jax/core/compile/backend_compile_duration"
MOST_PROGRAMS = 700


class Programs:
    """Counts them, once `watch` has been called, so that memory does not grow with the run."""

    def __init__(self) -> None:
        self.count = 0

    def watch(self) -> None:
        jax.monitoring.register_event_duration_secs_listener(self.note)

    def note(self, event: str, seconds: float, **_: object) -> None:
        self.count += event == COMPILED

    def forget_if_many(self) -> None:
        if self.count > MOST_PROGRAMS:
            self.count = 0
            jax.clear_caches()
            gc.unfreeze()
            settle()


def settle() -> None:
    """Drop the garbage, and spare the collector from walking the rest again."""
    gc.collect()
    gc.freeze()


PROGRAMS = Programs()
