"""Strategies for calls of the built-in layers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from hypothesis import strategies as st

from nnx_verify.flax_api import accepts
from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.data import FillInit, SpyHook
from nnx_verify.strategies.layers.options import Picker
from nnx_verify.strategies.layers.table import LAYERS, TABLE

NOW_AND_THEN = st.sampled_from([False, False, True])


def layer_cases(
    *,
    name: str,
    mixed: st.SearchStrategy[bool] = NOW_AND_THEN,
    fitted: bool = False,
    rows: int | None = None,
) -> st.SearchStrategy[LayerCase]:
    """Calls of one layer or layer function, over the options that this release has.

    Args:
        name: its name in NNX, such as "Conv" or "avg_pool".
        mixed: whether a case may have dtypes other than float32.
        fitted: also give initialisers, metadata, `precision` and hooks such as `promote_dtype`.
        rows: give each case a batch whose first axis has this size.
    """
    if name not in TABLE:
        raise ValueError(f"there is no strategy for {name!r}; choose from {', '.join(TABLE)}")
    fittings = tuple(TABLE[name].fittings.split()) if fitted else ()
    return cases_from(TABLE[name].cases, mixed, fittings, rows)


def fitted_cases(cases: Sequence[LayerCase]) -> st.SearchStrategy[LayerCase]:
    """One of these cases of a layer, with generated initialisers, metadata and one hook or more."""
    fittings = tuple(TABLE[cases[0].name].fittings.split())
    hook = {next(name for name in fittings if name.endswith("promote_dtype")): SpyHook()}
    return cases_from(lambda pick: pick.one(*cases).asking(**hook), fittings=fittings)


@st.composite
def cases_from(
    draw: st.DrawFn,
    make: Callable[[Picker], LayerCase],
    mixed: st.SearchStrategy[bool] = NOW_AND_THEN,
    fittings: tuple[str, ...] = (),
    rows: int | None = None,
) -> LayerCase:
    pick = Picker(draw, draw(mixed), rows)
    case = replace(make(pick), seed=draw(st.integers(0, 63)))
    chosen = pick.some(**{name: fitting(name, index) for index, name in enumerate(fittings)})
    return in_this_release(case.asking(**chosen))


def fitting(name: str, index: int) -> list[Any]:
    """Values that tell each option from the others."""
    if name.endswith(("_init", "_initializer")):
        return [FillInit(index + 2.0), FillInit(index + 2.0, note=name)]
    if name.endswith("_metadata"):
        return [{"owner": name}] * 2
    if name.endswith("_cls"):  # it hides the plain function, so it is the rarer
        return [SpyHook()]
    return ["high" if name == "precision" else SpyHook()] * 3


def in_this_release(case: LayerCase) -> LayerCase:
    def kept(named: dict[str, Any], method: str | None) -> dict[str, Any]:
        return {
            name: in_this_release(value) if isinstance(value, LayerCase) else value
            for name, value in named.items()
            if accepts(case.name, name, value, method)
        }

    method = case.method if case.name in LAYERS else None
    return replace(case, options=kept(case.options, None), keywords=kept(case.keywords, method))
