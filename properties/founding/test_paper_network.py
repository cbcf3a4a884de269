"""A network small enough for paper. Its numbers are exact in float32, so nothing is rounded."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_close, assert_same
from nnx_verify.flax_api import to_pure_dict, write
from nnx_verify.models.arrays import on_device
from nnx_verify.models.founding.paper_network import Paper, PaperNetwork, hidden_values, predict
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.dense import chain, relu
from nnx_verify.snapshots import values
from nnx_verify.strategies.founding import papers
from nnx_verify.strategies.scalars import numbers

MIXED_SIGNS = Paper(rows=((1.0, -3.0), (-3.0, 1.0), (1.0, 1.0)))
WORKED = [Paper(), Paper(w2=((2.0,), (1.0,))), MIXED_SIGNS]


def on_paper(case: Paper, activation: Any = relu) -> np.ndarray:
    return chain(case.rows, [(case.w1, case.b1), (case.w2, case.b2)], activation)


@law(papers(), pinned=WORKED, examples=12)
def test_function_and_module_equal_numpy(case: Paper) -> None:
    """The pure function and the module equal NumPy, with ReLU and with identity in its place."""
    params, x = case.params(), case.input
    assert_close([predict(params, x), case.build()(x)], [on_paper(case)] * 2)
    linear = [predict(params, x, lambda h: h), PaperNetwork(params, lambda h: h)(x)]
    assert_close(linear, [on_paper(case, np.asarray)] * 2)


@law()
def test_worked_figures() -> None:
    """The worked example has nine scalars and gives the values found on paper."""
    plain, doubled, mixed = (case.build() for case in WORKED)
    x, hidden = Paper().input, [[1, 0.5], [0.5, 1], [1.5, 1.5]]
    assert sum(value.size for value in values(nnx.state(plain)).values()) == 9
    assert_close([plain.hidden(x), nnx.relu(plain.hidden(x))], [hidden, hidden])
    assert_close(plain(x), [[1.5], [1.5], [3]])
    assert_close(doubled(x), [[2.5], [2], [4.5]])
    assert_close(mixed(MIXED_SIGNS.input), [[0], [0], [3]])
    assert_close(PaperNetwork(Paper().params(), lambda h: h)(MIXED_SIGNS.input), [[-3], [-3], [3]])


@law(papers(), pinned=[Paper()], examples=8)
def test_size_follows_from_the_widths(case: Paper) -> None:
    """There are four leaves, with (inputs + 1) * hidden + (hidden + 1) * outputs scalars."""
    inputs, hidden, outputs = len(case.w1), len(case.b1), len(case.b2)
    for tree in (case.params(), nnx.state(case.build())):
        sizes = [leaf.size for leaf in jax.tree.leaves(tree)]
        assert (len(sizes), sum(sizes)) == (4, (inputs + 1) * hidden + (hidden + 1) * outputs)


@law(papers(), numbers(), pinned=[(Paper(), 1.0)], examples=8)
def test_output_bias_shifts_every_prediction(case: Paper, shift: float) -> None:
    """Adding c to the output bias adds c to every prediction."""
    shifted = replace(case, b2=tuple(bias + shift for bias in case.b2))
    assert_close(shifted.build()(case.input), np.asarray(case.build()(case.input)) + shift)


@law(papers(), numbers(), pinned=[(Paper(), 1.0)], examples=8)
def test_hidden_bias_shifts_its_unit(case: Paper, shift: float) -> None:
    """Adding c to one hidden bias adds c to that unit, in every row, and to no other unit."""
    shifted = replace(case, b1=(*case.b1[:-1], case.b1[-1] + shift))
    expected = np.array(hidden_values(case.params(), case.input))
    expected[:, -1] += shift
    assert_close(shifted.build().hidden(case.input), expected)


@law(papers(), st.permutations(range(4)), st.sampled_from([1, 4]), examples=8)
def test_rows_are_independent(case: Paper, order: list[int], length: int) -> None:
    """Batch length and order change no row's result, and no weight."""
    model, chosen = case.build(), order[:length]
    whole = np.asarray(model(case.input))
    assert_close(model(on_device(np.array(case.rows)[chosen])), whole[chosen])
    assert_same(values(model), values(case.params()))


@law(papers(), pinned=[MIXED_SIGNS, Paper(rows=((0.0, 0.0),) * 3)], examples=5)
def test_inactive_units_pass_no_gradient(case: Paper) -> None:
    """A unit whose input is zero or less passes no gradient."""
    hidden = chain(case.rows, [(case.w1, case.b1)])
    flowing = (hidden > 0) * np.sum(case.w2, axis=1)
    expected = {"kernel": np.transpose(case.rows) @ flowing, "bias": flowing.sum(axis=0)}
    grads = nnx.jit(nnx.grad(lambda model, x: model(x).sum()))(case.build(), case.input)
    assert_close(to_pure_dict(grads)["hidden"], expected)


@law(papers(), each=["function", "module"], examples=2)
def test_parameters_are_run_time_values(form: str, case: Paper) -> None:
    """New values reuse one trace and give the new result; a new batch length traces once more."""
    traces = []

    def forward(holder: Any, x: jax.Array) -> jax.Array:
        traces.append(x.shape)
        return predict(holder, x) if form == "function" else holder(x)

    jitted = (jax.jit if form == "function" else nnx.jit)(forward)
    other = replace(case, b2=tuple(bias + 1 for bias in case.b2))
    for run, expected in [(case, 1), (other, 1), (replace(other, rows=case.rows[:1]), 2)]:
        holder = run.params() if form == "function" else run.build()
        assert_close(jitted(holder, run.input), on_paper(run))
        assert len(traces) == expected


@law(papers(), pinned=[Paper()], examples=6)
def test_each_tree_is_fresh(case: Paper) -> None:
    """Changing one tree from the factory, or one module, leaves the others alone."""
    before = values(case.params())
    tree, other = case.params(), case.params()
    changed, model = PaperNetwork(other), PaperNetwork(other)
    tree["hidden"]["bias"] = on_device(np.add(case.b1, 1))
    write(changed.hidden.bias, tree["hidden"]["bias"])
    assert_same([values(other), values(model), values(case.params())], [before] * 3)
