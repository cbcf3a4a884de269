"""Recurrent cells, and the wrappers that run them over sequences."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nnx_verify.reference.layers.activations import FORMULAS
from nnx_verify.reference.layers.definition import Definition, Parametric, Weights, promoted
from nnx_verify.reference.layers.linear import dense


@dataclass(kw_only=True)
class Cell(Parametric):
    in_features: int
    hidden_features: int
    activation_fn: str = "tanh"

    def from_input(self, gates: int, bias: bool) -> Weights:
        return self.projection("kernel", self.in_features, gates, bias)

    def from_hidden(self, gates: int, bias: bool) -> Weights:
        return self.projection("recurrent_kernel", self.hidden_features, gates, bias)

    def projection(self, role: str, inputs: int, gates: int, bias: bool) -> Weights:
        outputs = gates * self.hidden_features
        kernel = {"kernel": self.slot((inputs, outputs), role)}
        return kernel | ({"bias": self.slot(outputs, "bias")} if bias else {})

    def output_dtype(self, *inputs: str, **keywords: Any) -> Any:
        return promoted(super().output_dtype(*inputs), inputs[0])  # the old carry is mixed in

    def empty_carry(self) -> Any:
        return np.zeros(self.hidden_features)


@dataclass(kw_only=True)
class NumpySimpleCell(Cell):
    residual: bool = False

    def slots(self) -> Weights:
        return {"dense_i": self.from_input(1, True), "dense_h": self.from_hidden(1, False)}

    def output_dtype(self, *inputs: str, **keywords: Any) -> Any:
        return (Cell if self.residual else Parametric).output_dtype(self, *inputs)

    def __call__(self, weights: Weights, h: Any, x: Any) -> Any:
        total = dense(weights["dense_i"], x) + dense(weights["dense_h"], h) + self.residual * h
        h = FORMULAS[self.activation_fn](total)
        return h, h


@dataclass(kw_only=True)
class NumpyGRUCell(Cell):
    """Without the documented bias b_hn, whose absence the count of parameters reports."""

    gate_fn: str = "sigmoid"

    def slots(self) -> Weights:
        return {"dense_i": self.from_input(3, True), "dense_h": self.from_hidden(3, False)}

    def __call__(self, weights: Weights, h: Any, x: Any) -> Any:
        gate, activation = FORMULAS[self.gate_fn], FORMULAS[self.activation_fn]
        xr, xz, xn = np.split(dense(weights["dense_i"], x), 3, -1)
        hr, hz, hn = np.split(dense(weights["dense_h"], h), 3, -1)
        reset, keep = gate(xr + hr), self.wobble(gate(xz + hz))  # 1 - keep may cancel
        h = keep * h + (1 - keep) * activation(xn + reset * hn)
        return h, h


@dataclass(kw_only=True)
class NumpyOptimizedLSTMCell(Cell):
    gate_fn: str = "sigmoid"

    def slots(self) -> Weights:
        return {"dense_i": self.from_input(4, False), "dense_h": self.from_hidden(4, True)}

    def gates(self, weights: Weights, h: Any, x: Any) -> list[Any]:
        return np.split(dense(weights["dense_i"], x) + dense(weights["dense_h"], h), 4, -1)

    def empty_carry(self) -> Any:
        return super().empty_carry(), super().empty_carry()

    def __call__(self, weights: Weights, carry: Any, x: Any) -> Any:
        gate, activation = FORMULAS[self.gate_fn], FORMULAS[self.activation_fn]
        c, h = carry
        admit, forget, candidate, emit = self.gates(weights, h, x)
        c = gate(forget) * c + gate(admit) * activation(candidate)
        h = gate(emit) * activation(c)
        return (c, h), h


LSTM_GATES = {"ii": "hi", "if_": "hf", "ig": "hg", "io": "ho"}


class NumpyLSTMCell(NumpyOptimizedLSTMCell):
    def slots(self) -> Weights:
        inputs = {name: self.from_input(1, False) for name in LSTM_GATES}
        return inputs | {name: self.from_hidden(1, True) for name in LSTM_GATES.values()}

    def gates(self, weights: Weights, h: Any, x: Any) -> list[Any]:
        return [dense(weights[i], x) + dense(weights[j], h) for i, j in LSTM_GATES.items()]


def at(carry: Any, index: tuple[int, ...]) -> Any:
    return tuple(part[index] for part in carry) if isinstance(carry, tuple) else carry[index]


def stacked(carries: list[Any], batch: tuple[int, ...]) -> Any:
    if isinstance(carries[0], tuple):
        return tuple(stacked(list(parts), batch) for parts in zip(*carries, strict=True))
    return np.reshape(carries, (*batch, -1))


@dataclass(kw_only=True)
class NumpyRNN(Definition):
    """Runs each sequence by itself, cut to its length."""

    cell: Any
    time_major: bool = False
    return_carry: bool = False
    reverse: bool = False
    keep_order: bool = False
    unroll: int = 1

    def slots(self) -> Weights:
        return {"cell": self.cell.slots()}

    def __call__(
        self,
        weights: Weights,
        x: Any,
        initial_carry: Any = None,
        seq_lengths: Any = None,
        **overrides: Any,
    ) -> Any:
        flags = vars(self) | {name: flag for name, flag in overrides.items() if flag is not None}
        x = np.moveaxis(x, 0, -2) if flags["time_major"] else x
        batch, carries = x.shape[:-2], []
        y = np.full((*x.shape[:-1], self.cell.hidden_features), np.nan)
        for index in np.ndindex(*batch):
            length = x.shape[-2] if seq_lengths is None else seq_lengths[index]
            carry = self.cell.empty_carry() if initial_carry is None else at(initial_carry, index)
            for step, time in enumerate(range(length)[:: -1 if flags["reverse"] else 1]):
                rounded = self.wobble(np.array(carry))
                carry, output = self.cell(weights["cell"], rounded, x[index][time])
                y[index][time if flags["keep_order"] else step] = output
            carries.append(carry)
        y = np.moveaxis(y, -2, 0) if flags["time_major"] else y
        return (stacked(carries, batch), y) if flags["return_carry"] else y


@dataclass(kw_only=True)
class NumpyBidirectional(Definition):
    forward_rnn: NumpyRNN
    backward_rnn: NumpyRNN
    merge_fn: str | None = None
    time_major: bool = False
    return_carry: bool = False

    unkept = ("merge_fn",)  # its default has no public name

    def slots(self) -> Weights:
        return {"forward_rnn": self.forward_rnn.slots(), "backward_rnn": self.backward_rnn.slots()}

    def __call__(
        self,
        weights: Weights,
        x: Any,
        initial_carry: Any = (None, None),
        seq_lengths: Any = None,
        **overrides: Any,
    ) -> Any:
        flags = vars(self) | {name: flag for name, flag in overrides.items() if flag is not None}
        both = {"time_major": flags["time_major"], "return_carry": True, "keep_order": True}
        carries, outputs = zip(
            *(
                flags[name](weights[name], x, carry, seq_lengths, reverse=reverse, **both)
                for name, carry, reverse in zip(self.slots(), initial_carry, (0, 1), strict=True)
            ),
            strict=True,
        )
        halves = [self.wobble(half) for half in outputs]  # they may cancel
        y = getattr(np, self.merge_fn)(*halves) if self.merge_fn else np.concatenate(halves, -1)
        return (carries, y) if flags["return_carry"] else y
