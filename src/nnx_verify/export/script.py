"""The few lines of an exported file that are written for it: its heading and its test."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from packaging.version import Version

from nnx_verify.engine.recipes import Arguments, parse, vocabulary
from nnx_verify.export import ExportError
from nnx_verify.export.listing import listing
from nnx_verify.export.literals import WIDTH, checked_arguments, literal
from nnx_verify.export.sources import Source, Symbol, symbol_of
from nnx_verify.flax_api import ARRIVALS

# Those that the test does not use are dropped, like any other unused import.
IMPORTS = """\
from math import inf, nan
import jax.numpy as jnp
import numpy as np
import pytest
from nnx_verify.engine.observation import observe
from nnx_verify.engine.runtime import law_conditions
from nnx_verify.engine.startup import simulate_devices
from nnx_verify.export.carried import assert_as_before
from nnx_verify.flax_api import since
"""
USES_DEVICES = re.compile(r"\b(jax\.\w*device(s|_count)|make_mesh|pmap)\b")


@dataclass
class Script:
    """A test of one law or observation, put together line by line."""

    body: Callable[..., Any]
    heading: Sequence[str]
    needs: Sequence[str] = ()
    original: Callable[[], object] = lambda: None  # does in the suite what the test should do
    opening: str = ""  # code that must come before the imports
    settings: list[Source] = field(default_factory=list)  # code that must run on import
    lines: list[str] = field(default_factory=list)
    given: dict[str, Symbol] = field(default_factory=dict)
    chosen: set[str] = field(default_factory=set)

    @property
    def callee(self) -> str:
        """A stand-in for the name that the body gets in the file."""
        self.given[name := f"{self.body.__name__}_"] = symbol_of(self.body)
        return name

    def call_with(self, callee: str, recipe: str) -> tuple[ast.Call, Arguments]:
        """A call on the case, once the case is known to be data, and the case itself."""
        specs = {name: spec for name, spec in vocabulary().items() if isinstance(spec, type)}
        call = ast.Call(ast.Name(callee), [], checked_arguments(recipe, specs))
        try:
            arguments = parse(", ".join(map(ast.unparse, call.keywords)))
            inspect.signature(self.body).bind(**arguments)
        except Exception as error:
            raise ExportError(f"The case does not fit this version of the suite: {error}") from None
        named = {node.id for node in ast.walk(call) if isinstance(node, ast.Name)}
        self.given |= {name: symbol_of(specs[name]) for name in named & specs.keys()}
        self.chosen.update(re.findall(r"'([^']*)'", repr(arguments)))
        return call, arguments

    def text(self, *, pruned: bool) -> str:
        name = self.body.__name__.removeprefix("test_")
        test = "\n    ".join([f"def test_{name}():", *self.skip(), *self.lines])
        scripts = [*self.settings, Source(IMPORTS + test, "script", self.given)]
        chosen = self.chosen if pruned else None
        code = listing(scripts, chosen)
        if USES_DEVICES.search(code) and not self.settings:  # a user's file chooses for itself
            code = listing([Source(IMPORTS + "simulate_devices()", "devices"), *scripts], chosen)
        if self.opening:  # it has the user's own
            code = code.removeprefix("from __future__ import annotations\n\n")
        return "\n\n".join(filter(None, [docstring(self.heading), self.opening, code]))

    def skip(self) -> list[str]:
        dated = [(Version(ARRIVALS[name]), name) for name in self.needs if name in ARRIVALS]
        if not dated:
            return []
        release, name = max(dated)
        reason = literal(f"{name} arrives in Flax {release}")
        return [f'if not since("{release}"):', f"    pytest.skip({reason})"]


def docstring(paragraphs: Sequence[str]) -> str:
    """Whatever the paragraphs hold stays text."""
    plain = (
        "".join(filter(str.isprintable, " ".join(text.split())))
        .replace("\\", "/")
        .replace('"', "'")
        for text in paragraphs
    )
    wrapped = [textwrap.fill(text, WIDTH - 3, break_long_words=False) for text in plain if text]
    return '"""' + "\n\n".join(wrapped) + '\n"""'
