"""JAX keeps each program that it has compiled, and a long run meets ever new ones."""

import ctypes
import gc
import platform

import jax

COMPILED = "/jax/core/compile/backend_compile_duration"
MOST_PROGRAMS = 700
PROGRAMS_PER_TRIM = 20
GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


class Programs:
    """Counts them, once `watch` has been called, so that memory does not grow with the run."""

    def __init__(self) -> None:
        self.count = 0

    def watch(self) -> None:
        jax.monitoring.register_event_duration_secs_listener(self.note)

    def note(self, event: str, seconds: float, **_: object) -> None:
        if event == COMPILED:
            self.count += 1
            if GLIBC and self.count % PROGRAMS_PER_TRIM == 0:
                GLIBC.malloc_trim(0)  # or it keeps the compiler's scratch space, in each thread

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
