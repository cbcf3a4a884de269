"""Compilation is most of a run's cost: make it cheap, and keep its results."""

import os

import platformdirs

SIMULATED_DEVICES = 4


def simulate_devices() -> None:
    """Call this before JAX starts. What the user has set wins."""
    flags = os.environ.get("XLA_FLAGS", "")
    if "device_count" not in flags:
        count = f"--xla_force_host_platform_device_count={SIMULATED_DEVICES}"
        os.environ["XLA_FLAGS"] = f"{flags} {count}"
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # workers share one GPU


def compile_cheaply() -> None:
    import jax  # here, so that xdist's controller never pays for the import

    jax.config.update("jax_disable_most_optimizations", True)
    if jax.config.jax_compilation_cache_dir is None:
        folder = platformdirs.user_cache_path("nnx-verify") / "xla"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
