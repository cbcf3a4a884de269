"""What a report holds is data."""

import ast

import pytest

from nnx_verify.export import ExportError
from nnx_verify.export.cases import require_data
from nnx_verify.export.documents import docstring


@pytest.mark.parametrize(
    "recipe",
    [
        "",
        "a=Spec(b=(1,), c={'k': [None, -0.5, 1e-06, -inf, nan, ...]}), d=frozenset({1}), e=(1+2j)",
        "a='say \"é\"\\n', b=b'x', c=(), d=slice(1, None, None)",
        f"a={list(range(200))}, b={{'k': {('word',) * 40}}}",
    ],
)
def test_data_is_accepted(recipe):
    assert require_data(recipe, {"Spec"}) is None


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
        require_data(recipe, {"Spec"})


def test_a_heading_stays_text():
    (statement,) = ast.parse(docstring('"""\nprint(1)\n""" \0\ud800 ends in \\')).body
    assert "print(1)" in statement.value.value
