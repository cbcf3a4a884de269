"""Each kind of layer law reports a layer that is wrong in its way."""

from functools import wraps
from types import SimpleNamespace

import jax.numpy as jnp
import pytest
from flax import nnx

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


def sharing_one_key(init):
    def wrong(self, *args, rngs, **kwargs):
        key = rngs.params()
        init(self, *args, rngs=SimpleNamespace(params=lambda: key), **kwargs)

    return wrong


def keeping_its_initialiser(init):
    def wrong(self, *args, **kwargs):
        init(self, *args, **kwargs)
        self.kernel_init = kwargs["kernel_init"]

    return wrong


# By method: the law, the layer, the fault, and what the law must say of it.
IN_CALL = [
    (values.test_equals_definition, "Linear", output(lambda y: y * 1.0001), "differs at output"),
    (
        values.test_output_types,
        "Conv",
        output(lambda y: y.astype("float32")),
        "dtype.*got: +float32",
    ),
    (values.test_zero_is_normalised_to_zero, "RMSNorm", output(lambda y: y / y), "got: +nan"),
    (modes.test_last_word_decides_the_mode, "Dropout", ignoring("deterministic"), "at active"),
    (sequences.test_padding_is_hidden, "BatchNorm", ignoring("mask"), "value.* differs at output"),
]
IN_INIT = [
    (values.test_equals_definition, "BatchNorm", ignoring("momentum"), "differs at state/mean"),
    (
        construction.test_variables_follow_the_options,
        "GRUCell",
        ignoring("bias_init"),
        "at dense_i/bias",
    ),
    (
        construction.test_options_become_attributes,
        "Dropout",
        ignoring("rng_collection"),
        "at rng_collection",
    ),
    (
        construction.test_default_initialisers_take_bfloat16,
        "Conv",
        ignoring("param_dtype"),
        "bfloat16.*got: +float32",
    ),
    (
        construction.test_each_initialiser_gets_its_own_key,
        "Linear",
        sharing_one_key,
        "at distinct keys",
    ),
    (
        construction.test_initialisers_leave_no_trace,
        "Linear",
        keeping_its_initialiser,
        "other initialisers",
    ),
    (
        construction.test_cells_warn_of_deprecated_options,
        "GRUCell",
        ignoring("keep_rngs"),
        "at warned of",
    ),
    (options.test_dtype_reaches_every_promotion, "InstanceNorm", ignoring("dtype"), "at dtypes"),
    (options.test_hooks_are_used, "Einsum", ignoring("einsum_op"), "kept from einsum_op"),
    (options.test_precision_reaches_every_product, "Conv", ignoring("precision"), "at precision"),
]
FAULTS = [
    pytest.param(method, *fault, id=f"{fault[0].__name__}-{fault[1]}")
    for method, faults in {"__call__": IN_CALL, "__init__": IN_INIT}.items()
    for fault in faults
]


@pytest.fixture
def plant(monkeypatch):
    def patch(layer, name, wrong):
        method = getattr(getattr(nnx, layer), name)
        monkeypatch.setattr(getattr(nnx, layer), name, wraps(method)(wrong(method)))

    return patch


@pytest.mark.parametrize(("method", "test", "layer", "wrong", "message"), FAULTS)
def test_a_wrong_layer_fails(plant, assert_rejects, method, test, layer, wrong, message):
    plant(layer, method, wrong)
    assert_rejects(test, message, layer)


def test_dropout_that_loses_the_mean_fails(plant, assert_rejects):
    plant("Dropout", "__call__", output(lambda y: y * 0.75))
    assert_rejects(randomness.test_dropout_keeps_the_mean, r"value \(first at index")


def test_a_layer_that_ignores_the_calls_rngs_fails(plant, assert_rejects):
    plant("RNN", "__call__", ignoring("rngs"))
    case = "name='RNN', given=('Rngs', 'Rngs')"
    assert_rejects(randomness.test_keys_come_from_the_right_stream, "built matters", "RNN", case)


def test_a_cache_that_skips_a_place_fails(plant, assert_rejects):
    plant("MultiHeadAttention", "init_cache", cache_starts_at_one)
    assert_rejects(sequences.test_decoding_equals_the_full_pass, "value.* differs at output")


def test_a_missing_check_fails(monkeypatch, assert_rejects):
    monkeypatch.setattr(nnx.Conv, "__call__", lambda self, x: x)
    assert_rejects(errors.test_misuse_is_refused, "a refusal.*no error", "conv-mask-shape")


def test_a_wrong_activation_fails(monkeypatch, assert_rejects):
    monkeypatch.setattr(nnx, "relu6", nnx.relu)
    assert_rejects(activations.test_equals_formula, r"expected: 6\.0", "relu6")


def test_a_layer_that_breaks_a_law_of_any_module_fails(plant, assert_rejects):
    plant("PReLU", "__call__", trains_itself)
    case = "name='PReLU', module_law='call_leaves_params_alone'"
    try:
        assert_rejects(as_module.test_obeys_the_laws_of_any_module, "negative_slope", "PReLU", case)
    finally:
        as_module.specimen_of.cache_clear()


def test_the_excuse_for_a_wide_batch_norm_hides_no_other_dtype(plant, assert_rejects):
    plant("BatchNorm", "__call__", output(lambda y: y.astype("float16")))
    assert_rejects(values.test_output_types, "got: +float16", "narrow-BatchNorm")
