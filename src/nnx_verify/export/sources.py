"""Modules as source text, and what each name at the top of one refers to."""

import ast
import inspect
import tokenize
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec, resolve_name
from itertools import accumulate
from pathlib import Path
from typing import Any

from nnx_verify.export import ExportError
from nnx_verify.export.scopes import bound_by, global_names, in_same_scope

PACKAGE = "nnx_verify"


@dataclass(frozen=True)
class Import:
    """`import module` or `from module import name`, and the name that it binds."""

    module: str
    name: str | None
    bound: str

    @property
    def is_ours(self) -> bool:
        return self.module.partition(".")[0] == PACKAGE

    @property
    def is_plain(self) -> bool:
        return self.name is None and self.bound == self.module.partition(".")[0]


@dataclass(frozen=True)
class Symbol:
    """A name that one of the modules being copied defines."""

    source: "Source"
    name: str


class Source:
    def __init__(self, text: str, name: str, given: Mapping[str, Symbol] | None = None) -> None:
        self.name, self.given = name, dict(given or {})
        self.is_users = False  # a user's definitions are copied as they are
        self.text = text.encode()  # the syntax tree counts columns in bytes
        self.line_starts = [0, 0, *accumulate(map(len, self.text.splitlines(keepends=True)))]
        self.statements: list[ast.stmt] = []  # all but the imports
        self.imports: dict[str, list[Import]] = defaultdict(list)
        self.definitions: dict[str, list[ast.stmt]] = defaultdict(list)
        self.tree = tree = ast.parse(text)
        self.globals = set(global_names(tree))
        for statement in tree.body[bool(ast.get_docstring(tree)) :]:
            self.add(statement)

    def add(self, statement: ast.stmt) -> None:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for each in imports_in(statement, self.name):
                self.imports[each.bound].append(each)
        elif isinstance(statement, ast.If) and "TYPE_CHECKING" in ast.unparse(statement.test):
            for inner in statement.body:
                self.add(inner)
        else:
            self.statements.append(statement)
            changed = changed_by(statement) | self.changed_by_decorators(statement)
            for name in bound_by(statement) | (changed & self.definitions.keys()):
                self.definitions[name].append(statement)

    def changed_by_decorators(self, statement: ast.stmt) -> set[str]:
        """The tables that a decorator such as `@register` fills."""
        used = [getattr(each, "func", each) for each in getattr(statement, "decorator_list", [])]
        return {
            name
            for decorator in used
            if isinstance(decorator, ast.Name)
            for definition in self.definitions.get(decorator.id, [])
            if isinstance(definition, ast.FunctionDef)
            for step in ast.walk(definition)
            if isinstance(step, ast.Expr | ast.Assign)
            for name in changed_by(step)
        }

    def lookup(self, name: str) -> "Symbol | Source | Import":
        if name not in self.given and (table := self.spelled_out(name)):
            self.given[name] = table
        if name in self.definitions or name in self.given:
            return self.given.get(name) or Symbol(self, name)
        if name not in self.imports:
            return Import("builtins", name, name)
        found = self.imports[name][-1]
        if not found.is_ours:
            return found
        module = source_named(PACKAGE if found.is_plain else found.module)
        return module.member(found.name) if found.name else module

    def spelled_out(self, name: str) -> Symbol | None:
        """A computed table of functions, written row by row so that rows can be cut."""
        kinds = [type(getattr(each, "value", None)) for each in self.definitions.get(name, [])]
        if self.is_users or kinds != [ast.DictComp]:
            return None
        table = getattr(import_module(self.name), name)
        if not all(
            isinstance(key, str) and inspect.isfunction(value) and is_at_top(value)
            for key, value in table.items()
        ):
            return None
        given = {f"row_{number}": symbol_of(value) for number, value in enumerate(table.values())}
        rows = "".join(f'    "{key}": {row},\n' for key, row in zip(table, given, strict=True))
        return Symbol(Source(f"{name} = {{\n{rows}}}", self.name, given), name)

    def member(self, name: str) -> "Symbol | Source | Import":
        if name in self.definitions or name in self.imports:
            return self.lookup(name)
        if find_spec(f"{self.name}.{name}"):
            return source_named(f"{self.name}.{name}")
        return symbol_of(getattr(import_module(self.name), name))  # exported lazily

    def start(self, node: Any) -> int:
        return int(self.line_starts[node.lineno] + node.col_offset)

    def end(self, node: Any) -> int:
        return int(self.line_starts[node.end_lineno] + node.end_col_offset)


def imports_in(statement: ast.Import | ast.ImportFrom, importer: str) -> Iterator[Import]:
    for alias in statement.names:
        if isinstance(statement, ast.Import):
            yield Import(alias.name, None, alias.asname or alias.name.partition(".")[0])
        else:
            module = "." * statement.level + (statement.module or "")
            module = resolve_name(module, importer.rpartition(".")[0])
            yield Import(module, alias.name, alias.asname or alias.name)


def changed_by(statement: ast.stmt) -> set[str]:
    """The names whose objects a statement may change: `x[0] = 1`, `x.add(1)`, `register(x)`."""
    subjects: list[ast.expr] = []
    for node in in_same_scope(statement):
        match node:
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                subjects.append(node)
            case ast.Expr(value=ast.Call(func=func, args=arguments)):
                subjects += [func] * isinstance(func, ast.Attribute) + arguments[:1]
            case ast.FunctionDef(decorator_list=decorators):  # `@x.register`
                called = [each.func if isinstance(each, ast.Call) else each for each in decorators]
                subjects += [each for each in called if isinstance(each, ast.Attribute)]
    return {root.id for root in map(root_of, subjects) if isinstance(root, ast.Name)}


def root_of(node: ast.expr) -> ast.expr:
    return root_of(node.value) if isinstance(node, ast.Attribute | ast.Subscript) else node


def source_named(module: str) -> Source:
    spec = find_spec(module)
    assert spec and spec.origin
    return source_at(Path(spec.origin).resolve(), module)


def source_at(path: Path, name: str) -> Source:
    """One Source for each file, by whichever name it is reached."""
    known = sources()
    if path not in known:
        known[path] = read_source(path, name)
    return known[path]


def read_source(path: Path, name: str) -> Source:
    with tokenize.open(path) as file:
        return Source(file.read(), name)


@cache
def sources() -> dict[Path, Source]:
    return {}


def is_at_top(definition: Any) -> bool:
    return bool(definition.__qualname__.isidentifier())


def symbol_of(definition: Any) -> Symbol:
    """Where a function or class is defined."""
    if not is_at_top(definition):
        raise ExportError(f"{definition.__qualname__} is not defined at the top of a module.")
    path = Path(inspect.getfile(inspect.unwrap(definition))).resolve()
    return Symbol(source_at(path, definition.__module__), definition.__name__)
