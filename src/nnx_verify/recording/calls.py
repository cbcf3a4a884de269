"""Records a call: what it was given, what it returned, and the state that it left."""

import threading
import time
from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
from jax._src.core import trace_state_clean

from nnx_verify.flax_api import is_variable
from nnx_verify.recording import log
from nnx_verify.recording.plan import Kind, Summary
from nnx_verify.recording.summaries import keys_drawn, leaves, summary, variables_in

# Every visit of a line at first, then ever fewer, so that a long run costs little more.
SAMPLED = {round(1.3**power) for power in range(100)}
Function = Callable[..., Any]


class Visits(threading.local):
    def __init__(self) -> None:
        self.test = ""
        self.counts: dict[object, int] = {}
        self.busy = False

    def next(self, name: str) -> int | None:
        """The number of this visit if it is to be recorded, which is 0 under a trace."""
        if self.busy or not log.is_outside(frame := log.caller()):
            return None
        if (test := log.current_test()) != self.test:
            self.test, self.counts = test, {}
        is_traced = not trace_state_clean()  # releases differ in how often they trace
        key = (frame.f_code.co_filename, frame.f_lineno, name, is_traced)
        count = self.counts[key] = self.counts.get(key, 0) + 1
        if is_traced:
            return 0 if count == 1 else None
        return count if count in SAMPLED else None

    def __enter__(self) -> None:
        self.busy = True

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        """A value that cannot be summarised must not end the program."""
        self.busy = False
        if isinstance(error, Exception):
            log.write_once("trouble", log.one_line(repr(error)))
        return isinstance(error, Exception)


visits = Visits()


def recorded(kind: Kind, name: str, function: Function) -> Function:
    @wraps(function)
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return record(kind, name, function, args, kwargs)

    return stand_in


def record(
    kind: Kind, name: str, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    __tracebackhide__ = True
    if (visit := visits.next(name)) is None:
        return function(*args, **kwargs)
    given, traced, started = (
        {str(n): x for n, x in enumerate(args)} | kwargs,
        not visit,
        time.monotonic_ns(),
    )
    found: dict[str, Any] = {}
    inputs: Summary = {}
    drawn = 0
    with visits:
        found = dict(leaves(given))
        inputs, drawn = summary(found, traced=traced), keys_drawn(found)
        found = {path: x for path, x in found.items() if is_variable(x)}  # arrays may be donated
    try:
        result = function(*args, **kwargs)
    except Exception as error:
        log.write_error("error", error)
        raise
    with visits:
        made = dict(leaves({"result": result}))
        is_state = kind in ("build", "function")  # a copy of state shows nothing by itself
        state = variables_in(given) | {p: x for p, x in made.items() if is_state and is_variable(x)}
        outputs = {path: x for path, x in made.items() if path not in state}
        write_call(
            kind,
            name,
            visit,
            started=started,
            arguments=[len(args), *kwargs],
            inputs=inputs,
            outputs=summary(outputs, traced=traced),
            state=summary(state, traced=traced),
            shares=not {*map(id, found.values())}.isdisjoint(map(id, made.values())),
            draws=keys_drawn(found) - drawn,
        )
    return result


def write_call(kind: Kind, name: str, visit: int, **fields: Any) -> None:
    place, line = log.places(log.stack())
    threaded = threading.current_thread() is not threading.main_thread()
    where = {"place": place, "line": line, "test": visits.test, "threaded": threaded}
    scheme = jax.config.jax_threefry_partitionable
    log.write(kind, name, visit=visit, partitionable=scheme, **where, **fields)
