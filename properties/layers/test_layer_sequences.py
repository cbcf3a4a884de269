"""Decoding, masks, sequence lengths and carries."""

from functools import partial
from typing import Any

import jax
import numpy as np
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_close, assert_differs, assert_same
from nnx_verify.flax_api import has, read, state_axes_is_a_mapping, write
from nnx_verify.models.arrays import noise
from nnx_verify.models.layers.case import LayerCase, meaning
from nnx_verify.models.layers.data import FillInit
from nnx_verify.models.layers.examples import EXAMPLES
from nnx_verify.models.layers.expectation import Expectation, assert_within, require_resolution
from nnx_verify.models.layers.oracle import output_dtype_of, weights_for
from nnx_verify.models.layers.running import decoded, load, run
from nnx_verify.plugin.declarations import law
from nnx_verify.properties.layers.rows import rows
from nnx_verify.strategies.layers.attention import compilable, decoder
from nnx_verify.strategies.layers.cases import cases_from
from nnx_verify.strategies.layers.recurrent import CELLS
from nnx_verify.strategies.rows import Row
from nnx_verify.strategies.scalars import seeds


@law(cases_from(decoder).map(compilable), examples=6)
def test_decoding_equals_the_full_pass(case: LayerCase) -> None:
    """Feeding tokens one at a time through the cache gives what one causal pass over all gives."""
    weights, arrays = weights_for(case), case.arrays()
    (tokens,), masks = arrays
    layer = load(case.but(decode=True).build(), weights)
    dtype = output_dtype_of(case.but(attention_fn=None))
    layer.init_cache(tokens.shape, *[] if dtype == "float32" else [meaning("dtype", dtype, None)])
    got = decoded(layer, tokens, **case.keywords | masks)
    expected = Expectation(case.called_with(is_causal=True), weights, arrays)
    assert_within({"output": got, "state": {}}, expected)
    require_resolution(expected)


def hiding(name: str, lengths: Any) -> dict[str, Any]:
    """The keywords that tell a layer how long each sequence is."""
    real = np.arange(3) < lengths[:, None]
    if name in ("RNN", "Bidirectional"):
        return {"seq_lengths": lengths}
    return {"mask": real[:, None, None] if name == "MultiHeadAttention" else real[..., None]}


@law(
    seeds(),
    each={
        case.name: Row(st.just(case), needs=[f"nnx.{case.name}"])
        for case in [
            EXAMPLES["MultiHeadAttention"],
            EXAMPLES["RNN"].but(return_carry=True, reverse=True),
            EXAMPLES["Bidirectional"].but(return_carry=True),
            EXAMPLES["BatchNorm"],
            EXAMPLES["InstanceNorm"],
        ]
    },
    examples=1,
)
def test_padding_is_hidden(case: LayerCase, seed: int) -> None:
    """What a mask or a sequence length hides reaches no real output, carry or statistic."""
    program, weights, x = jax.jit(partial(run, case)), weights_for(case), noise((2, 3, 4), seed)
    lengths = np.array([2, 1 + seed % 3], np.int32)
    real = (np.arange(3) < lengths[:, None])[..., None]

    def visible(x: Any) -> Any:
        result = program(weights, ((x,), hiding(case.name, lengths)))
        return jax.tree.map(lambda y: np.where(real, y, 0) if y.ndim == 3 else y, result)

    assert_close(visible(np.where(real, x, 50 * x + 7)), visible(x))


@law(
    st.sampled_from([None, 2.0]),
    st.sampled_from([None, 3.0] if has("nnx.LSTMCell.initialize_carry(carry_init)") else [None]),
    each=rows(CELLS, mixed=st.just(True)),
    examples=6,
)
def test_initial_carry(case: LayerCase, built: float | None, called: float | None) -> None:
    """A new carry has `param_dtype`, and is from the call's `carry_init`, the cell's, or zero."""
    cell = (case.but(carry_init=FillInit(built)) if built else case).build()
    keywords = {"carry_init": FillInit(called).make()} if called else {}
    shape = case.inputs[1].shape
    carry = cell.initialize_carry(shape, nnx.Rngs(0), **keywords)
    hidden, dtype = case.options["hidden_features"], case.get("param_dtype", "float32")
    part = np.full((*shape[:-1], hidden), called or built or 0, meaning("dtype", dtype, None))
    assert_same(carry, (part, part) if "LSTM" in case.name else part)


class StepCell(nnx.RNNCellBase):
    """Counts its steps, and gives out a new key and its weight at each."""

    num_feature_axes = 1

    def __init__(self, weight: Any) -> None:
        self.weight, self.steps = nnx.Param(weight), nnx.BatchStat(np.int32(0))
        self.rngs = nnx.Rngs(noise=1)

    def __call__(self, carry: Any, x: Any) -> Any:
        write(self.steps, read(self.steps) + 1)
        return carry, (jax.random.key_data(self.rngs.noise()), read(self.weight))


@law(
    st.booleans(),
    st.booleans() if state_axes_is_a_mapping() else st.just(False),
    needs=["nnx.RNN(state_axes)"],
    examples=4,
)
def test_rnn_threads_the_state_of_its_cell(broadcast: bool, scanned: bool) -> None:
    """A cell's state is carried unless `state_axes` scans it; `broadcast_rngs` repeat each step."""
    weight = np.arange(3, dtype=np.float32) if scanned else np.float32(5)
    options: dict[str, Any] = {"broadcast_rngs": "noise"} if broadcast else {}
    if scanned:
        options["state_axes"] = nnx.StateAxes({nnx.Param: 0, ...: nnx.Carry})

    @jax.jit
    def twice(x: Any) -> Any:
        rnn = nnx.RNN(StepCell(jax.numpy.asarray(weight)), **options)
        return rnn(x, initial_carry=0), rnn(x, initial_carry=0), read(rnn.cell.steps)

    (keys, weights), (later_keys, _), steps = jax.tree.map(np.asarray, twice(noise((3, 4))))
    assert_close(
        {"steps": steps, "weights": weights}, {"steps": 6, "weights": np.resize(weight, 3)}
    )
    assert_same(
        {"distinct keys": len(np.unique(keys, axis=0))}, {"distinct keys": 1 if broadcast else 3}
    )
    assert_differs(later_keys, keys)
