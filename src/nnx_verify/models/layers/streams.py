"""The keys that a layer uses in two calls, caught on their way to where they are spent."""

from contextlib import suppress
from typing import Any

import numpy as np
from flax import nnx

from nnx_verify.flax_api import keeps_streams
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


class KeyLog(list[bytes]):
    """Stand-ins for the functions that a layer hands its keys to."""

    def carry_init(self, key: Any, shape: Any = (), dtype: Any = float) -> Any:
        self.append(to_numpy(key).tobytes())
        return np.zeros(shape, dtype)

    def stop(self, key: Any, *rest: Any) -> None:
        self.carry_init(key)
        raise Caught

    def attention_fn(self, *projections: Any, dropout_rng: Any, **options: Any) -> None:
        self.stop(dropout_rng)

    def rnn(self, x: Any, *, rngs: Any, **options: Any) -> Any:
        self.carry_init(rngs.carry() if isinstance(rngs, nnx.Rngs) else rngs())
        return None, x


def source(form: Any, stream: str, seed: int, others: int) -> Any:
    if not isinstance(form, str):
        return form
    rngs = nnx.Rngs(others, **{stream: seed})
    return rngs if form == "Rngs" else rngs[stream] if form == "stream" else rngs[stream]()


def logging_layer(name: str, rngs: Any, log: KeyLog) -> Any:
    case, chosen = EXAMPLES[name], {} if rngs is True else {"rngs": rngs or False}
    if name == "Dropout":
        return case.but(rngs=rngs, rng_collection="noise").build()
    if name == "RNN":
        cell = EXAMPLES["SimpleCell"].but(carry_init=log.stop)
        return case.but(cell=cell, **chosen).build()
    if name == "Bidirectional":
        return case.but(forward_rnn=log.rnn, backward_rnn=log.rnn, **chosen).build()
    if name == "MultiHeadAttention":
        case = case.but(dropout_rate=0.5, deterministic=False, attention_fn=log.attention_fn)
        return (case if rngs else case.but(keep_rngs=False)).build(rngs)
    case = case.but(carry_init=log.carry_init)
    return (case.but(keep_rngs=True) if rngs and keeps_streams() else case).build(rngs)


def keys_used(name: str, built: Any, called: Any, changed: str | None = None) -> list[bytes]:
    """`changed` gets another seed: "built", "called" or "other streams"."""
    stream = {"Dropout": "noise", "MultiHeadAttention": "dropout"}.get(name, "carry")
    others, log, x = 10 * (changed == "other streams"), KeyLog(), SEQUENCES.make(0)
    layer = logging_layer(name, source(built, stream, 1 + 10 * (changed == "built"), others), log)
    rngs = source(called, stream, 2 + 10 * (changed == "called"), others)
    for _ in range(2):
        if name == "Dropout":  # its mask stands for its key
            log.append(to_numpy(layer(np.ones((4, 4, 256), np.float32), rngs=rngs)).tobytes())
        elif name.endswith("Cell"):
            layer.initialize_carry(x.shape, rngs)
        else:
            with suppress(Caught):
                layer(x, rngs=rngs)
    return log
