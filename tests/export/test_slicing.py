"""The slicer keeps the meaning of ordinary Python, and leaves out what a case does not need."""

from textwrap import dedent

import pytest

from nnx_verify.export import ExportError
from nnx_verify.export.listing import listing
from nnx_verify.export.sources import Source, Symbol


def module(text, name="one", **given):
    return Source(dedent(text), name, given)


def sliced(expression, chosen=(), **given):
    """The listing for an expression, and the expression's value in that listing."""
    text = listing(
        [module(f"def test():\n    return {expression}", "script", **given)], set(chosen)
    )
    names = {"__name__": __name__}
    exec(text, names)
    return text, names["test"]()


def entry(text, chosen=()):
    return sliced("f()", chosen, f=Symbol(module(text), "f"))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("n = 2\ndef f(n=n):\n    return n", 2),
        ("xs = [1, 2]\ndef f():\n    return [xs for xs in xs]", [1, 2]),
        ("n = 3\ndef f():\n    class A:\n        n = n\n    return A.n", 3),
        ("n = 3\nclass A:\n    n = 4\n    def m(self):\n        return n\nf = A().m", 3),
        ("n = 1\ndef f():\n    global n\n    n += 1\n    return n", 2),
        ("n = 5\nf = lambda: f'é{n:>{n}}'", "é    5"),
        ("T = {}\nT['a'] = 1\nT.update(b=2)\nfor k in 'c':\n    T[k] = 3\nf = T.__len__", 3),
        (
            "try:\n    from math import pi as n\nexcept ImportError:\n    n = 0\nf = lambda: n > 3",
            1,
        ),
        ("import os.path\nimport json as j\nf = lambda: j.dumps(os.path.basename('a/b'))", '"b"'),
        ("a, b = 1, 2; c = 3\ndef f(x: 'é' = (a or b), *y: int) -> (\n int\n):\n  return x + c", 4),
        ("def f():\n    n: int = (m := 2)\n    k: int\n    return n + m", 4),
        (
            "from functools import singledispatch\n@singledispatch\ndef g(x):\n    return 0\n"
            "@g.register(int)\ndef _(x):\n    return 1\nf = lambda: g(2)",
            1,
        ),
        (
            "T = []\ndef add(g):\n    T.append(g)\n    return g\n@add\ndef h():\n    return 7\n"
            "f = lambda: T[0]()",
            7,
        ),
        (
            "class A:\n    def on_x(self):\n        return 1\n"
            "f = lambda k='x': getattr(A(), f'on_{k}')()",
            1,
        ),
        (
            "class A:\n    def m(self, _):\n        return 1\n    __add__ = m\nf = lambda: A() + 1",
            1,
        ),
        ("class A:\n    def m(self): ...\nf = lambda: A.__name__", "A"),
        (
            "import json\nclass A(json.JSONEncoder):\n    def default(self, o):\n        return 1\n"
            "f = lambda: json.dumps({1}, cls=A)",
            "1",
        ),
    ],
)
def test_meaning_is_kept(text, value):
    assert entry(text)[1] == value


def test_clashing_names_are_told_apart():
    one = module(
        "from math import floor as size\nLIMIT = 1\ndef f():\n    return size(LIMIT + 0.5)"
    )
    two = module("LIMIT = 2\ndef size():\n    return LIMIT\ndef max():\n    return size()", "two")
    text, value = sliced("f(), g(), max(3, 4)", f=Symbol(one, "f"), g=Symbol(two, "max"))
    assert value == (1, 2, 4)
    assert "LIMIT_TWO" in text


def test_a_new_spelling_does_not_fall_under_a_local_name():
    helper = Symbol(module("def value():\n    return 1", "two"), "value")
    user = module("def f(value=2):\n    return alias() + value", alias=helper)
    assert sliced("f()", f=Symbol(user, "f"))[1] == 3


def test_what_the_case_does_not_need_is_left_out():
    text, value = entry(
        """
        import csv
        from dataclasses import dataclass

        class Spare: ...

        def spare():
            return csv.reader

        def used() -> Spare:
            return 1  # why

        ROWS = {
            "spare": spare,
            "used": used,
        }

        @dataclass
        class Case:
            kind: str
            other: Spare | None = None

            def run(self):
                match self.kind:
                    case "unused":
                        return spare()
                    case "used":
                        return ROWS[self.kind]() + {"used": used, "x": spare}[self.kind]()

            # about the next method
            def never(self):
                return spare()

        def f():
            return Case("used").run()
        """,
        chosen=["used"],
    )
    assert value == 2
    assert "# why" in text
    assert not [word for word in ("spare", "Spare", "csv", "never", "about") if word in text]


@pytest.mark.parametrize(
    "use", ["len(ROWS) == 2", "ROWS['B'.lower()]()", "ROWS[type(b).__name__]()"]
)
def test_a_table_stays_whole_if_any_row_may_be_used(use):
    text = "class b: ...\nb = b()\nROWS = {'a': lambda: 0, 'b': lambda: 1}\nf = lambda: "
    assert entry(text + use, chosen=["a"])[1]


def test_our_modules_are_followed_and_their_data_files_written_out():
    text, value = entry(
        """
        from nnx_verify import flax_api

        def f(name="List"):
            return flax_api.ARRIVALS[f"nnx.{name}"], flax_api.has("nnx.switch")
        """
    )
    assert value[0] == "0.12.0"
    assert 'since("0.10.1")' in text
    assert "nnx_verify" not in text


@pytest.mark.parametrize(
    "text",
    [
        "from hypothesis import note\ndef f():\n    note(1)",
        "def f():\n    import hypothesis",
        "def f():\n    from nnx_verify import Subject",
    ],
)
def test_what_would_not_stand_alone_is_refused(text):
    with pytest.raises(ExportError, match=r"hypothesis|nnx_verify"):
        entry(text)
