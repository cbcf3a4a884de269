"""What a report holds is data."""

import ast

import pytest

from nnx_verify.export import ExportError
from nnx_verify.export.literals import checked_arguments, laid_out, literal
from nnx_verify.export.script import docstring


@pytest.mark.parametrize(
    "recipe",
    [
        "",
        "a=Spec(b=(1,), c={'k': [None, -0.5, 1e-06, -inf, nan, ...]}), d=frozenset({1}), e=(1+2j)",
        "a='say \"é\"\\n', b=b'x', c=(), d=slice(1, None, None)",
        f"a={list(range(200))}, b={{'k': {('word',) * 40}}}",
    ],
)
def test_data_is_written_as_it_was_read(recipe):
    text = laid_out(ast.Call(ast.Name("f"), [], checked_arguments(recipe, {"Spec"})))
    assert ast.dump(ast.parse(text)) == ast.dump(ast.parse(f"f({recipe})"))
    assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize(
    "recipe",
    [
        "a=print('x')",
        "a=Spec().build()",
        "a=Spec",
        "a=Spec(b=[open])",
        "a={1: len([])}",
        "a=f'{1}'",
        "a=2**99",
        "a=lambda: 1",
        "a=[x for x in ()]",
        "**{}",
        "a={**{}}",
        "1",
        "a=1), print(b=2",
        "a=1)(b=2",
        "a=",
        "a=" + "(" * 1000,
    ],
)
def test_anything_else_is_refused(recipe):
    with pytest.raises(ExportError, match="The case"):
        checked_arguments(recipe, {"Spec"})


def test_recorded_values_keep_their_types():
    value = {"a": [1, 1.0, True, None, "1", "\U0001f600"], 'b"\n': [[0.5] * 90]}
    assert repr(ast.literal_eval(literal(value))) == repr(value)


def test_a_heading_stays_text():
    (statement,) = ast.parse(docstring(['"""\nprint(1)\n"""', "ends in \\", "\0\ud800"])).body
    assert "print(1)" in statement.value.value
