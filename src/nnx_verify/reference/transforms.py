"""What mapping, scanning and differentiating mean, in NumPy and Python loops."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def python_loop(case: Any, start: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The outcome of a `MappedStep`, one step after another."""
    now = {name: array.copy() for name, array in start.items()}

    def at(name: str, index: int) -> np.ndarray:
        axis = getattr(case, name)
        return np.moveaxis(now[name], axis, 0)[index] if isinstance(axis, int) else now[name]

    ys = {}
    for index in sorted(range(case.steps), reverse=case.reverse):
        ys[index] = y = at("weight", index) * at("x", index)
        now["carry"] = 3 * now["carry"] + y
        # Mapped steps run side by side, so what they share is written once.
        if case.writes_total and (case.total is not None or case.transform == "scan" or index == 0):
            at("total", index)[...] = 2 * at("total", index) + (1 if case.total is None else y)
    rows = [ys[index] for index in range(case.steps)]
    found = {"weight": now["weight"], "total": now["total"], "y": np.stack(rows, case.out)}
    if case.carry != "none":
        found["carry"] = now["carry"]
    if case.carry == "module":
        found["the caller's carry"] = now["carry"]
    if case.made is not None:
        found |= {"new": -np.stack(rows, case.made), "stat": found["y"]}
    return found


def product(factors: Sequence[str], at: Mapping[str, float]) -> float:
    return float(np.prod([at[name] for name in factors]))


def slope(factors: Sequence[str], at: Mapping[str, float], name: str) -> float:
    """The derivative of a product of named numbers by one of them, which may occur many times."""
    return factors.count(name) * product(factors, at) / at[name]
