"""Unseeded draws repeat in every run, so that what is computed from them can be compared."""

import random
import sys
from collections import Counter
from functools import wraps
from typing import Any

from nnx_verify.recording import log

unseeded: dict[str, Any] = {}  # each global generator's own `seed`, until the program calls it
draws: Counter[str] = Counter()


def entropy(bits: int) -> int:
    """By line, so that a library that takes some in one release shifts nothing."""
    place, _ = log.places(log.stack())
    draws[place] += 1
    return random.Random(f"{sys.orig_argv[1:]} {place} {draws[place]}").getrandbits(bits)


def take_over(module: Any) -> None:
    seed = unseeded[module.__name__] = module.seed

    @wraps(seed)
    def seeding(*args: Any, **kwargs: Any) -> None:
        unseeded.pop(module.__name__, None)
        seed(*args, **kwargs)

    module.seed = seeding
    restart()


def take_over_numpy(module: Any) -> None:
    module.bit_generator.randbits = entropy
    take_over(module)


def restart(_: object = None) -> None:
    """Some releases of JAX draw from NumPy's generator as they are imported."""
    for seed in unseeded.values():
        seed(random.Random(f"{sys.orig_argv[1:]}").getrandbits(32))
