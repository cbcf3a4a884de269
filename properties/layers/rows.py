"""The table of layers, as rows for laws."""

from collections.abc import Callable, Iterable
from typing import Any

from hypothesis import strategies as st

from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.examples import EXAMPLES
from nnx_verify.strategies.layers.cases import layer_cases
from nnx_verify.strategies.layers.table import TABLE
from nnx_verify.strategies.rows import Row


def rows(
    names: Iterable[str],
    *,
    times: float | None = None,
    adapted: Callable[[LayerCase], LayerCase] = lambda case: case,
    **how: Any,
) -> dict[str, Row]:
    """One row for each name. With `times`, its examples are that multiple of the table's."""
    return {
        name: Row(
            layer_cases(name=name, **how).map(adapted),
            needs=[f"nnx.{name}"],
            examples=round(times * TABLE[name].examples) if times else None,
        )
        for name in names
    }


def example_rows(names: Iterable[str]) -> dict[str, Row]:
    """One row for each name, with only its typical case."""
    return {name: Row(st.just(EXAMPLES[name]), needs=[f"nnx.{name}"]) for name in names}


def taking(*endings: str) -> list[str]:
    """The names in the table that have an option with one of these endings."""
    return [
        name
        for name, entry in TABLE.items()
        if any(option.endswith(endings) for option in entry.fittings.split())
    ]
