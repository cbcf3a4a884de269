"""Laws about which positions of the inputs an output may depend on."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from nnx_verify.assertions import NothingToCheck
from nnx_verify.snapshots import is_key, on_host
from nnx_verify.subjects.calls import Arrays, EagerCalls
from nnx_verify.subjects.contents import as_contents
from nnx_verify.subjects.interference import along, altered, assert_unmoved, sequence_axes
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.values import is_continuous, placed_like

MOST_CUTS = 16


def rows_are_independent(specimen: Specimen) -> None:
    """In eval mode, no row's output depends on what other rows hold, or on how many there are."""
    rows = next((len(x) for x in specimen.arrays if x.ndim and not is_key(x)), None)
    assert rows, "no input has a batch axis"
    batched = [n for n, x in enumerate(specimen.arrays) if x.shape[:1] == (rows,)]
    longer = [x[np.arange(-1, rows)] if n in batched else x for n, x in enumerate(specimen.arrays)]
    alone, calls = (
        specimen.evaluated,
        EagerCalls(specimen.subject, specimen.in_eval, specimen.run_in_eval, [longer]),
    )
    outputs = alone.results[0].outputs
    got = {p: x[1:] for p, x in calls.results[0].outputs.items() if x.shape[:1] == (rows + 1,)}
    got = {path: x for path, x in got.items() if outputs[path].shape == x.shape}
    assert got, "no output has a row for each row of the first input"
    for row in (0, rows):
        kept = np.arange(rows + 1) == row

        def protected(path: str, shape: tuple[int, ...], kept: Any = kept) -> Any:
            return along(kept, shape) if shape[:1] == kept.shape and path in ("", *got) else None

        data = [n for n in batched if n == batched[0] or is_continuous(longer[n])]
        for chosen in dict.fromkeys([tuple(data), tuple(batched)]):
            for arrays in altered(longer, {n: along(~kept, longer[n].shape) for n in chosen}):
                assert_unmoved(calls, arrays, protected, "when other rows change")
    if not specimen.subject.random_in_eval:
        expected = as_contents({path: outputs[path] for path in got})
        alone.assert_matches(0, as_contents(got), expected, "behind one more row", reordered=True)


def in_both_modes(specimen: Specimen) -> list[EagerCalls]:
    """Batch statistics mix positions in training mode alone."""
    training = EagerCalls(specimen.subject, specimen.fresh, specimen.run, [specimen.arrays])
    return [specimen.evaluated, training]


def shortened(arrays: Arrays, axis: int) -> Arrays:
    """Without the last position of each input that is laid out as the first."""
    leading = arrays[0].shape[: axis + 1]
    return [
        x[(slice(None),) * axis + (slice(-1),)] if x.shape[: axis + 1] == leading else x
        for x in arrays
    ]


def no_output_looks_ahead(specimen: Specimen) -> None:
    """No output depends on a later position along `causal_axis`."""
    assert specimen.arrays, "causal_axis needs an array among the inputs"
    first, axis = specimen.arrays[0], specimen.subject.causal_axis or 0
    assert -first.ndim <= axis < first.ndim, f"the first input has no axis {axis}"
    axis, length = axis % first.ndim, first.shape[axis]
    axes = sequence_axes(specimen.evaluated, shortened(specimen.arrays, axis))

    def protected(cut: int, path: str, shape: tuple[int, ...]) -> Any:
        own = next(iter(axes[path]), None) if axes and path in axes else axis
        if own is None or shape[own : own + 1] != (length,):
            return None
        return along(np.arange(length) < cut, shape, own)

    cuts = np.unique(np.linspace(1, length - 1, MOST_CUTS * (length > 1)).astype(int))
    compared = [
        assert_unmoved(
            calls, arrays, partial(protected, cut), f"when positions from {cut} on change"
        )
        for calls in in_both_modes(specimen)
        for cut in cuts
        for arrays in altered(
            specimen.arrays, {0: along(np.arange(length) >= cut, first.shape, axis)}
        )
    ]
    if not any(compared):
        raise NothingToCheck(
            "it takes two positions, two values, and an output as long as the input."
        )


def real_in(specimen: Specimen, arrays: Arrays) -> np.ndarray:
    assert specimen.subject.real_positions is not None
    real = np.asarray(specimen.subject.real_positions(*specimen.arguments(arrays)), bool)
    fits = arrays and real.ndim and real.shape == arrays[0].shape[: real.ndim]
    assert fits, (
        f"real_positions gives the shape {real.shape}, which does not begin the first input's"
    )
    return real


