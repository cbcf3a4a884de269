"""Whole cases for the four founding models. Each shrinks to the smallest model."""

from hypothesis import strategies as st

from nnx_verify.models.founding.optional_layer import OptionalLayer
from nnx_verify.models.founding.paper_network import Paper
from nnx_verify.models.founding.two_styles import TwoStyles
from nnx_verify.models.founding.warm_start import WarmStart, Write
from nnx_verify.strategies.scalars import batches, flags, layer_counts, seeds, vectors, widths

Ints = st.SearchStrategy[int]
Vectors = st.SearchStrategy[tuple[float, ...]]
Batches = st.SearchStrategy[tuple[tuple[float, ...], ...]]


def optional_layers(
    *,
    seed: Ints = seeds(),
    x: Vectors = vectors(),
    hidden: Ints = widths(),
    use_extra: st.SearchStrategy[bool] = flags(),
) -> st.SearchStrategy[OptionalLayer]:
    """Models with an optional layer, each with an input."""
    return st.builds(OptionalLayer, seed, x, hidden, use_extra)


def warm_starts(
    *,
    seed: Ints = seeds(),
    x: Vectors = vectors(),
    old: Ints = layer_counts(max_value=12),
    extra: Ints = layer_counts(min_value=0, max_value=3),
    features: Ints = widths(),
) -> st.SearchStrategy[WarmStart]:
    """Pairs of a small stack and a longer one, each with an input."""
    return st.builds(WarmStart, seed, x, old, extra, features)


def writes() -> st.SearchStrategy[Write]:
    """Ways to change a stack: assignment, an optimizer step, a write under jit."""
    return st.builds(Write, st.sampled_from(["assignment", "optimizer", "jit"]))


def two_styles(
    *,
    seed: Ints = seeds(),
    rows: Batches = batches(rows=st.just(4)),
    hidden: Ints = widths(),
    outputs: Ints = st.sampled_from([1, 3]),
) -> st.SearchStrategy[TwoStyles]:
    """Two-layer MLPs, each with a batch of inputs."""
    return st.builds(TwoStyles, seed, rows, hidden, outputs)


@st.composite
def papers(
    draw: st.DrawFn,
    *,
    rows: Batches = batches(rows=st.just(4)),
    hidden: Ints = widths(),
    outputs: Ints = st.sampled_from([1, 3]),
) -> Paper:
    """ReLU networks with explicit weights, chosen so that float32 computes them exactly."""
    x, units, results = draw(rows), st.just(draw(hidden)), st.just(draw(outputs))
    return Paper(
        rows=x,
        w1=draw(batches(rows=st.just(len(x[0])), width=units)),
        b1=draw(vectors(width=units)),
        w2=draw(batches(rows=units, width=results)),
        b2=draw(vectors(width=results)),
    )
