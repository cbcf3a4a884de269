"""A Hypothesis backend that gets the most from few examples.

Each example costs XLA compilations, so a law affords tens of them. Hypothesis's own generator
spends so few on near-repeats of the simplest case, and mixes in constants from whatever modules
are loaded. This one deals each small choice from a shuffled deck, so that n examples show all n
values of every option, and it depends on nothing but its seed. The simplest case, which comes
first, and shrinking stay with Hypothesis.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from random import Random
from typing import Any

from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, PrimitiveProvider

BACKEND = "nnx-verify"
SEED = ContextVar("seed", default=0)
EXAMPLES = ContextVar("examples", default=0)
LARGEST_DECK = 64


class Dealer(PrimitiveProvider):
    lifetime = "test_function"

    def __init__(self, conjecturedata: Any, /) -> None:
        super().__init__(conjecturedata)
        self.random = Random(SEED.get())
        self.decks: dict[tuple[int, int], list[int]] = {}
        self.dealt: Counter[int] = Counter()

    @contextmanager
    def per_test_case_context_manager(self) -> Iterator[None]:
        self.dealt.clear()
        yield

    def deal(self, size: int, simplest: int = 0) -> int:
        """The k-th choice among `size` values has the same deck in every example."""
        self.dealt[size] += 1
        is_first = (size, self.dealt[size]) not in self.decks
        deck = self.decks.setdefault((size, self.dealt[size]), [])
        if not deck:
            deck.extend(self.random.sample(range(size), size))
            if is_first and size >= EXAMPLES.get():  # the first example has shown it already
                deck.sort(key=lambda card: card != simplest)
        return deck.pop()

    def draw_boolean(self, p: float = 0.5) -> bool:
        return bool(self.deal(2)) if p == 0.5 else self.random.random() < p

    def draw_integer(self, min_value: Any = None, max_value: Any = None, **_: Any) -> int:
        low = min(0, max_value or 0) - 1000 if min_value is None else min_value
        high = max(0, low) + 1000 if max_value is None else max_value
        if high - low < LARGEST_DECK:
            return int(low + self.deal(high - low + 1, min(max(low, 0), high) - low))
        return int(high if self.random.random() < 0.05 else self.random.randint(low, high))

    def draw_float(self, *, min_value: Any = -1e3, max_value: Any = 1e3, **_: Any) -> float:
        low = max(min_value, min(max_value, 0) - 1e3)
        return self.random.uniform(low, min(max_value, max(low, 0) + 1e3))

    def draw_string(self, intervals: Any, *, min_size: int = 0, max_size: int = 8) -> str:
        size = self.random.randint(min_size, min(max_size, min_size + 8)) if len(intervals) else 0
        return "".join(chr(intervals[self.random.randrange(len(intervals))]) for _ in range(size))

    def draw_bytes(self, min_size: int = 0, max_size: int = 8) -> bytes:
        return self.random.randbytes(self.random.randint(min_size, min(max_size, min_size + 8)))


AVAILABLE_PROVIDERS[BACKEND] = Dealer
