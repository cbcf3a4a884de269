"""Seeds, sizes, flags and input arrays. Each shrinks to its smallest value."""

from hypothesis import strategies as st

from nnx_verify.options import EXPLORING

# Each new shape costs an XLA compilation, so laws share these few unless they are exploring.
USUAL_WIDTHS = (1, 3, 4)
WIDEST = 16


def seeds(*, max_value: int = 2**31 - 1) -> st.SearchStrategy[int]:
    """Seeds for `nnx.Rngs`, from 0."""
    return st.integers(0, max_value)


@st.composite
def widths(draw: st.DrawFn, *, min_value: int = 1, max_value: int | None = None) -> int:
    """Layer widths: any up to `max_value`, or else 1, 3 and 4 (1 to 16 when exploring)."""
    usual = [width for width in USUAL_WIDTHS if width >= min_value]
    if max_value is None and usual and not EXPLORING.get():
        return draw(st.sampled_from(usual))
    return draw(st.integers(min_value, max(WIDEST, min_value) if max_value is None else max_value))


def layer_counts(*, min_value: int = 1, max_value: int = 13) -> st.SearchStrategy[int]:
    """Numbers of layers. They go past ten, where indices sorted as text change order."""
    return st.integers(min_value, max_value)


def flags() -> st.SearchStrategy[bool]:
    """Off, then on."""
    return st.booleans()


def float_flags() -> st.SearchStrategy[float]:
    """Flags as floats, on both sides of the threshold of 0.5 and on it."""
    return st.sampled_from([0.0, 1.0, 0.3, 0.5, 0.4999, 0.7, -1.0, 2.0])


def maybe_floats(*, whole: st.SearchStrategy[int]) -> st.SearchStrategy[float]:
    """Whole numbers, as `int` and as `float`."""
    return whole | whole.map(float)


def numbers(*, limit: int = 4) -> st.SearchStrategy[float]:
    """Multiples of 1/8 within `limit`, which float32 holds exactly."""
    return st.integers(-8 * limit, 8 * limit).map(lambda eighths: eighths / 8)


@st.composite
def vectors(draw: st.DrawFn, *, width: st.SearchStrategy[int] | None = None) -> tuple[float, ...]:
    """Input vectors as tuples. One in five is all zeros."""
    size = draw(widths() if width is None else width)
    if draw(st.integers(0, 4)) == 0:
        return (0.0,) * size
    return tuple(draw(numbers()) for _ in range(size))


@st.composite
def batches(
    draw: st.DrawFn,
    *,
    rows: st.SearchStrategy[int] | None = None,
    width: st.SearchStrategy[int] | None = None,
) -> tuple[tuple[float, ...], ...]:
    """Input matrices as tuples of rows."""
    row = vectors(width=st.just(draw(widths() if width is None else width)))
    return tuple(draw(row) for _ in range(draw(widths() if rows is None else rows)))
