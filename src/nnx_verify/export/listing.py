"""Excerpts from several modules, joined into one file in which no two names clash."""

import ast
import keyword
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from nnx_verify.export import ExportError
from nnx_verify.export.reach import Excerpt, reach
from nnx_verify.export.scopes import DEFINITIONS
from nnx_verify.export.sources import Import, Source, Symbol

# Flax, JAX and pytest, and what they cannot be installed without.
AT_HAND = {"flax", "jax", "jaxlib", "ml_dtypes", "msgpack", "numpy", "optax", "orbax", "packaging"}
AT_HAND |= {"pytest", "rich", "scipy", "treescope", "typing_extensions", "yaml"}
Names = dict[Symbol | Import, str]


def listing(scripts: list[Source], chosen: set[str] | None) -> str:
    """The scripts, and all that they need of ours. `chosen` is as for `reach`."""
    excerpts = in_order(reach(scripts, chosen), scripts)
    names = names_for(excerpts, scripts[-1])
    gist = [each for each in reversed(excerpts) if is_gist(each, scripts[-1])]
    text = "\n\n\n".join([import_block(excerpts, names), *(copy_of(each, names) for each in gist)])
    text += "\n\n\n# What the code above needs."
    previous: ast.stmt | None = None
    for excerpt in (each for each in excerpts if each not in gist):
        apart = any(isinstance(x, DEFINITIONS) for x in (previous, excerpt.statement))
        text += "\n" * (3 if apart else 1 if previous else 2) + copy_of(excerpt, names)
        previous = excerpt.statement
    return text.lstrip() + "\n"


def is_gist(excerpt: Excerpt, script: Source) -> bool:
    """The test and the law come first, if defining them calls on nothing."""
    source, statement = excerpt.source, excerpt.statement
    if not isinstance(statement, ast.FunctionDef):
        return False
    is_called = source is script or Symbol(source, statement.name) in script.given.values()
    body = source.start(statement.body[0])
    return is_called and all(start >= body for start, _ in excerpt.references)


def in_order(excerpts: list[Excerpt], scripts: list[Source]) -> list[Excerpt]:
    """Each module after those that it uses, as importing them would go."""
    by_source: dict[Source, list[Excerpt]] = defaultdict(list)
    for excerpt in sorted(excerpts, key=lambda each: each.source.start(each.statement)):
        by_source[excerpt.source].append(excerpt)

    def visit(source: Source) -> Iterator[Excerpt]:
        own = by_source.pop(source, [])
        for found in (found for excerpt in own for found in excerpt.references.values()):
            if isinstance(found, Symbol):
                yield from visit(found.source)
        yield from own

    return [excerpt for script in scripts for excerpt in visit(script)]


def names_for(excerpts: list[Excerpt], script: Source) -> Names:
    # A reference that is spelled anew must not fall under a local name of its statement.
    hazards: dict[Symbol | Import, list[tuple[str, set[str]]]] = defaultdict(list)
    for excerpt in excerpts:
        source, nodes = excerpt.source, list(ast.walk(excerpt.statement))
        local = {x.id for x in nodes if isinstance(x, ast.Name) and x not in source.globals}
        local |= {x.arg for x in nodes if isinstance(x, ast.arg)}
        for (start, end), found in excerpt.references.items():
            hazards[found].append((source.text[start:end].decode(), local))
        if isinstance(excerpt.statement, DEFINITIONS):
            hazards.setdefault(Symbol(source, excerpt.statement.name), [])

    def priority(found: Symbol | Import) -> int:
        if isinstance(found, Import):
            return 0 if found.is_plain or found.module == "builtins" else 3
        is_class = isinstance(found.source.definitions[found.name][0], ast.ClassDef)
        return 1 if found.source is script else 2 if is_class else 4  # a class's name shows

    def is_free(name: str, found: Symbol | Import) -> bool:
        captured = any(name != spelled and name in local for spelled, local in hazards[found])
        return not captured and name not in names.values()

    names: Names = {}
    for found in sorted(hazards, key=priority):
        names[found] = next(
            name
            for name in candidates(found, script)
            if priority(found) == 0 or is_free(name, found)
        )
    return names


