"""The keys that a layer uses in two calls, caught on their way to where they are spent."""

from contextlib import suppress
from typing import Any

import numpy as np
from flax import nnx

from nnx_verify.flax_api_layers import keeps_streams
from nnx_verify.models.layers.examples import EXAMPLES, SEQUENCES
from nnx_verify.snapshots import to_numpy

# What each layer takes as `rngs`, in its constructor and in a call. True is its own default.
FOR_CELLS = (("Rngs", None), (None, "Rngs", "stream"))
SOURCES: dict[str, tuple[tuple[Any, ...], tuple[Any, ...]]] = {
    "Dropout": (("Rngs", "stream", None), (None, "Rngs", "stream", "key")),
    "MultiHeadAttention": FOR_CELLS,
    **dict.fromkeys(("SimpleCell", "GRUCell", "LSTMCell", "OptimizedLSTMCell"), FOR_CELLS),
    "RNN": (("Rngs", True, None), (None, "Rngs", "stream")),
    "Bidirectional": (("Rngs", "stream", True, None), (None, "Rngs", "stream")),
}


class Caught(Exception):
    """Ends a call once its key is known, which saves compiling the rest."""


def keys_used(name: str, built: Any, called: Any, changed: str | None = None) -> list[bytes]:
    """`changed` gets another seed: "built", "called" or "other streams"."""
    own = {"Dropout": "noise", "MultiHeadAttention": "dropout"}.get(name, "carry")
    keys: list[bytes] = []

    def source(form: Any, role: str, seed: int) -> Any:
        rngs = nnx.Rngs(10 * (changed == "other streams"), **{own: seed + 10 * (changed == role)})
        forms: dict[Any, Any] = {
            "Rngs": lambda: rngs,
            "stream": lambda: rngs[own],
            "key": rngs[own],
        }
        return forms[form]() if form in forms else form

    def carry_init(key: Any, shape: Any, dtype: Any) -> Any:
        keys.append(to_numpy(key).tobytes())
        return np.zeros(shape, dtype)

    def stop(key: Any, *rest: Any) -> None:
        carry_init(key, (), float)
        raise Caught

    case, x = EXAMPLES[name], SEQUENCES.make(0)
    first, second = source(built, "built", 1), source(called, "called", 2)
    rngs = first or nnx.Rngs(0)
    keeps = {} if bool(first) == (name == "MultiHeadAttention") else {"keep_rngs": bool(first)}
    if name == "Dropout":
        layer = case.but(rngs=first, rng_collection=own).build()
        return [
            to_numpy(layer(np.ones((4, 4, 256), np.float32), rngs=second)).tobytes()
            for _ in range(2)
        ]
    if name.endswith("Cell"):
        layer = case.but(carry_init=carry_init, **keeps if keeps_streams() else {}).build(rngs)
        for _ in range(2):
            layer.initialize_carry(x.shape, second)
        return keys
    if name == "MultiHeadAttention":
        options = {"attention_fn": lambda *_, dropout_rng, **__: stop(dropout_rng), **keeps}
        layer = case.but(dropout_rate=0.5, deterministic=False, **options).build(rngs)
    else:
        rnn = EXAMPLES["RNN"].but(cell=EXAMPLES["SimpleCell"].but(carry_init=stop))
        case = rnn if name == "RNN" else case.but(forward_rnn=rnn)
        layer = case.but(rngs=first or False).build()
    for _ in range(2):
        with suppress(Caught):
            layer(x, rngs=second)
    return keys
