"""A case from a report is data, and never runs as code."""

import ast
from collections.abc import Container
from typing import Any

from nnx_verify.export import ExportError

BUILT_IN = ("frozenset", "range", "set", "slice")
CONSTANTS = ("inf", "nan", "Ellipsis")


def require_data(recipe: str, specs: Container[str]) -> None:
    """A recipe must be keyword arguments made of literals and calls of `specs` alone."""
    try:
        call = ast.parse(f"dict({recipe}\n)", mode="eval").body
        is_call = isinstance(call, ast.Call) and ast.unparse(call.func) == "dict" and not call.args
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        is_call = False
    if not is_call:
        raise ExportError(f"The case is not a list of keyword arguments: {recipe[:200]!r}")
    assert isinstance(call, ast.Call)
    for keyword in call.keywords:
        require_literal(keyword, specs)


def require_literal(node: ast.AST | None, specs: Container[str]) -> None:
    parts: list[Any] = []
    match node:
        case (
            ast.Constant() | ast.UnaryOp(op=ast.USub(), operand=ast.Constant() | ast.Name(id="inf"))
        ):
            pass
        case ast.Name(id=name) if name in CONSTANTS:
            pass
        case ast.BinOp(op=ast.Add() | ast.Sub(), right=ast.Constant(value=complex())):
            parts = [node.left]
        case ast.keyword(arg=str()):
            parts = [node.value]
        case ast.Tuple() | ast.List() | ast.Set():
            parts = node.elts
        case ast.Dict() if None not in node.keys:
            parts = [*node.keys, *node.values]
        case ast.Call(func=ast.Name(id=name)) if name in specs or name in BUILT_IN:
            parts = [*node.args, *node.keywords]
        case _:
            text = ast.unparse(node)[:200] if node else ""
            raise ExportError(f"The case holds {text!r}, which is neither a literal nor a spec.")
    for part in parts:
        require_literal(part, specs)
