"""The JAX and Flax settings that checks run under."""

import platform
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import flax
import jax

from nnx_verify.engine.startup import USUAL
from nnx_verify.flax_api import ARRIVALS, graph_mode, has


@contextmanager
def law_conditions() -> Iterator[None]:
    """What a built-in law may assume: graph mode and JAX's defaults too."""
    with graph_mode(), jax_settings(USUAL), check_conditions():
        yield


@contextmanager
def check_conditions() -> Iterator[None]:
    """What every law may assume: full precision, no warnings, and errors with all their frames."""
    with (
        jax_settings({"jax_traceback_filtering": "off"}),
        jax.default_matmul_precision("highest"),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


@contextmanager
def jax_settings(settings: Mapping[str, object]) -> Iterator[None]:
    before = {name: jax.config.values[name] for name in settings}
    changed = [name for name in settings if settings[name] != before[name]]
    try:
        for name in changed:
            jax.config.update(name, settings[name])
        yield
    finally:
        for name in changed:
            jax.config.update(name, before[name])


def unmet(needs: Iterable[str]) -> str | None:
    """Why a check cannot run on this release, if so."""
    for name in needs:
        if not has(name):
            return f"{name} arrives in Flax {ARRIVALS[name]}; this is {flax.__version__}"
    return None


def versions() -> str:
    return f"Flax {flax.__version__}, JAX {jax.__version__}, Python {platform.python_version()}"
