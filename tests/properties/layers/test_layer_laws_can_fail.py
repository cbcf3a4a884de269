"""Each kind of layer law reports a layer that is wrong in its way."""

from functools import wraps

import jax.numpy as jnp
import pytest
from flax import nnx

from nnx_verify.options import Options
from nnx_verify.plugin.items import checks_of
from nnx_verify.properties.layers import test_layer_activations as activations
from nnx_verify.properties.layers import test_layer_as_module as as_module
from nnx_verify.properties.layers import test_layer_construction as construction
from nnx_verify.properties.layers import test_layer_errors as errors
from nnx_verify.properties.layers import test_layer_modes as modes
from nnx_verify.properties.layers import test_layer_options as options
from nnx_verify.properties.layers import test_layer_randomness as randomness
from nnx_verify.properties.layers import test_layer_sequences as sequences
from nnx_verify.properties.layers import test_layer_values as values


def output(change):
    return lambda method: lambda *args, **kwargs: change(method(*args, **kwargs))


def ignoring(option):
    def wrong(method):
        return lambda *args, **kwargs: method(
            *args, **{name: value for name, value in kwargs.items() if name != option}
        )

    return wrong


def cache_starts_at_one(init_cache):
    def wrong(self, *args):
        init_cache(self, *args)
        self.cache_index = nnx.Cache(jnp.array(1))

    return wrong


def trains_itself(call):
    def wrong(self, x):
        self.negative_slope = nnx.Param(self.negative_slope[...] + 1)
        return call(self, x)

    return wrong


FAULTS = [
    (values.test_equals_definition, "Linear", "__call__", output(lambda y: y * 1.0001)),
    (values.test_equals_definition, "BatchNorm", "__init__", ignoring("momentum")),
    (values.test_output_types, "Conv", "__call__", output(lambda y: y.astype(jnp.float32))),
    (construction.test_variables_follow_the_options, "GRUCell", "__init__", ignoring("bias_init")),
    (
        construction.test_options_become_attributes,
        "Dropout",
        "__init__",
        ignoring("rng_collection"),
    ),
    (options.test_hooks_are_used, "Einsum", "__init__", ignoring("einsum_op")),
    (options.test_precision_reaches_every_product, "Conv", "__init__", ignoring("precision")),
    (modes.test_last_word_decides_the_mode, "Dropout", "__call__", ignoring("deterministic")),
    (randomness.test_dropout_keeps_the_mean, "Dropout", "__call__", output(lambda y: y * 0.75)),
    (randomness.test_keys_come_from_the_right_stream, "RNN", "__call__", ignoring("rngs")),
    (sequences.test_padding_is_hidden, "BatchNorm", "__call__", ignoring("mask")),
    (
        sequences.test_decoding_equals_the_full_pass,
        "MultiHeadAttention",
        "init_cache",
        cache_starts_at_one,
    ),
]


def status(test, subject, case=None):
    checks = [check for check in checks_of(test) if check.id.endswith(f"[{subject}]")]
    return (checks or checks_of(test))[0].run(Options(shrink=False, case=case)).status


@pytest.mark.parametrize(
    ("test", "layer", "method", "wrong"), FAULTS, ids=[f"{f[0].__name__}-{f[1]}" for f in FAULTS]
)
def test_a_wrong_layer_fails(monkeypatch, test, layer, method, wrong):
    cls = getattr(nnx, layer)
    monkeypatch.setattr(cls, method, wraps(getattr(cls, method))(wrong(getattr(cls, method))))
    assert status(test, layer) == "failed"


def test_a_missing_check_fails(monkeypatch):
    monkeypatch.setattr(nnx.Conv, "__call__", lambda self, x: x)
    assert status(errors.test_misuse_is_refused, "conv-mask-shape") == "failed"


def test_a_wrong_activation_fails(monkeypatch):
    monkeypatch.setattr(nnx, "relu6", nnx.relu)
    assert status(activations.test_equals_formula, "relu6") == "failed"


def test_a_layer_that_breaks_a_law_of_any_module_fails(monkeypatch):
    monkeypatch.setattr(nnx.PReLU, "__call__", trains_itself(nnx.PReLU.__call__))
    case = "name='PReLU', module_law='call_leaves_params_alone'"
    try:
        assert status(as_module.test_obeys_the_laws_of_any_module, "PReLU", case) == "failed"
    finally:
        as_module.specimen_of.cache_clear()
