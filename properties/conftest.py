"""JAX settings for a process that runs the built-in suite."""

import gc
from collections.abc import Iterator
from importlib import import_module

import pytest

from nnx_verify.engine.compiler import compile_cheaply, simulate_devices
from nnx_verify.options import PROFILES
from nnx_verify.plugin.items import options_of

simulate_devices()


def pytest_collect_file() -> None:
    import_module("flax.nnx")  # if it fails, that is one error and not one for each topic


def pytest_collection_finish(session: pytest.Session) -> None:
    if not PROFILES[options_of(session.config).profile].explores:
        compile_cheaply()
    gc.freeze()  # what is loaded by now stays, so the collector need not walk it again
    gc.set_threshold(50_000)


def pytest_sessionfinish() -> None:
    gc.freeze()  # or pytest walks all of JAX's caches, several times, on its way out


@pytest.fixture(autouse=True, scope="module")
def bounded_memory(request: pytest.FixtureRequest) -> Iterator[None]:
    """A long run meets ever new shapes, so it drops JAX's programs after each topic."""
    yield
    if PROFILES[options_of(request.config).profile].effort > 1:
        import jax

        jax.clear_caches()
