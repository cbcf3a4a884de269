"""The JAX that built-in laws need, whatever the shell says, and whether JAX starts at all."""

import os
import re
import sys
from importlib import import_module

SIMULATED_DEVICES = 4
# JAX and Flax read each of their settings from a variable, and each release adds some.
SETTING = re.compile(r"(JAX|JAX2TF|XLA|FLAX|NNX)_\w+|CHECK_VMA|EAGER_CONSTANT_FOLDING")
NO_SETTING = re.compile(r"JAX_PLATFORMS|JAX_\w+_VISIBLE_DEVICES|NNX_VERIFY\w*")
# JAX's defaults, for a process in which the user's code has changed them.
USUAL = {
    "jax_debug_infs": False,
    "jax_debug_key_reuse": False,
    "jax_debug_nans": False,
    "jax_check_tracer_leaks": False,
    "jax_default_prng_impl": "threefry2x32",
    "jax_disable_jit": False,
    "jax_enable_x64": False,
    "jax_legacy_prng_key": "allow",
    "jax_numpy_dtype_promotion": "standard",
    "jax_numpy_rank_promotion": "allow",
    "jax_random_seed_offset": 0,
}


class CannotStart(Exception):
    """JAX has no device to run on, so no check can give a verdict."""


def use_own_settings() -> None:
    """Drop the user's settings but for their choice of device. Call this before JAX is imported."""
    cuda = re.findall(r"--xla_gpu_cuda_data_dir=\S+", os.environ.get("XLA_FLAGS", ""))
    for name in list(os.environ):
        if SETTING.fullmatch(name) and not NO_SETTING.fullmatch(name):
            del os.environ[name]
    os.environ["XLA_FLAGS"] = " ".join(cuda)
    os.environ["JAX_PLATFORMS"] = os.environ.get("JAX_PLATFORMS") or "cpu"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # some JAX versions log each cache hit
    simulate_devices()
    share_the_gpu()
    if jax := sys.modules.get("jax"):  # the user's conftest.py or a plugin came first
        for name, value in (USUAL | {"jax_platforms": os.environ["JAX_PLATFORMS"]}).items():
            jax.config.update(name, value)


def simulate_devices() -> None:
    """Call this before JAX starts. Of two such flags, the last one counts."""
    count = f"--xla_force_host_platform_device_count={SIMULATED_DEVICES}"
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {count}".strip()


def share_the_gpu() -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


def start_jax(*, with_cpu: bool = False) -> None:
    import jax  # here, so that xdist's controller never pays for the import

    asked = os.environ.get("JAX_PLATFORMS")
    try:
        if with_cpu and asked and "cpu" not in asked:
            jax.config.update("jax_platforms", f"{asked},cpu")
            if jax.default_backend() == "cpu":
                raise RuntimeError  # JAX passes over a GPU that is not there
        jax.devices()
    except Exception as error:
        cause = str(error).strip() or "It finds no such device, or was built without support."
        raise CannotStart(
            f"JAX cannot start{f' with JAX_PLATFORMS={asked}' if asked else ''}, so nothing was "
            f"checked. {' '.join(cause.split())} To run on the CPU, set JAX_PLATFORMS=cpu."
        ) from None


if __name__ == "__main__":  # the command line asks why a run gave no verdict
    if sys.argv[1] == "laws":
        use_own_settings()
    import_module("flax.nnx")
    try:
        start_jax()
    except CannotStart as error:
        print(error)
