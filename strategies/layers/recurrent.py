"""Cases for recurrent cells and the wrappers that run them."""

from typing import Any

from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.data import IndexArray, NoiseArray
from nnx_verify.strategies.layers.options import FLAG, Picker

CELLS = ("SimpleCell", "GRUCell", "OptimizedLSTMCell", "LSTMCell")
STEPS, WIDTH, HIDDEN = 4, 3, 5


def carry_for(name: str, part: NoiseArray) -> Any:
    return (part, part) if "LSTM" in name else part


def cell(pick: Picker, name: str) -> LayerCase:
    batch, width, hidden = pick.batch(), pick.size(1), pick.size()
    options = {"in_features": width, "hidden_features": hidden} | pick.dtypes()
    options |= pick.some(activation_fn=["soft_sign"], keep_rngs=FLAG)
    options |= pick.some(residual=FLAG) if name == "SimpleCell" else pick.some(gate_fn=["softplus"])
    inputs = carry_for(name, pick.array(*batch, hidden)), pick.array(*batch, width)
    return LayerCase(name, options, inputs)


def plain_rnn(name: str, dtype: str) -> LayerCase:
    """A scan needs its carry to keep one dtype, so all of them agree."""
    dtypes = {} if dtype == "float32" else {"dtype": dtype, "param_dtype": dtype}
    sizes = {"in_features": WIDTH, "hidden_features": HIDDEN}
    return LayerCase("RNN", {"cell": LayerCase(name, sizes | dtypes)})


def over_sequences(
    pick: Picker, layer: LayerCase, cells: list[str], dtype: str, flags: tuple[str, ...]
) -> LayerCase:
    batch = pick.batch_of((3,), (), (3,), (3, 2))
    keywords: dict[str, Any] = {}
    options = layer.options | pick.some(rngs=[True, False, *["Rngs"] * 3, "stream"])
    for flag in flags:
        built, called = pick.one(
            (None, None), (True, None), (None, True), (True, False), (False, True)
        )
        options |= {} if built is None else {flag: built}
        keywords |= {} if called is None else {flag: called}
    carries = tuple(carry_for(name, NoiseArray((*batch, HIDDEN), dtype)) for name in cells)
    keywords |= pick.some(initial_carry=[carries if len(cells) > 1 else carries[0]])
    keywords |= pick.some(seq_lengths=[IndexArray(batch, 1, STEPS)] * 2)
    if options.get("rngs") is False:
        keywords["rngs"] = pick.one("Rngs", "stream")
    time_major = keywords.get("time_major", options.get("time_major"))
    shape = (STEPS, *batch, WIDTH) if time_major else (*batch, STEPS, WIDTH)
    return LayerCase(layer.name, options, (NoiseArray(shape, dtype),), keywords)


def rnn(pick: Picker) -> LayerCase:
    name, dtype = pick.one(*CELLS), pick.dtype()
    layer = plain_rnn(name, dtype).but(**pick.some(unroll=[1, 2]))
    flags = ("time_major", "return_carry", "reverse", "keep_order")
    return over_sequences(pick, layer, [name], dtype, flags)


def bidirectional(pick: Picker) -> LayerCase:
    cells, dtype = [pick.one(*CELLS[:3]), "SimpleCell"], pick.dtype()
    # Bidirectional decides the direction and the layout, whatever its RNNs were built with.
    contrary = pick.one({}, {"reverse": True, "time_major": True})
    forward, backward = (plain_rnn(name, dtype).but(**contrary) for name in cells)
    options = {"forward_rnn": forward, "backward_rnn": backward} | pick.some(merge_fn=["subtract"])
    layer = LayerCase("Bidirectional", options)
    return over_sequences(pick, layer, cells, dtype, ("time_major", "return_carry"))
