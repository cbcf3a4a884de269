"""Runs a transcript, and says what is true afterwards. As a program, it does so on request."""

import json
import sys
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import pytest

from nnx_verify.engine.compiler import compile_cheaply
from nnx_verify.flax_api import config_flags, flags_set, is_object, is_variable, metadata
from nnx_verify.snapshots import is_array, is_key, on_host
from nnx_verify.transcripts.lines import IMPORTS, NAME
from nnx_verify.transcripts.parts import parts_of
from nnx_verify.transcripts.spelling import is_plain

MOST_PARTS = 2000
Facts = dict[str, Any]


def questions(names: dict[str, Any]) -> Iterator[str]:
    """Expressions whose values a user might assert, the latest results first."""
    first: dict[int, str] = {}
    for name in reversed([name for name in names if NAME.fullmatch(name)]):
        with suppress(Exception):
            for _, (text, x) in zip(range(MOST_PARTS), parts_of(names[name], name), strict=False):
                yield from questions_about(text, x)
                if (is_object(x) or is_variable(x)) and first.setdefault(id(x), text) != text:
                    yield f"{first[id(x)]} is {text}"


def questions_about(text: str, x: Any) -> Iterator[str]:
    if is_key(x):
        yield f"jax.random.key_data({text})"
    elif is_array(x):
        yield from (f"{text}.shape", f"str({text}.dtype)", text)
    elif is_plain(x):
        yield text
    elif is_variable(x):
        yield from (f"{text}.get_metadata().get({name!r})" for name in metadata(x))
        yield f"type({text}).__name__"
    elif isinstance(x, Mapping):
        yield f"list({text})"
    elif isinstance(x, list | tuple):
        yield f"len({text})"
    elif is_object(x):
        yield f"len(jax.tree.leaves(nnx.state({text})))"
        yield from (f"hasattr({text}, {name!r})" for name in vars(x) if str(name)[0] != "_")


def answer(x: Any) -> Any:
    if is_array(x):
        host = on_host(x)
        numbers = host if host.dtype.kind in "biu" else host.real.astype(float)
        return {"array": numbers.tolist(), "coarse": host.dtype.itemsize < 4}
    text = repr(x.item() if isinstance(x, np.generic) else x)
    return None if " at 0x" in text else {"literal": text}


def facts(statements: list[str], asked: list[str] | None = None) -> Facts:
    """The error of each statement that raises, and the answer to each question."""

    def run() -> Facts:
        names: dict[str, Any] = {}
        exec("\n".join(IMPORTS.values()), names)
        errors, answers = {}, {}
        for statement in statements:
            try:
                exec(statement, names)
            except (Exception, pytest.fail.Exception) as error:
                errors[statement] = type(error).__name__
        for question in list(questions(names)) if asked is None else asked:
            try:
                answers[question] = answer(eval(question, names))
            except Exception as error:
                answers[question] = {"raises": type(error).__name__}
        return {"errors": errors, "answers": answers}

    # An error may leave the contexts of its thread open.
    with (
        flags_set(config_flags()),
        warnings.catch_warnings(action="ignore"),
        ThreadPoolExecutor(1) as thread,
    ):
        return thread.submit(run).result()


if __name__ == "__main__":
    compile_cheaply()
    replies, sys.stdout = sys.stdout, sys.stderr
    for request in sys.stdin:
        print(json.dumps(facts(*json.loads(request))), file=replies, flush=True)
