"""Known failures: bugs in Flax, each with the inputs that show it."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from packaging.specifiers import SpecifierSet

from nnx_verify.engine.recipes import Arguments, vocabulary
from nnx_verify.flax_api import FLAX


@dataclass(frozen=True)
class Symptom:
    """How one bug shows in some laws."""

    bug: str
    summary: str
    releases: str
    laws: list[str]
    when: str  # an expression in the law's arguments: true of the cases that may show the bug
    error: str  # a regular expression for "ErrorType: message"
    case: str  # the smallest case, as a recipe
    needs: tuple[str, ...] = ()  # what that case needs beyond its law
    link: str | None = None

    @property
    def expected_here(self) -> bool:
        return FLAX in SpecifierSet(self.releases)

    def explains(self, arguments: Arguments, error: BaseException) -> bool:
        text = f"{type(error).__name__}: {error}"
        return (
            self.expected_here
            and re.search(self.error, text, re.DOTALL) is not None
            and bool(eval(self.when, vocabulary() | arguments))
        )


@cache
def bugs() -> Mapping[str, dict[str, Any]]:
    return tomllib.loads(files("nnx_verify").joinpath("known_failures.toml").read_text("utf-8"))


@cache
def symptoms() -> list[Symptom]:
    return [
        Symptom(
            **{"releases": bug["releases"], "link": bug.get("link")} | symptom,
            bug=name,
            summary=bug["summary"],
        )
        for name, bug in bugs().items()
        for symptom in bug["symptoms"]
    ]
