"""Cases and recorded values as code. What a report holds is data, and never runs as code."""

import ast
import json
from collections.abc import Container
from typing import Any

from nnx_verify.export import ExportError

WIDTH = 100
BUILT_IN = ("frozenset", "range", "set", "slice")
CONSTANTS = ("inf", "nan", "Ellipsis")


def checked_arguments(recipe: str, specs: Container[str]) -> list[ast.keyword]:
    """A recipe's keyword arguments, if they are made of literals and calls of `specs` alone."""
    try:
        call = ast.parse(f"dict({recipe}\n)", mode="eval").body
        is_call = isinstance(call, ast.Call) and ast.unparse(call.func) == "dict" and not call.args
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        is_call = False
    if not is_call:
        raise ExportError(f"The case is not a list of keyword arguments: {recipe[:200]!r}")
    assert isinstance(call, ast.Call)
    for keyword in call.keywords:
        require_data(keyword, specs)
    return call.keywords


def require_data(node: ast.AST | None, specs: Container[str]) -> None:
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
        require_data(part, specs)


def literal(value: Any, indent: int = 0) -> str:
    """Numbers, strings, and lists and dicts of them."""
    tree = ast.parse(repr(value), mode="eval").body
    require_data(tree, ())
    return laid_out(tree, indent)


def laid_out(node: ast.AST, indent: int = 0, lead: str = "") -> str:
    """On one line if that fits, or else a part to a line. Plain numbers fill their lines."""
    parts: list[tuple[str, ast.AST]]
    match node:
        case ast.Constant(value=str(text)) if text.isascii():
            return lead + json.dumps(text)
        case ast.keyword():
            return laid_out(node.value, indent, f"{node.arg}=")
        case ast.Call():
            opening, closing = f"{ast.unparse(node.func)}(", ")"
            parts = [("", part) for part in [*node.args, *node.keywords]]
        case ast.Tuple() | ast.List():
            opening, closing = ("(", ")") if isinstance(node, ast.Tuple) else ("[", "]")
            parts = [("", part) for part in node.elts]
        case ast.Dict():
            opening, closing = "{", "}"
            pairs = zip(node.keys, node.values, strict=True)
            parts = [(f"{laid_out(key)}: ", value) for key, value in pairs if key]
        case _:
            return lead + ast.unparse(node)
    texts = [laid_out(part, indent + 4, label) for label, part in parts]
    comma = "," * (opening == "(" and len(texts) == 1)
    line = f"{lead}{opening}{', '.join(texts)}{comma}{closing}"
    if "\n" not in line and indent + len(line) < WIDTH:
        return line
    rows: list[str] = []
    for text in texts:
        is_number = text[-1].isdigit() and text.lstrip("-")[0].isdigit()
        if rows and is_number and indent + len(rows[-1]) + len(text) + 6 <= WIDTH:
            rows[-1] += f" {text},"
        else:
            rows.append(f"{text},")
    body = "".join(f"\n{' ' * (indent + 4)}{row}" for row in rows)
    return f"{lead}{opening}{body}\n{' ' * indent}{closing}"