def rearranged(specimen: Specimen, source: np.ndarray) -> Arrays | None:
    """The inputs with each position taken from the flat index `source`, if the mask follows."""
    real = real_in(specimen, specimen.arrays)
    moved = []
    for x in specimen.arrays:
        if x.shape[: real.ndim] == real.shape and not is_key(x):
            moved.append(
                placed_like(x, on_host(x).reshape(real.size, *x.shape[real.ndim :])[source])
            )
        else:
            moved.append(x)
        if not is_continuous(x) and x.shape[real.ndim :].count(real.shape[-1]) and len(moved) > 1:
            return None  # a mask over pairs of positions would have to move too
    return moved if np.array_equal(real_in(specimen, moved), real.ravel()[source]) else None


def layouts(specimen: Specimen) -> Iterator[Arrays]:
    """The inputs as given, and with their padding on the right, on the left and in the middle."""
    real = real_in(specimen, specimen.arrays)
    yield specimen.arrays
    index = np.arange(real.size).reshape(real.shape)
    right = np.take_along_axis(index, np.argsort(~real, axis=-1, stable=True), -1)
    left = np.take_along_axis(index, np.argsort(real, axis=-1, stable=True), -1)
    for source in (right, left, np.roll(left, 1, axis=-1)):
        if not np.array_equal(source, index) and (arrays := rearranged(specimen, source)):
            yield arrays


def padding_reaches_nothing(specimen: Specimen) -> None:
    """Padding, whatever it holds and wherever it lies, reaches no real or pooled output."""
    real = real_in(specimen, specimen.arrays)
    if real.all() or not real.any():
        raise NothingToCheck("the inputs need both real positions and padding.")
    axes = sequence_axes(specimen.evaluated, shortened(specimen.arrays, real.ndim - 1))

    def protected(real: np.ndarray, path: str, shape: tuple[int, ...]) -> Any:
        is_laid_out = shape[: real.ndim] == real.shape
        own = axes[path] if axes and path in axes else [real.ndim - 1] * is_laid_out
        if not own:
            return np.ones(shape, bool) if path else None
        if is_laid_out and own == [real.ndim - 1]:
            return along(real, shape)
        return None

    compared = []
    for calls in in_both_modes(specimen):
        for layout in layouts(specimen):
            mask, placed = real_in(specimen, layout), calls.on([layout])
            when = (
                f"with real positions {mask.astype(int).tolist()!s:.200}, when the padding changes"
            )
            for arrays in altered(layout, {0: along(~mask, layout[0].shape)}):
                if np.array_equal(real_in(specimen, arrays), mask):
                    compared.append(assert_unmoved(placed, arrays, partial(protected, mask), when))
    if not (axes and assert_less_padding_changes_nothing(specimen, axes)) and not any(compared):
        raise NothingToCheck("neither what the padding holds nor its length can be changed.")


def assert_less_padding_changes_nothing(specimen: Specimen, axes: dict[str, list[int]]) -> bool:
    real = real_in(specimen, specimen.arrays)
    source = np.arange(real.size).reshape(real.shape)
    source[..., -1] = np.where(real[..., -1], real.argmin(), source[..., -1])
    padded, last = rearranged(specimen, source), real.ndim - 1
    if not padded or not real_in(specimen, padded).any(-1).all() or specimen.subject.random_in_eval:
        return False
    calls, mask = specimen.evaluated.on([padded]), real_in(specimen, padded)[..., :-1]
    expected, got = calls.results[0].outputs, {}
    with suppress(Exception):  # the model takes one length alone
        got = specimen.run_in_eval(specimen.in_eval(), shortened(padded, last))
    got = {path: x for path, x in got.items() if axes[path] in ([], [last])}
    for path in [path for path in got if axes[path]]:
        whole = np.array(on_host(expected[path]))
        if whole.shape[: real.ndim] == real.shape:
            whole[(slice(None),) * last + (slice(-1),)][mask] = on_host(got[path])[mask]
        got[path] = whole
    kept = as_contents({path: expected[path] for path in got})
    calls.assert_matches(0, as_contents(got), kept, "with less padding", reordered=True)
    return bool(got)
