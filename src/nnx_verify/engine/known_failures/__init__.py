"""The one list of Flax's bugs. Each says where it strikes, and just what it does there."""

import platform
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import jax
from packaging.specifiers import SpecifierSet

from nnx_verify.assertions import place_of
from nnx_verify.engine.recipes import Arguments, parse
from nnx_verify.flax_api import FLAX
from nnx_verify.report.text import matches

INHERITED = ("summary", "releases", "python", "jax", "link", "advice", "reproduction")


@dataclass(frozen=True)
class Symptom:
    """How one bug shows in some laws: as an error, or as a wrong value.

    `when`, `predicts` and `rest` are expressions in the law's arguments.
    """

    bug: str
    summary: str
    releases: str
    laws: list[str]
    case: str | None = None  # the smallest case, as a recipe; a subject's law has none
    when: str = "True"  # true of the cases that may show the bug
    raises: str | None = None  # the error's type, with regular expressions for the next two
    message: str | None = None
    place: str | None = None
    predicts: str | None = None  # the wrong value, given the `expected` one
    rest: str | None = None  # checks what an error kept the `law` from checking
    needs: tuple[str, ...] = ()  # what the smallest case needs beyond its law
    python: str = ""
    jax: str = ""
    link: str | None = None
    advice: str | None = None
    reproduction: str = ""

    @property
    def expected_here(self) -> bool:
        here = [
            (self.releases, str(FLAX)),
            (self.python, platform.python_version().rstrip("+")),
            (self.jax, jax.__version__),
        ]
        return all(SpecifierSet(each).contains(version, prereleases=True) for each, version in here)

    def is_error(self, error: BaseException) -> bool:
        return bool(
            type(error).__name__ == self.raises
            and self.message
            and re.search(self.message, str(error), re.DOTALL)
            and self.place
            and re.search(self.place, place_of(error))
        )

    def smallest_case(self, subject: str) -> Arguments:
        return parse(self.case or "", subject=subject)


@cache
def bugs() -> Mapping[str, dict[str, Any]]:
    lists = sorted(files(__name__).iterdir(), key=lambda file: file.name)
    texts = [file.read_text("utf-8") for file in lists if file.name.endswith(".toml")]
    return tomllib.loads("\n".join(texts))


@cache
def symptoms() -> list[Symptom]:
    return [
        Symptom(bug=name, **{key: bug[key] for key in INHERITED if key in bug} | symptom)
        for name, bug in bugs().items()
        for symptom in bug["symptoms"]
    ]


def symptoms_of(law: str) -> list[Symptom]:
    return [each for each in symptoms() if any(matches(law, pattern) for pattern in each.laws)]
