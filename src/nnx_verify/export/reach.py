"""The statements that a script needs from our modules, and what can be cut from each."""

import ast
import re
from dataclasses import dataclass, field
from importlib import import_module

from nnx_verify.export import ExportError
from nnx_verify.export.literals import literal
from nnx_verify.export.pruning import (
    Mentions,
    table_looked_up_in,
    unused_arms,
    unused_methods,
    unused_rows,
)
from nnx_verify.export.scopes import FUNCTIONS
from nnx_verify.export.sources import Import, Source, Symbol, imports_in
from nnx_verify.flax_api import ARRIVALS

DECLARATIONS = ("nnx_verify.plugin.declarations.law", "nnx_verify.plugin.declarations.observation")
HAS = "nnx_verify.flax_api.has"
DATA_FILES = Import("importlib.resources", "files", "files")
Span = tuple[int, int]


@dataclass(eq=False)
class Excerpt:
    """One top-level statement as it will be copied."""

    source: Source
    statement: ast.stmt
    edits: dict[Span, str] = field(default_factory=dict)
    references: dict[Span, Symbol | Import] = field(default_factory=dict)


def reach(scripts: list[Source], chosen: set[str] | None) -> list[Excerpt]:
    """`chosen` holds the strings in the case. Without it, no method, row or arm is cut."""
    mentions, known = Mentions(), set[Symbol]()
    while True:  # what is kept names more, which keeps more
        size = mentions.size() + len(known)
        excerpts: dict[ast.stmt, Excerpt] = {}
        waiting = [(script, statement) for script in scripts for statement in script.statements]
        while waiting:
            source, statement = waiting.pop()
            if statement not in excerpts:
                excerpts[statement] = excerpt = Excerpt(source, statement)
                (Reader if source.is_users else Cutter)(excerpt, chosen, mentions, known).visit(
                    statement
                )
                for found in excerpt.references.values():
                    if isinstance(found, Symbol):
                        known.add(found)
                        waiting += [(found.source, s) for s in found.source.definitions[found.name]]
        if size == mentions.size() + len(known):
            return list(excerpts.values())


class Reader(ast.NodeVisitor):
    """Fills in what an excerpt refers to."""

    def __init__(
        self, excerpt: Excerpt, chosen: set[str] | None, mentions: Mentions, known: set[Symbol]
    ) -> None:
        self.excerpt, self.source = excerpt, excerpt.source
        self.chosen, self.mentions, self.known = chosen, mentions, known
        self.skipped: set[ast.AST | None] = set()
        self.indexed: set[ast.AST] = set()  # tables in `table[key]`, or just given their name

    def visit(self, node: ast.AST) -> None:
        if node in self.skipped:
            return
        if found := self.resolve(node):
            self.refer(node, found)
        else:
            self.mentions.note(node)
            super().visit(node)

    def resolve(self, node: ast.AST) -> Symbol | Source | Import | None:
        if isinstance(node, ast.Name) and node in self.source.globals:
            return self.source.lookup(node.id)
        if isinstance(node, ast.Attribute) and isinstance(
            owner := self.resolve(node.value), Source
        ):
            return owner.member(node.attr)
        return None

    def refer(self, node: ast.AST, found: Symbol | Source | Import) -> None:
        if isinstance(found, Source):
            raise ExportError(f"{self.source.name} uses the module {found.name} as a value.")
        self.excerpt.references[self.source.start(node), self.source.end(node)] = found
        if isinstance(found, Symbol) and node not in self.indexed:
            self.mentions.whole_tables.add(found)

    def cut(self, start: int, end: int, *nodes: ast.AST | None, text: str = "") -> None:
        self.excerpt.edits[start, end] = text
        self.skipped.update(nodes)

    def cut_lines(self, first: int, last: int | None, *nodes: ast.AST | None) -> None:
        """With the comments and blank lines above them."""
        starts, text = self.source.line_starts, self.source.text
        while re.fullmatch(rb"\s*(#.*)?\n", text[starts[first - 1] : starts[first]]):
            first -= 1
        self.cut(starts[first], starts[(last or first) + 1], *nodes)

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> None:
        for each in imports_in(node, self.source.name):
            if each.is_ours or each.module.startswith("hypothesis"):
                raise ExportError(f"{self.source.name} imports {each.module} inside a definition.")

    visit_ImportFrom = visit_Import


