"""Compilation is most of a run's cost: make it cheap, and keep its results.

JAX keys an entry by the program and the compiler, so no trace or verdict is ever reused. It
compiles again when an entry cannot be read or written.
"""

import os
from contextlib import suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import platformdirs
from packaging.specifiers import SpecifierSet

MOST_ENTRIES = 60_000  # about 350 MB: room for the suite on every JAX since 0.4.34


def compile_cheaply() -> None:
    import jax  # here, so that xdist's controller never pays for the import

    jax.config.update("jax_disable_most_optimizations", True)
    jax.config.update("jax_traceback_in_locations_limit", 0)
    jax.config.update("jax_traceback_filtering", "off")
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # the programs are too small to gain
    if version("jaxlib") in SpecifierSet(">=0.5.1,<0.6.2"):
        return  # these load some stored while loops as ones that never run
    # JAX compresses with Python's own Zstandard if there is one, and its keys do not say so.
    compression = "zstd" if find_spec("_zstd") else "zlib"
    folder = platformdirs.user_cache_path("nnx-verify") / f"xla-{compression}"
    trim(folder, MOST_ENTRIES)
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def trim(folder: Path, most: int) -> None:
    """Drop the older half once there are too many. JAX's own limit rescans on every write."""
    with suppress(OSError):  # missing, read-only, or another worker is trimming
        if len(names := os.listdir(folder)) > most:
            entries = sorted((folder / name for name in names), key=os.path.getmtime)
            for entry in entries[: -(most // 2)]:
                entry.unlink(missing_ok=True)
