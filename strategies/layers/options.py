"""What the strategies of all layers share: options that may be left out, shapes and dtypes."""

from dataclasses import dataclass
from typing import Any

from hypothesis import strategies as st

from nnx_verify.models.layers.data import NoiseArray
from nnx_verify.options import EXPLORING

LEFT_OUT = object()
FLOATS = ("float32", "bfloat16", "float16")
FLAG = (False, True)


@dataclass(frozen=True)
class Picker:
    """Makes the choices for one case."""

    draw: st.DrawFn
    mixed: bool  # whether any dtype may be other than float32
    rows: int | None = None  # if set, each case has a batch, whose first axis has this size

    def one(self, *values: Any) -> Any:
        return values[self.draw(st.integers(0, len(values) - 1))]

    def some(self, **choices: Any) -> dict[str, Any]:
        """Each option is left out, or has one of its values."""
        picked = {name: self.one(LEFT_OUT, *values) for name, values in choices.items()}
        return {name: value for name, value in picked.items() if value is not LEFT_OUT}

    def size(self, least: int = 2) -> int:
        """Sizes differ from one another where they can, so that a swap of two shows."""
        return self.one(*range(least, least + (6 if EXPLORING.get() else 3)))

    def batch(self, least: int = 0) -> tuple[int, ...]:
        return self.batch_of(*[(), (2,), (3, 2), *[(1,), (2, 2)] * EXPLORING.get()][least:])

    def batch_of(self, *shapes: tuple[int, ...]) -> tuple[int, ...]:
        shape = self.one(*shapes)
        return (self.rows, *shape[1:]) if self.rows else shape

    # These draw even if they discard the choice, so that later choices keep their own decks.

    def dtypes(self, *names: str, among: tuple[str, ...] = FLOATS) -> dict[str, Any]:
        picked = self.some(**dict.fromkeys(names or ("dtype", "param_dtype"), among))
        return picked if self.mixed else {}

    def dtype(self, *others: str) -> str:
        picked = self.one(*FLOATS, *others)
        return str(picked) if self.mixed else "float32"

    def array(self, *shape: int, also: tuple[str, ...] = ()) -> NoiseArray:
        return NoiseArray(shape, self.dtype(*also))