class Cutter(Reader):
    """Also cuts what the case does without. What only that needs is then left out too."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        source = self.source
        for decorator in node.decorator_list:
            found = self.resolve(decorator.func) if isinstance(decorator, ast.Call) else None
            if is_named(found, *DECLARATIONS):
                starts = source.line_starts
                self.cut(
                    starts[decorator.lineno], starts[(decorator.end_lineno or 0) + 1], decorator
                )
        if node.returns:
            arrow = source.text.rindex(b"->", 0, source.start(node.returns))
            colon = source.text.index(b":", source.end(node.returns))
            self.cut(len(source.text[:arrow].rstrip()), colon, node.returns)
        self.visit_definition(node)

    def visit_arg(self, node: ast.arg) -> None:
        if node.annotation:
            default = re.compile(rb" *= *").match(self.source.text, self.source.end(node))
            end = default.end() if default else self.source.end(node)
            self.cut(self.source.start(node), end, text=node.arg + "=" * bool(default))

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        unused = [] if self.chosen is None else unused_methods(node, self.source, self.mentions)
        for method in unused[len(unused) == len(node.body) :]:
            assert isinstance(method, FUNCTIONS)
            first = min(part.lineno for part in [method, *method.decorator_list])
            self.cut_lines(first, method.end_lineno, method)
        for part in node.body:
            if isinstance(part, ast.AnnAssign):
                self.visit_field(part)
        self.visit_definition(node)

    def visit_definition(self, node: ast.FunctionDef | ast.ClassDef) -> None:
        if (summary := ast.get_docstring(node)) is not None:
            docstring = node.body[0]
            self.skipped.add(docstring)
            summary, more, _ = summary.partition("\n\n")
            if more and not re.search(r'[\n"\\]', summary):
                span = self.source.start(docstring), self.source.end(docstring)
                self.cut(*span, text=f'"""{summary}"""')
        self.generic_visit(node)

    def visit_field(self, node: ast.AnnAssign) -> None:
        """A field needs an annotation, but not one that would bring in a definition."""
        self.skipped.add(node)
        named = {x: found for x in ast.walk(node.annotation) if (found := self.resolve(x))}
        ours = {found for found in named.values() if isinstance(found, Symbol)}
        if ours <= self.known or re.match(
            r"[\w.]*(Var|Data|Static)\b", ast.unparse(node.annotation)
        ):
            self.indexed.update(named)
            for name, found in named.items():
                if not isinstance(found, Source):
                    self.refer(name, found)
        else:
            span = self.source.start(node.annotation), self.source.end(node.annotation)
            self.cut(*span, text="object")
        if node.value:
            self.visit(node.value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            equals = self.source.text.index(b"=", self.source.end(node.annotation))
            self.cut(self.source.end(node.target), equals, node.annotation, text=" ")
        self.visit_Assign(node)

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        symbol = self.resolve(targets[0])
        if isinstance(symbol, Symbol) and len(targets) == 1 and node.value:
            self.indexed.add(targets[0])
            if any(self.resolve(x) == DATA_FILES for x in ast.walk(node.value)):
                value = literal(getattr(import_module(self.source.name), symbol.name))
                span = self.source.start(node.value), self.source.end(node.value)
                self.cut(*span, node.value, text=value)
            elif symbol not in self.mentions.whole_tables:
                self.cut_rows(node.value)
        self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        found = self.resolve(node.func)
        match node.args:
            case [ast.Constant(value=str(name)) as argument] if is_named(found, HAS):
                # One version says as much as the table of them all.
                assert isinstance(found, Symbol)
                self.refer(node.func, Symbol(found.source, "since"))
                span = self.source.start(argument), self.source.end(argument)
                self.cut(*span, node.func, argument, text=literal(ARRIVALS.get(name, "0")))
        self.visit_Subscript(node)

    def visit_Subscript(self, node: ast.expr) -> None:
        if table := table_looked_up_in(node):
            self.indexed.add(table)
            self.cut_rows(table)
        self.generic_visit(node)

    visit_Compare = visit_Subscript

    def cut_rows(self, table: ast.expr) -> None:
        if self.chosen is None or not isinstance(table, ast.Dict):
            return
        source = self.source
        for row in unused_rows(table, self.chosen, self.mentions):
            ends = [source.start(table.keys[row]), source.end(table) - 1]
            if row + 1 < len(table.keys):
                key, value = table.keys[row + 1], source.start(table.values[row + 1])
                ends[1] = source.start(key) if key else source.text.rindex(b"**", 0, value)
            margins = [len(source.text[:end].rstrip(b" ")) for end in ends]
            on_own_lines = all(margin in source.line_starts for margin in margins)
            start, end = margins if on_own_lines else ends
            self.cut(start, end, table.keys[row], table.values[row])

    def visit_Match(self, node: ast.Match) -> None:
        for arm in [] if self.chosen is None else unused_arms(node, self.chosen, self.mentions):
            self.cut_lines(arm.pattern.lineno, arm.body[-1].end_lineno, arm)
        self.generic_visit(node)


def is_named(found: object, *names: str) -> bool:
    return isinstance(found, Symbol) and f"{found.source.name}.{found.name}" in names
