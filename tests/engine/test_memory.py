import gc

import jax
import numpy as np

from nnx_verify.engine import memory


def test_programs_are_forgotten_once_there_are_too_many(monkeypatch):
    monkeypatch.setattr(memory, "MOST_PROGRAMS", 2)
    monkeypatch.setattr(gc, "freeze", lambda: None)
    programs, traces = memory.Programs(), []
    programs.watch()
    doubled = jax.jit(lambda x: traces.append(x.size) or 2 * x)
    for size in (1, 2, 1, 3, 1):
        doubled(np.ones(size))
        programs.forget_if_many()
    assert traces == [1, 2, 3, 1]
