"""The user's JAX settings: built-in laws do without them, and subjects keep them."""

import jax
import pytest

from nnx_verify.engine.runtime import check_conditions, jax_settings, law_conditions

HOSTILE = {
    "JAX_ENABLE_X64": "1",
    "JAX_DISABLE_JIT": "1",
    "JAX_NUM_CPU_DEVICES": "1",
    "JAX_NUMPY_RANK_PROMOTION": "raise",
    "JAX_TRANSFER_GUARD": "disallow",
    "JAX_DEFAULT_PRNG_IMPL": "rbg",
    "XLA_FLAGS": "--xla_force_host_platform_device_count=1 --no_such_flag",
    "FLAX_PYTREE_MODULE": "false",
    "NNX_GRAPH_MODE": "not even a truth value",
}
PROBE = """
import os, pytest
def pytest_runtest_setup():
    import flax, jax
    assert len(jax.devices()) == 4 and jax.config.jax_transfer_guard is None
    assert flax.config.flax_pytree_module and not flax.config.flax_profile
    assert not jax.config.jax_enable_x64 and not jax.config.jax_disable_jit
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
"""
TOPIC = ["--pyargs", "nnx_verify.properties.founding.test_paper_network"]
SUBJECTS = """
import os, jax, numpy as np
from flax import nnx
from nnx_verify import Subject

assert jax.config.jax_enable_x64 and jax.config.jax_compilation_cache_dir is None
assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
mine = Subject("mine", lambda rngs: nnx.Linear(2, 2, rngs=rngs), inputs=(np.ones((2, 2)),))
"""


def test_no_variable_bends_a_built_in_law_and_nothing_warns(pytester, monkeypatch):
    for name, value in HOSTILE.items():
        monkeypatch.setenv(name, value)
    pytester.makepyfile(probe=PROBE)
    options = ["-pprobe", "--nnx-flax-config=flax_profile=false", "--nnx-profile=quick"]
    result = pytester.runpytest_subprocess(*TOPIC, *options, "--nnx-law=*equal_numpy")
    assert (result.ret, result.parseoutcomes().keys()) == (0, {"passed", "deselected"})


def test_settings_made_in_code_reach_subjects_and_not_built_in_laws():
    with jax_settings({"jax_enable_x64": True, "jax_numpy_rank_promotion": "raise"}):
        with law_conditions():
            assert (jax.numpy.ones((1, 2)) + jax.numpy.ones(2)).dtype == "float32"
        with check_conditions():
            assert jax.numpy.ones(2).dtype == "float64"


@pytest.mark.parametrize("platform", ["cuda", "no_such"])
def test_a_jax_that_cannot_start_is_one_message(pytester, monkeypatch, platform):
    monkeypatch.setenv("JAX_PLATFORMS", platform)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = pytester.runpytest_subprocess("--pyargs", "nnx_verify.properties")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([f"JAX cannot start with JAX_PLATFORMS={platform}, so nothing*"])


def test_workers_share_the_device_and_keep_a_subjects_settings(pytester, monkeypatch):
    monkeypatch.setenv("JAX_ENABLE_X64", "1")
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "mine")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "true")
    suite = ["--pyargs", "nnx_verify.plugin.subjects_suite", "--nnx-law=subjects.state_paths*"]
    file = pytester.makepyfile(subjects=SUBJECTS)
    result = pytester.runpytest_subprocess(*suite, f"--nnx-subjects={file}", "-n2")
    result.assert_outcomes(passed=1)
