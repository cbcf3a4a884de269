"""A case as text, and back: the one form in which cases are shown, stored and replayed."""

import json
import pkgutil
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from importlib import import_module
from typing import Any

from nnx_verify import models
from nnx_verify.report.migrations import current_recipe

Arguments = dict[str, Any]


def recipe(arguments: Mapping[str, Any]) -> str:
    """Keyword arguments as Python source, leaving out the fields that have their default."""
    return ", ".join(f"{name}={source(value)}" for name, value in arguments.items())


def source(value: Any) -> str:
    if is_dataclass(value):
        given = {
            field.name: getattr(value, field.name)
            for field in fields(value)
            if field.default is MISSING or repr(getattr(value, field.name)) != repr(field.default)
        }
        return f"{type(value).__name__}({recipe(given)})"
    if isinstance(value, tuple):
        return f"({', '.join(map(source, value))}{',' * (len(value) == 1)})"
    if isinstance(value, list):
        return f"[{', '.join(map(source, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{source(k)}: {source(v)}' for k, v in value.items())}}}"
    # Double quotes, so that a recipe needs no escapes between a shell's single ones.
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def parse(text: str, **names: Any) -> Arguments:
    return dict(eval(f"dict({current_recipe(text)})", vocabulary() | names))


@cache
def vocabulary() -> dict[str, Any]:
    """The names that a recipe may use: the dataclasses in `nnx_verify.models`."""
    names: dict[str, Any] = {"inf": float("inf"), "nan": float("nan")}
    for found in pkgutil.walk_packages(models.__path__, f"{models.__name__}."):
        for name, value in vars(import_module(found.name)).items():
            is_spec = is_dataclass(value) and getattr(value, "__module__", "") == found.name
            if is_spec and names.setdefault(name, value) is not value:
                raise NameError(f"two specs are called {name}, so a recipe would be ambiguous")
    return names
