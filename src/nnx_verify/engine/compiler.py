"""Compilation is most of a run's cost: make it cheap, and keep its results.

JAX keys an entry by the program and the compiler, so no trace or verdict is ever reused. It
compiles again when an entry cannot be read or written.
"""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

SIMULATED_DEVICES = 4
MOST_ENTRIES = 60_000  # about 350 MB: room for the suite on every JAX since 0.4.34


def simulate_devices() -> None:
    """Call this before JAX starts. What the user has set wins."""
    flags = os.environ.get("XLA_FLAGS", "")
    if "device_count" not in flags:
        count = f"--xla_force_host_platform_device_count={SIMULATED_DEVICES}"
        os.environ["XLA_FLAGS"] = f"{flags} {count}"
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # workers share one GPU
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # some JAX versions log each cache hit


def compile_cheaply() -> None:
    import jax  # here, so that xdist's controller never pays for the import

    jax.config.update("jax_disable_most_optimizations", True)
    jax.config.update("jax_traceback_in_locations_limit", 0)
    jax.config.update("jax_traceback_filtering", "off")
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # the programs are too small to gain
    if jax.config.jax_compilation_cache_dir is None:
        folder = platformdirs.user_cache_path("nnx-verify") / "xla"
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
