"""Which names in a statement mean something at the top of its module."""

import ast
from collections.abc import Iterator

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
Names = frozenset[str]


def in_same_scope(node: ast.AST) -> Iterator[ast.AST]:
    """`node` and all below it, but for the insides of functions and classes."""
    yield node
    if isinstance(node, ast.comprehension):  # its target is its own, unlike that of a walrus
        for part in [node.iter, *node.ifs]:
            yield from in_same_scope(part)
    elif not isinstance(node, (*DEFINITIONS, ast.Lambda)):
        for child in ast.iter_child_nodes(node):
            yield from in_same_scope(child)


def bound_by(*nodes: ast.AST) -> Names:
    names: set[str | None] = set()
    declared_global: set[str] = set()
    for part in (part for node in nodes for part in in_same_scope(node)):
        match part:
            case ast.Name(ctx=ast.Store() | ast.Del()):
                names.add(part.id)
            case ast.alias():
                names.add(part.asname or part.name.partition(".")[0])
            case ast.MatchMapping():
                names.add(part.rest)
            case ast.Global():
                declared_global.update(part.names)
            case _ if isinstance(
                part, (*DEFINITIONS, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)
            ):
                names.add(part.name)
    return frozenset(filter(None, names)) - declared_global


def parameters_of(arguments: ast.arguments) -> list[ast.arg]:
    return [node for node in ast.iter_child_nodes(arguments) if isinstance(node, ast.arg)]


def global_names(
    node: ast.AST, local: Names = frozenset(), inherited: Names = frozenset()
) -> Iterator[ast.Name]:
    """`local` is what is bound here, and `inherited` what a function defined here would see."""
    inside: list[ast.AST] = []
    own = inherited
    if isinstance(node, ast.Name) and node.id not in local:
        yield node
    elif isinstance(node, (*FUNCTIONS, ast.Lambda)):
        inside = list(node.body) if isinstance(node.body, list) else [node.body]
        own |= bound_by(*inside) | {parameter.arg for parameter in parameters_of(node.args)}
    elif isinstance(node, COMPREHENSIONS):
        first = node.generators[0]
        yield from global_names(first.iter, local, inherited)
        own |= bound_by(*(loop.target for loop in node.generators))
        inside = [part for part in ast.iter_child_nodes(node) if part is not first]
        yield from (name for part in [*inside, *first.ifs] for name in global_names(part, own, own))
        return
    elif isinstance(node, ast.ClassDef):
        inside = list(node.body)
    for child in ast.iter_child_nodes(node):
        if child not in inside:
            yield from global_names(child, local, inherited)
        elif isinstance(node, ast.ClassDef):  # a class sees only what it has bound so far
            bound = bound_by(child)
            for name in global_names(child, own, inherited):
                if isinstance(name.ctx, ast.Load) or name.id not in bound:
                    yield name
            own |= bound
        else:
            yield from global_names(child, own, own)
