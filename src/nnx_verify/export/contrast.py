"""From a transcript to a test: the fewest calls after which this Flax and a sound one disagree."""

import ast
import builtins
import json
import os
import re
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from nnx_verify.export import ExportError
from nnx_verify.export.facts import Facts, facts
from nnx_verify.releases.snapshot import suite_snapshot
from nnx_verify.transcripts.lines import Line, laid_out, uses
from nnx_verify.transcripts.spelling import MOST_NUMBERS, plain

REFUSAL, ANYTHING = "a refusal", "anything"  # hints that let a test expect an error
Runner = Callable[[list[str], list[str] | None], Facts]


@contextmanager
def runner_in(python: str) -> Iterator[Runner]:
    """That Python sees this package, and nothing else of this process's paths."""
    variables = os.environ | {"PYTHONPATH": str(suite_snapshot()), "PYTHONSAFEPATH": "1"}
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    command = [python, "-m", "nnx_verify.export.facts"]
    with subprocess.Popen(command, env=variables, text=True, **pipes) as process:

        def run(statements: list[str], asked: list[str] | None) -> Facts:
            assert process.stdin and process.stdout
            print(json.dumps([statements, asked]), file=process.stdin, flush=True)
            if not (reply := process.stdout.readline()):
                raise ExportError("The other Flax could not run the calls.")
            return dict(json.loads(reply))

        yield run


def tolerance(answer: dict[str, Any]) -> float:
    return 0.03 if answer["coarse"] else 1e-4


def outliers(got: Any, sound: Any) -> Any:
    one, other = np.array(got["array"]), np.array(sound["array"])
    size = tolerance(sound) * (other.dtype.kind == "f")
    return np.argwhere(~np.isclose(one, other, 2 * size, 2 * size, equal_nan=True))


def assertion(question: str, got: Any, sound: Any) -> str | None:
    """What holds on the sound Flax and not here, if the answers differ."""
    if not (got and sound) or got == sound or "raises" in sound:
        return None
    if "literal" in sound:
        try:
            value = ast.literal_eval(sound["literal"])
        except (SyntaxError, ValueError):
            return None
        if " is " in question:
            return f"assert {question if value else question.replace(' is ', ' is not ')}"
        if isinstance(value, bool):
            return f"assert {'not ' * (not value)}{question}"
        return f"assert {question} {'is' if value is None else '=='} {value!r}"
    expected = np.array(sound["array"])
    if "array" in got and np.shape(got["array"]) == expected.shape:
        if not len(places := outliers(got, sound)):
            return None
        if expected.size > MOST_NUMBERS / 2:
            question, expected = f"{question}{places[0].tolist()}", expected[tuple(places[0])]
    if expected.dtype.kind != "f":
        return f"assert np.array_equal({question}, {expected.tolist()})"
    numbers, size = (
        plain(np.vectorize(lambda x: float(f"{x:.6g}"), [float])(expected).tolist()),
        tolerance(sound),
    )
    nan = ", equal_nan=True" * bool(np.isnan(expected).any())
    return f"assert np.allclose({question}, {numbers}, rtol={size}, atol={size}{nan})"


def ending(lines: list[Line], sound_run: Runner, hint: str) -> tuple[list[Line], Line]:
    """The calls up to the first disagreement, and the assertion that shows it."""
    statements = [*map(str, lines)]
    here, sound = facts(statements), sound_run(statements, None)
    for position, line in enumerate(lines):
        got, expected = (side["errors"].get(str(line)) for side in (here, sound))
        earlier = [x for x in lines[:position] if str(x) not in sound["errors"]]
        if expected and not got and expected != "NameError" and hint in (REFUSAL, ANYTHING):
            kind = expected if hasattr(builtins, expected) else "Exception"
            return earlier, Line(f"with pytest.raises({kind}):\n    {line.code}")
        if got and not expected:
            last = replace(line, name=line.name or "result__0" * is_expression(line))
            answers = sound_run([*map(str, [*earlier, last])], None)["answers"]
            about = [
                x for x in answers if any(name in x for name in [last.name or "?", *uses([last])])
            ]
            texts = (assertion(each, {"raises": got}, answers[each]) for each in about)
            if text := next(filter(None, texts), None):
                return [*earlier, last], Line(text)
    asked = sorted({**sound["answers"], **here["answers"]}, key=lambda text: hint not in text)
    here, sound = facts(statements, asked), sound_run(statements, asked)
    for question in asked:
        if text := assertion(question, here["answers"][question], sound["answers"][question]):
            return [line for line in lines if str(line) not in sound["errors"]], Line(text)
    raise ExportError("The calls that can be written out do the same on both.")


def is_expression(line: Line) -> bool:
    return isinstance(ast.parse(line.code).body[0], ast.Expr)


def shortest_test(lines: list[Line], sound_run: Runner, hint: str) -> str:
    """`hint` is the end of the path at which the law failed."""
    lines, last = ending(lines, sound_run, hint)

    def failure(run: Runner, lines: list[Line]) -> list[str]:
        return [*run([laid_out([*lines, last])], [])["errors"].values()]

    wanted = failure(facts, lines)
    if not wanted or failure(sound_run, lines):
        raise ExportError("The calls that can be written out do not tell the two apart.")

    def still_shows(fewer: list[Line]) -> bool:
        return not failure(sound_run, fewer) and failure(facts, fewer) == wanted

    for _ in range(2):  # a keyword that goes may free the line that made its value
        for line in reversed(lines):
            is_used = line.name and uses(lines, last.code)[line.name]
            if not is_used and still_shows(shorter := [each for each in lines if each is not line]):
                lines = shorter
        for position in range(len(lines)):
            for name in reversed(re.findall(r"[(,] ?(\w+)=", lines[position].code)):
                shorter = [
                    *lines[:position],
                    without(lines[position], name),
                    *lines[position + 1 :],
                ]
                lines = shorter if still_shows(shorter) else lines
    return laid_out([*lines, last])


def without(line: Line, keyword: str) -> Line:
    with suppress(SyntaxError):
        if isinstance(call := ast.parse(line.code, mode="eval").body, ast.Call):
            call.keywords = [each for each in call.keywords if each.arg != keyword]
            return replace(line, code=ast.unparse(call))
    return line
