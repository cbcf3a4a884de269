"""A known failure of a layer runs that layer's case, and excuses no second fault."""

from functools import wraps

import jax
import pytest
from flax import nnx

from nnx_verify.engine.law import PinnedBug
from nnx_verify.models.layers.case import LayerCase
from nnx_verify.options import Options


def test_no_rows_pinned_case_is_anothers(checks):
    pinned = [c for c in checks if isinstance(c, PinnedBug) and c.id.startswith("layer_")]
    assert len(pinned) > 50
    for check in pinned:
        for symptom in check.law.symptoms if check.law.subject else ():
            case = symptom.smallest_case(check.law.subject)
            layers = [x.name for x in jax.tree.leaves(case) if isinstance(x, LayerCase)]
            (layer,) = layers or [case["name"]]
            assert layer == check.law.subject.rpartition("-")[2], check.id


NORM = "layer_values.equals_definition[{}]@norm-downcasts-before-statistics"
WRONG_VALUES = [
    *(
        (NORM.format(name), name)
        for name in ("BatchNorm", "LayerNorm", "GroupNorm", "InstanceNorm")
    ),
    ("layer_values.equals_definition[GroupNorm]@group-norm-mixes-up-statistics", "GroupNorm"),
    (
        "layer_sequences.decoding_equals_the_full_pass@rope-decode-wrong-position",
        "MultiHeadAttention",
    ),
]
CHANGES = {"doubled": lambda y: 2 * y, "zeroed": lambda y: 0 * y}


@pytest.fixture
def run_with_fault(checks, monkeypatch):
    """What a pinned bug reports once the layer's call is replaced by `wrong(call, *arguments)`."""

    def run(id, layer, wrong):
        (pinned,) = (check for check in checks if check.id == id)
        if not pinned.symptom.expected_here:
            pytest.skip("this Flax does not have the bug")
        assert pinned.run(Options()).status == "known"
        call = getattr(nnx, layer).__call__
        planted = wraps(call)(lambda *args, **kwargs: wrong(call, *args, **kwargs))
        monkeypatch.setattr(getattr(nnx, layer), "__call__", planted)
        finding = pinned.run(Options())
        assert finding.status == "failed"
        return finding.detail

    return run


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("id", "layer"), WRONG_VALUES)
def test_another_wrong_output_is_caught(run_with_fault, id, layer, change):
    def wrong(call, *args, **kwargs):
        return CHANGES[change](call(*args, **kwargs))

    assert "differs at output" in run_with_fault(id, layer, wrong)


def test_a_dropped_write_of_statistics_is_caught(run_with_fault):
    def wrong(call, self, x):
        return call(nnx.clone(self), x)

    assert "state/mean" in run_with_fault(NORM.format("BatchNorm"), "BatchNorm", wrong)


def test_another_wrong_dtype_is_caught(run_with_fault):
    id = "layer_values.output_types[BatchNorm]@batch-norm-widens-its-output"
    detail = run_with_fault(id, "BatchNorm", lambda call, *args: call(*args).astype("float16"))
    assert "differs at dtype" in detail


def test_another_product_without_precision_is_caught(run_with_fault):
    def wrong(call, self, x):
        self.precision = None
        return call(self, x)

    id = "layer_options.precision_reaches_every_product[LoRALinear]@lora-linear-ignores-precision"
    assert "differs at precision/0" in run_with_fault(id, "LoRALinear", wrong)


@pytest.mark.parametrize(
    ("layer", "bug"),
    [
        ("ConvTranspose", "conv-transpose-causal-padding"),
        ("GroupNorm", "group-norm-broadcast-mask"),
        ("RNN", "rnn-last-carry-batch-axes"),
    ],
)
def test_a_wrong_output_behind_an_error_is_caught(run_with_fault, layer, bug):
    def wrong(call, *args, **kwargs):
        return jax.tree.map(CHANGES["doubled"], call(*args, **kwargs))

    id = f"layer_values.equals_definition[{layer}]@{bug}"
    assert "differs at output" in run_with_fault(id, layer, wrong)