def candidates(found: Symbol | Import, script: Source) -> Iterator[str]:
    if isinstance(found, Import):
        name, module = found.bound, found.module
    else:  # only the script's own tests are for pytest to collect
        name = found.name if found.source is script else re.sub(r"^test_(?=\D)", "", found.name)
        module = found.source.name
    topic = re.sub(r"^test_|\W", "", module.rpartition(".")[2])
    if not keyword.iskeyword(name):
        yield name
    yield f"{name}_{topic.upper() if name.isupper() else topic}"
    yield from (f"{name}_{number}" for number in count(2))


def import_block(excerpts: list[Excerpt], names: Names) -> str:
    imports: dict[Import, str] = {}
    for excerpt in excerpts:
        source = excerpt.source
        unnamed = [*source.imports.get("annotations", []), *source.imports.get("*", [])]
        for each in (x for x in unnamed if x.module == "__future__" or x.name == "*"):
            require_at_hand(each, source)
            imports[each] = each.bound
        for found in excerpt.references.values():
            if isinstance(found, Import) and found.module != "builtins":
                require_at_hand(found, source)
                imports |= dict.fromkeys(source.imports.get(found.bound, [found]), names[found])
    lines: dict[tuple[int, bool, str], set[str]] = defaultdict(set)
    for each, name in imports.items():
        standard = each.module.partition(".")[0] in sys.stdlib_module_names
        section = 0 if each.module == "__future__" else 1 if standard else 2
        alias = "" if each.is_plain or name == each.name else f" as {name}"
        if each.name:
            lines[section, True, f"from {each.module} import "].add(each.name + alias)
        else:
            lines[section, False, f"import {each.module}{alias}"] = set()
    sections = [
        "\n".join(
            key[2] + ", ".join(sorted(lines[key])) for key in sorted(lines) if key[0] == number
        )
        for number in range(3)
    ]
    return "\n\n".join(filter(None, sections))


def require_at_hand(found: Import, source: Source) -> None:
    package = found.module.partition(".")[0]
    is_at_hand = package in AT_HAND | sys.stdlib_module_names or source.is_users
    if not is_at_hand or package == "hypothesis" or found.is_ours:
        raise ExportError(f"It needs {package}, through `{found.bound}` in {source.name}.")


def copy_of(excerpt: Excerpt, names: Names) -> str:
    source, statement = excerpt.source, excerpt.statement
    edits = {span: names[found] for span, found in excerpt.references.items()} | excerpt.edits
    start, end = source.start(statement), source.end(statement)
    if isinstance(statement, DEFINITIONS):
        name = re.compile(rb"(?:def|class)\s+([^\s(:\[]+)").search(source.text, start)
        assert name
        edits[name.span(1)] = names[Symbol(source, statement.name)]
        start = source.line_starts[min(x.lineno for x in [statement, *statement.decorator_list])]
    if remark := re.compile(rb" *#.*").match(source.text, end):
        end = remark.end()
    pieces = []
    for (first, last), replacement in sorted(edits.items()):
        pieces += [source.text[start:first].decode(), replacement]
        start = last
    text = "".join([*pieces, source.text[start:end].decode()]).rstrip()
    text = re.sub(r"(?m)  # (noqa|type: ignore)\b[^\"'\n]*$", "", text)
    return re.sub(r"(?m)^( *def \w+\()\n +(.*?),?\n *\):$", on_one_line, text)


def on_one_line(signature: re.Match[str]) -> str:
    """Without its annotations, a signature often fits."""
    joined = f"{signature[1]}{signature[2]}):"
    return joined if len(joined) <= 100 and "#" not in joined else signature[0]
