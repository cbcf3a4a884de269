"""A test's error never reaches the interpreter, so pytest has to tell of it."""

from typing import Any

from nnx_verify.recording import log


def pytest_exception_interact(call: Any) -> None:
    error = call.excinfo.value
    is_wrapped = type(error).__module__.startswith("_pytest") and error.__cause__
    log.write_error("death", error.__cause__ if is_wrapped else error)
