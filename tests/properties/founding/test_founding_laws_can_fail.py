"""Wrong variants of the founding models, each rejected by the law that is about it."""

import jax
import pytest
from flax import nnx

from nnx_verify.flax_api import read
from nnx_verify.models.founding import warm_start
from nnx_verify.models.founding.optional_layer import OptionalLayerModel
from nnx_verify.options import Options
from nnx_verify.plugin.items import checks_of
from nnx_verify.properties.founding import test_construction_order as order
from nnx_verify.properties.founding import test_state_keys as keys
from nnx_verify.properties.founding import test_warm_start as function
from nnx_verify.properties.founding import test_wrapper_independence as independence
from nnx_verify.properties.founding import test_zero_input as zero


def shared_param(patch):
    def copy_layers(source, target):
        for old, new in zip(source.layers, target.layers, strict=False):
            new.kernel, new.bias = old.kernel, old.bias

    patch.setattr(independence, "copy_layers", copy_layers)


def forgotten_bias(patch):
    for module in (independence, function):
        patch.setattr(module, "copy_layers", lambda s, t: warm_start.copy_layers(s, t, ("kernel",)))


def built_in_order(patch, names):
    def construct(self, inputs, hidden, use_extra, *, rngs):
        for name in names(use_extra):
            setattr(
                self, name, nnx.Linear(inputs if name == "linear1" else hidden, hidden, rngs=rngs)
            )
        self.use_extra = use_extra

    patch.setattr(OptionalLayerModel, "__init__", construct)


def swapped_order(patch):
    built_in_order(patch, lambda use_extra: ["linear1", "linear2", *["extra"] * use_extra])


def layer_despite_the_flag(patch):
    built_in_order(patch, lambda _: ["linear1", "extra", "linear2"])


def non_zero_default_bias(patch):
    patch.setitem(nnx.Linear.__init__.__kwdefaults__, "bias_init", nnx.initializers.ones)


def stream_that_does_not_advance(patch):
    patch.setattr(nnx.RngStream, "__call__", lambda self: jax.random.fold_in(read(self.key), 0))


def verdict(test, **options):
    return checks_of(test)[0].run(Options(**options))


@pytest.mark.parametrize(
    ("fault", "test", "message"),
    [
        (
            shared_param,
            independence.test_copied_params_are_independent,
            "differs at layers/0/kernel",
        ),
        (shared_param, independence.test_copy_moves_values_not_wrappers, "was rebound"),
        (
            forgotten_bias,
            independence.test_copy_moves_values_not_wrappers,
            "differs at layers/0/bias",
        ),
        (forgotten_bias, function.test_long_stack_extends_the_small_one, r"got: +\[0\.\]"),
        (swapped_order, order.test_extra_takes_the_keys_of_the_next_layer, "differs at kernel"),
        (swapped_order, order.test_swapped_order_swaps_kernels, "differs at kernel"),
        (layer_despite_the_flag, keys.test_keys_follow_the_flag, "presence differs at extra/"),
        (layer_despite_the_flag, keys.test_a_late_flag_creates_no_layer, "expected: a refusal"),
        (non_zero_default_bias, zero.test_fresh_model_gives_zero, r"expected: \[0\.\]"),
        (
            non_zero_default_bias,
            zero.test_fresh_stacks_give_zero_for_any_seed,
            r"expected: \[0\.\]",
        ),
        (
            stream_that_does_not_advance,
            order.test_extra_takes_the_keys_of_the_next_layer,
            "both times",
        ),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_law_rejects_the_fault(fault, test, message, monkeypatch, assert_rejects):
    assert verdict(test, profile="quick").status == "passed"
    fault(monkeypatch)
    assert_rejects(test, message)


def test_a_failure_tells_the_whole_story(monkeypatch):
    forgotten_bias(monkeypatch)
    finding = verdict(independence.test_copy_moves_values_not_wrappers)
    assert finding.case == "case=WarmStart()"
    for part in [
        "After a copy, values are equal",
        "Smallest case: case=WarmStart()",
        "value differs at layers/0/bias\n  expected: [",
        "got:      [0.]",
        f"JAX {jax.__version__}, Python 3.",
        "--nnx-law wrapper_independence.copy_moves_values_not_wrappers --nnx-case",
    ]:
        assert part in finding.detail
    replayed = verdict(independence.test_copy_moves_values_not_wrappers, case=finding.case)
    assert replayed == finding
