"""Recipes from older reports, in today's names."""

import ast
from collections.abc import Iterator
from itertools import accumulate

SPECS = {"Passage": "Transform", "Trip": "TransformedCall", "Sweep": "MappedStep"}
FIELDS = {("Passage", "transform"): "name", ("Trip", "calls"): "times"}
# A law's argument, with the spec that it was given: other laws may use the same word.
ARGUMENTS = {("passage", "Passage"): "transform", ("trip", "Trip"): "call"}


def current_recipe(text: str) -> str:
    """Only renamed names change. Text that is no recipe comes back as it is."""
    if not any(name in text for name in SPECS):
        return text
    try:
        source = f"dict({text}\n)".encode()  # a node's place is counted in bytes
        call = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return text
    lines = list(accumulate(map(len, source.splitlines(keepends=True)), initial=0))
    edits = [(lines[at.lineno - 1] + at.col_offset, old, new) for at, old, new in renamings(call)]
    for start, old, new in sorted(edits, reverse=True):
        source = source[:start] + new.encode() + source[start + len(old) :]
    return source.decode().removeprefix("dict(").removesuffix("\n)")


def renamings(recipe: ast.expr) -> Iterator[tuple[ast.expr | ast.keyword, str, str]]:
    for node in ast.walk(recipe):
        if isinstance(node, ast.Call):
            if (spec := called(node)) in SPECS:
                yield node.func, spec, SPECS[spec]
            for keyword in node.keywords:
                old = keyword.arg or ""
                argument = ARGUMENTS.get((old, called(keyword.value)))
                if new := argument if node is recipe else FIELDS.get((spec, old)):
                    yield keyword, old, new


def called(node: ast.expr) -> str:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""
