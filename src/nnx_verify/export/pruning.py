"""The parts of a definition that a case may do without: methods, table rows and `case` arms."""

import ast
from dataclasses import dataclass, field

from nnx_verify.export.scopes import FUNCTIONS
from nnx_verify.export.sources import Source, Symbol, root_of


@dataclass
class Mentions:
    """What the code kept so far could use to reach a part by its name."""

    strings: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    fragments: set[str] = field(default_factory=set)  # of names that `getattr` is given
    whole_tables: set[Symbol] = field(default_factory=set)  # used other than as `TABLE[key]`

    def note(self, node: ast.AST) -> None:
        match node:
            case ast.Constant(value=str(text)):
                self.strings.add(text)
            case ast.Attribute():
                self.attributes.add(node.attr)
            case ast.MatchClass():
                self.attributes.update(node.kwd_attrs)
            case ast.Call(func=ast.Name(id="getattr" | "hasattr"), args=[_, name, *_]):
                if isinstance(name, ast.JoinedStr | ast.BinOp | ast.Call):
                    texts = [x.value for x in ast.walk(name) if isinstance(x, ast.Constant)]
                    self.fragments.update(map(str, texts or [""]))

    def may_call(self, method: str) -> bool:
        named = method in self.attributes or method in self.strings or method.endswith("__")
        return named or any(fragment in method for fragment in self.fragments)

    def size(self) -> int:
        return sum(map(len, vars(self).values()))


def is_passed_on(key: ast.expr) -> bool:
    """`name` or `case.name`: a key that was handed in, and not put together on the spot."""
    is_chain = all(isinstance(x, ast.Name | ast.Attribute | ast.Load) for x in ast.walk(key))
    return is_chain and "__" not in ast.unparse(key)


def table_looked_up_in(node: ast.expr) -> ast.expr | None:
    """The table in `table[key]`, `table.get(key)` or `key in table`, if the key is handed in."""
    match node:
        case (
            ast.Subscript(value=table, slice=key)
            | ast.Call(func=ast.Attribute(value=table, attr="get"), args=[key, *_])
            | ast.Compare(left=key, ops=[ast.In() | ast.NotIn()], comparators=[table])
        ) if isinstance(key, ast.Constant) or is_passed_on(key):
            return table
    return None


def is_ours_alone(node: ast.ClassDef, source: Source) -> bool:
    """Whether no library knows the class, and so might call a method that we never name."""
    for decorator in node.decorator_list:
        if ast.unparse(decorator).partition("(")[0] not in ("dataclass", "dataclasses.dataclass"):
            return False
    for base in map(root_of, node.bases):
        found = source.lookup(base.id) if isinstance(base, ast.Name) else None
        if not isinstance(found, Symbol) or not all(
            isinstance(each, ast.ClassDef) and is_ours_alone(each, found.source)
            for each in found.source.definitions[found.name]
        ):
            return False
    return not node.keywords


def unused_methods(node: ast.ClassDef, source: Source, mentions: Mentions) -> list[ast.stmt]:
    if not is_ours_alone(node, source):
        return []
    others = [part for part in node.body if not isinstance(part, FUNCTIONS)]
    aliased = {x.id for part in others for x in ast.walk(part) if isinstance(x, ast.Name)}
    return [
        part
        for part in node.body
        if isinstance(part, FUNCTIONS)
        and not (mentions.may_call(part.name) or part.name in aliased)
    ]


def unused_rows(table: ast.Dict, chosen: set[str], mentions: Mentions) -> list[int]:
    """Rows of code that nothing names, in a table from which the case picks one."""
    keys = [key.value if isinstance(key, ast.Constant) else None for key in table.keys]
    if chosen.isdisjoint(keys):
        return []
    return [
        row
        for row, value in enumerate(table.values)
        if isinstance(keys[row], str)
        and keys[row] not in chosen | mentions.strings
        and any(isinstance(x, ast.Name | ast.Lambda) for x in ast.walk(value))
    ]


def unused_arms(node: ast.Match, chosen: set[str], mentions: Mentions) -> list[ast.match_case]:
    """Likewise for the arms of a `match` on strings."""
    keys = {arm: keys_of(arm.pattern) for arm in node.cases}
    if not is_passed_on(node.subject) or not any(
        chosen & (each or set()) for each in keys.values()
    ):
        return []
    return [
        arm for arm, each in keys.items() if each and each.isdisjoint(chosen | mentions.strings)
    ]


def keys_of(pattern: ast.pattern) -> set[str] | None:
    keys = set()
    for option in pattern.patterns if isinstance(pattern, ast.MatchOr) else [pattern]:
        match option:
            case ast.MatchValue(value=ast.Constant(value=str(key))):
                keys.add(key)
            case _:
                return None
    return keys
