"""The subjects of a law that has several."""

from collections.abc import Sequence
from typing import Any

from hypothesis import strategies as st


class Row:
    """One subject of a law that has several: its leading arguments, and what it alone needs."""

    def __init__(
        self,
        *strategies: st.SearchStrategy[Any],
        needs: Sequence[str] = (),
        examples: int | None = None,
    ) -> None:
        self.strategies, self.needs, self.examples = strategies, needs, examples
