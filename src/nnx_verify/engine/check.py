"""What every law and observation has in common."""

from collections.abc import Callable
from typing import Any, Protocol

from nnx_verify.options import Options
from nnx_verify.report.finding import Finding


class Check(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def statement(self) -> str: ...

    def run(self, options: Options) -> Finding: ...


def id_of(body: Callable[..., Any]) -> str:
    """`topic.name`, from the module's and the function's names alone: the same wherever it runs."""
    topic = body.__module__.rpartition(".")[2].removeprefix("test_")
    return f"{topic}.{body.__name__.removeprefix('test_')}"


def statement_of(body: Callable[..., Any]) -> str:
    return " ".join((body.__doc__ or "").split())
