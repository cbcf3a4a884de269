"""Cases run in a thread that is replaced whenever one of them fails.

A thread is where Flax and JAX keep their contexts and Python its recursion count, so a case that
breaks off and leaves them damaged cannot change the next one's verdict. The thread is kept
otherwise, because JAX takes milliseconds to set up each one.
"""

from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread

from nnx_verify.engine.runtime import law_conditions

Job = tuple[Callable[[], object], Future[BaseException | None]]
idle: list[SimpleQueue[Job]] = []


def error_in_isolation(action: Callable[[], object]) -> BaseException | None:
    """Run `action` under a law's conditions, and return what it raises."""
    if idle:
        jobs = idle.pop()
    else:
        jobs = SimpleQueue()
        Thread(target=serve, args=[jobs], daemon=True).start()  # a hang must not block exit
    outcome: Future[BaseException | None] = Future()
    jobs.put((action, outcome))
    if (error := outcome.result()) is None:
        idle.append(jobs)
    return error


def serve(jobs: SimpleQueue[Job]) -> None:
    while True:
        action, outcome = jobs.get()
        try:
            with law_conditions():
                action()
        except BaseException as error:
            outcome.set_result(error)
            return
        outcome.set_result(None)
