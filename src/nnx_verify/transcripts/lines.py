"""The statements of a transcript, and how they become short, readable code."""

import ast
import re
import textwrap
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace

NAME = re.compile(r"\b([a-z]+)__\d+\b")  # each is unique until the code is laid out
WIDTH = 96
IMPORTS = {
    "copy": "import copy",
    "functools": "import functools",
    "operator": "import operator",
    "os": "import os",
    "pickle": "import pickle",
    "mock": "from unittest import mock",
    "flax": "import flax",
    "jax": "import jax",
    "jnp": "import jax.numpy as jnp",
    "np": "import numpy as np",
    "optax": "import optax",
    "pytest": "import pytest",
    "linen": "from flax import linen",
    "nnx": "from flax import nnx",
    "SpecifierSet": "from packaging.specifiers import SpecifierSet",
}


@dataclass
class Line:
    code: str
    name: str = ""  # that it binds
    is_read: bool = False  # it changes nothing, so it goes unless its name is used
    body: list["Line"] | None = field(default=None)  # of a function, whose `code` is its parameters
    raised: bool = False

    def __str__(self) -> str:
        if self.body is None:
            return f"{self.name} = {self.code}" if self.name else self.code
        body = "\n".join(map(str, self.body)) or "pass"
        return f"def {self.name}({self.code}):\n{textwrap.indent(body, '    ')}"


def uses(lines: list[Line], *more: str) -> Counter[str]:
    texts = [*(str(line).replace(line.name, "", bool(line.name)) for line in lines), *more]
    return Counter(found[0] for text in texts for found in NAME.finditer(text))


def needed(lines: list[Line]) -> list[Line]:
    """Without the reads and the functions that nothing uses."""
    lines = [replace(x, body=needed(x.body)) if x.body else x for x in lines]
    while True:
        used = uses(lines)
        kept = [x for x in lines if used[x.name] or x.raised or not x.is_read]
        if len(kept) == len(lines):
            return kept
        lines = kept


def inlined(lines: list[Line]) -> list[Line]:
    """A value that only the next line uses is written there, if there is room."""
    used, result = uses(lines), list[Line]()
    for line in lines:
        if line.body is not None:
            line = replace(line, body=inlined(line.body))
            if line.body and len(line.body) == 1 and line.body[0].code.startswith("return "):
                line = Line(
                    f"lambda {line.code}: {line.body[0].code[7:]}".replace(" :", ":"), line.name
                )
        elif not used[line.name]:
            line = replace(line, name="")
        while result and line.body is None and (last := result[-1]).body is None:
            is_next = re.search(rf"\b{last.name}\b", line.code) and not line.code.startswith(
                "lambda"
            )
            if not (last.name and used[last.name] == 1 and is_next):
                break
            is_loose = re.match(r"lambda\b|\S+ [-+*/@%&|<>=!]+ ", last.code)
            is_argument = re.search(rf"[(,=] ?{last.name}[,)]", line.code)
            inner = f"({last.code})" if is_loose and not is_argument else last.code
            merged = replace(line, code=re.sub(rf"\b{last.name}\b", lambda _: inner, line.code))  # noqa: B023
            if len(NAME.sub(r"\1", str(merged))) > WIDTH:
                break
            line = merged
            result.pop()
        result.append(line)
    return result


def laid_out(lines: list[Line]) -> str:
    names: dict[str, str] = {}
    text = "\n".join(map(str, inlined(lines)))
    parameters = " ".join(re.findall(r"(?:def \w+\(|lambda )([\w, ]*)", text))
    times = Counter(set(re.findall(r"\w+", parameters)))

    def short(found: re.Match[str]) -> str:
        if found[0] not in names:
            times[found[1]] += 1
            names[found[0]] = f"{found[1]}{times[found[1]] if times[found[1]] > 1 else ''}"
        return names[found[0]]

    text = NAME.sub(short, text)
    with suppress(SyntaxError):  # an attribute's name may be anything
        text = ast.unparse(ast.parse(text)).replace("\n\n", "\n")
    return text


def imports_of(code: str) -> str:
    return "\n".join(
        line for name, line in IMPORTS.items() if re.search(rf"(?<![\w.]){name}[.(]", code)
    )
