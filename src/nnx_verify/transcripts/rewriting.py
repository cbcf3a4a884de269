"""Makes the functions of laws and models hand each of their operations to a recorder."""

import ast
import builtins
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from nnx_verify.flax_api import is_object, is_variable, object_type, since

ASKED_BY_RECORDER = {is_object, is_variable, object_type, since.__wrapped__}
HOOK = "_nnx_verify_recorder"
PACKAGE = Path(__file__).parents[1]
OURS = tuple(os.path.realpath(PACKAGE / name) for name in ("flax_api.py", "models", "properties"))
SIGNS = {"Add": "+", "Sub": "-", "Mult": "*", "Div": "/", "MatMult": "@", "Pow": "**", "Mod": "%",
         "BitAnd": "&", "BitOr": "|", "Lt": "<", "LtE": "<=", "Gt": ">", "GtE": ">=", "Eq": "==",
         "NotEq": "!="}  # fmt: skip


@cache
def is_our_file(file: str) -> bool:
    return os.path.realpath(file).startswith(OURS)


def hook(method: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name(HOOK, ast.Load()), method, ast.Load()), [*arguments], [])


class Rewriter(ast.NodeTransformer):
    """`f(x)` becomes `HOOK.callee(f)(x)`, and `a.b` or `a[b]` becomes `HOOK.part(a, b, ...)[0]`."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = hook("callee", node.func)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        part = hook("attribute", self.visit(node.value), ast.Constant(node.attr))
        return ast.Subscript(part, ast.Constant(0), node.ctx)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        part = hook("item", self.visit(node.value), self.visit(node.slice))
        return ast.Subscript(part, ast.Constant(0), node.ctx)

    def visit_Slice(self, node: ast.Slice) -> ast.AST:
        bounds = (
            self.visit(x) if x else ast.Constant(None) for x in (node.lower, node.upper, node.step)
        )
        return hook("slice", *bounds)

    def operation(
        self, node: Any, sign: ast.AST, left: ast.expr, right: ast.expr, end: str = ""
    ) -> Any:
        if type(sign).__name__ not in SIGNS:
            return self.generic_visit(node)
        text = ast.Constant(SIGNS[type(sign).__name__] + end)
        return hook("operation", text, self.visit(left), self.visit(right))

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        return self.operation(node, node.op, node.left, node.right)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        sign = node.ops[0] if len(node.ops) == 1 else node
        return self.operation(node, sign, node.left, node.comparators[0])

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        old = ast.parse(ast.unparse(node.target), mode="eval").body
        new = self.operation(node, node.op, old, node.value, "=")
        return new if new is node else ast.Assign([self.visit(node.target)], new)

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        node.body = [*map(self.visit, node.body)]  # a pattern is no expression
        return node


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def key_of(code: CodeType) -> object:
    """pytest compiles a law in its own way, but leaves lambdas as they are."""
    return code if code.co_name == "<lambda>" else (code.co_qualname, code.co_firstlineno)


@cache
def rewritten(file: str) -> dict[object, CodeType]:
    text = Path(file).read_bytes()
    tree = ast.fix_missing_locations(Rewriter().visit(ast.parse(text)))
    before, after = (
        sorted(codes_in(compile(each, file, "exec")), key=lambda code: code.co_qualname)
        for each in (text, tree)
    )
    return dict(zip(map(key_of, before), after, strict=False))


@contextmanager
def reporting_to(recorder: object) -> Iterator[None]:
    """The hook stays afterwards, since a closure made meanwhile may live on."""
    gc.unfreeze()  # or it would not list what was imported
    functions = [
        x for x in gc.get_objects() if type(x) is FunctionType and x not in ASKED_BY_RECORDER
    ]
    originals = {x: x.__code__ for x in functions if is_our_file(x.__code__.co_filename)}
    setattr(builtins, HOOK, recorder)
    try:
        for function, code in originals.items():
            other = rewritten(code.co_filename).get(key_of(code), code)
            function.__code__ = other if other.co_freevars == code.co_freevars else code
        yield
    finally:
        for function, code in originals.items():
            function.__code__ = code
