"""JAX settings for a process that runs the built-in suite."""

import gc
from collections.abc import Iterator
from functools import cache
from importlib import import_module

import pytest

from nnx_verify.engine.compiler import compile_cheaply
from nnx_verify.engine.startup import CannotStart, start_jax, use_own_settings
from nnx_verify.options import PROFILES
from nnx_verify.plugin.items import options_of

use_own_settings()


def pytest_configure(config: pytest.Config) -> None:
    if not __debug__:
        raise pytest.UsageError("-O and PYTHONOPTIMIZE strip the laws' assertions.")
    # A worker may read an entry that another is still writing. JAX then compiles it again.
    config.addinivalue_line("filterwarnings", "ignore:Error .* persistent compilation cache")


def pytest_collect_file(parent: pytest.Collector) -> None:
    try:
        start(parent.config)  # if it fails, that is one error and not one for each topic
    except CannotStart as error:
        raise parent.CollectError(str(error)) from None


@cache
def start(config: pytest.Config) -> None:
    from hypothesis.internal.entropy import deterministic_PRNG

    # At its first use Hypothesis asks the collector who holds its generator. Frozen, none would.
    with deterministic_PRNG():
        pass
    import_module("flax.nnx")
    import_module("nnx_verify.engine.memory").PROGRAMS.watch()
    if not PROFILES[options_of(config).profile].explores:
        compile_cheaply()
    start_jax(with_cpu=True)


def pytest_collection_finish() -> None:
    gc.freeze()  # what is loaded by now stays, so the collector need not walk it again
    gc.set_threshold(50_000)


def pytest_sessionfinish() -> None:
    gc.freeze()  # or pytest walks all of JAX's caches, several times, on its way out


@pytest.fixture(autouse=True, scope="module")
def settled_memory() -> Iterator[None]:
    """JAX runs the collector whenever it looks for leaks, which is slow over earlier topics."""
    from nnx_verify.engine.memory import settle

    yield
    settle()
