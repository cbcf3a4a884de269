"""What dropout does to its input, and where each layer's keys come from."""

from functools import partial
from typing import Any

import jax
import numpy as np
from hypothesis import strategies as st

from nnx_verify.assertions import assert_close, assert_same
from nnx_verify.flax_api import groups_query_heads, keeps_streams
from nnx_verify.models.arrays import noise, on_device
from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.streams import SOURCES, keys_used
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.layers.attention import attention_weights
from nnx_verify.strategies.rows import Row
from nnx_verify.strategies.scalars import seeds

RATES = st.sampled_from([0.25, 0.625, 0.875])


def assert_dropped(got: Any, x: Any, rate: float, shared: tuple[int, ...]) -> None:
    """`got` is `x` with a share `rate` zeroed and the rest scaled up, alike along `shared`."""
    kept = np.asarray(got) != 0
    assert_close(got, kept * x / (1 - rate), rtol=1e-4)
    alike = tuple(axis for axis in range(x.ndim) if not np.diff(kept, axis=axis).any())
    assert_same({"axes that share a mask": alike}, {"axes that share a mask": shared})
    draws = kept.size / np.prod([x.shape[axis] for axis in shared])
    # Six standard deviations: a false alarm once in several hundred million cases.
    margin = 6 * np.sqrt(rate * (1 - rate) / draws)
    assert_close({"share dropped": 1 - kept.mean()}, {"share dropped": rate}, rtol=0, atol=margin)


@law(RATES, st.sampled_from([(), (0,), (-2,)]), seeds(), examples=9)
def test_dropout_keeps_the_mean(rate: float, broadcast_dims: tuple[int, ...], seed: int) -> None:
    """Dropout zeroes a share `rate`, alike along `broadcast_dims`, and scales up the rest."""
    x = noise((4, 4, 256), seed)
    layer = LayerCase(
        "Dropout", {"rate": rate, "broadcast_dims": broadcast_dims, "rngs": "Rngs"}, seed=seed
    )
    shared = tuple(axis % 3 for axis in broadcast_dims)
    assert_dropped(layer.build()(on_device(x)), x, rate, shared)


@law(
    st.sampled_from(
        [(None, 1), (False, 2), (None, 2)] if groups_query_heads() else [(None, 2), (False, 2)]
    ),
    RATES,
    each=["dot_product_attention", "dot_product_attention_weights"],
    examples=3,
)
def test_attention_dropout_keeps_the_mean(name: str, setting: tuple[Any, int], rate: float) -> None:
    """Attention drops a share of its weights, by default alike for all examples and heads."""
    broadcast, kv_heads = setting
    query, key = noise((2, 32, 2, 32), 1), noise((2, 32, kv_heads, 32), 2)
    # With the identity as values, the output is the weights.
    value = np.broadcast_to(np.eye(32, dtype=np.float32)[:, None], key.shape)
    options = {"dropout_rate": rate} | (
        {} if broadcast is None else {"broadcast_dropout": broadcast}
    )
    attend = jax.jit(partial(LayerCase(name).build(), **options))
    if name.endswith("weights"):
        got = attend(query, key, dropout_rng=jax.random.key(0))
    else:
        got = np.swapaxes(
            np.asarray(attend(query, key, value, dropout_rng=jax.random.key(0))), 1, 2
        )
    assert_dropped(got, attention_weights(query, key), rate, (0, 1) if broadcast is None else ())


def ways(name: str) -> st.SearchStrategy[tuple[Any, Any]]:
    built, called = SOURCES[name]
    pairs = [(one, other) for one in built for other in called if one or other]
    return st.sampled_from(pairs if keeps_streams() else [("Rngs", None), ("Rngs", "Rngs")])


@law(each={name: Row(st.just(name), ways(name)) for name in SOURCES}, examples=16)
def test_keys_come_from_the_right_stream(name: str, given: tuple[Any, Any]) -> None:
    """Keys come from the layer's own stream of the call's `rngs`, or else of the constructor's."""
    built, called = given
    winner = "called" if called else "built" if built is not True else None
    usual = keys_used(name, built, called)
    for changed in ("built", "called", "other streams"):
        differs = keys_used(name, built, called, changed) != usual
        assert_same({f"{changed} matters": differs}, {f"{changed} matters": changed == winner})
    assert called == "key" or len(set(usual)) == len(usual), "a key was used twice"
