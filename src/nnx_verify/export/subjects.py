"""Findings on a user's own Subject, whose definition is copied from the user's file."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nnx_verify.engine.observation import observe
from nnx_verify.engine.runtime import versions
from nnx_verify.export import ExportError
from nnx_verify.export.carried import assert_as_before
from nnx_verify.export.literals import laid_out, literal
from nnx_verify.export.order import Order
from nnx_verify.export.script import Script
from nnx_verify.export.sources import Source, Symbol, imports_in, read_source, symbol_of
from nnx_verify.options import Options
from nnx_verify.subjects.checks import SubjectLaw
from nnx_verify.subjects.observations import SubjectObservation
from nnx_verify.subjects.saved_state import SavedStateLaw
from nnx_verify.subjects.specimen import Specimen, is_traced
from nnx_verify.subjects.specimens import Specimens, conditions
from nnx_verify.subjects.subject import Subject

MOST_NUMBERS = 100_000  # in generated inputs, which are written out


def subject_script(
    check: SubjectLaw | SubjectObservation, order: Order, options: Options, file: Path
) -> Script:
    if isinstance(check, SavedStateLaw):
        raise ExportError("It takes two releases, one to save and one to restore. Use `diff`.")
    subject, is_law = check.checks.subject, isinstance(check, SubjectLaw)
    specimens = Specimens(subject, options)
    inputs, origin = inputs_for(check, specimens), order.origin
    before = order.before.get("")
    if not is_law and before is None:
        before, origin = (
            check.run(options).observed.get(""),
            f"The values are those of {versions()}. {origin}",
        )
        if before is None:
            raise ExportError("The subject cannot be built or called here.")
    body: Any = check.body
    seed = specimens.without_inputs.seed if is_law else 0

    def original() -> None:
        with conditions(subject):
            specimen = Specimen(subject, inputs, seed)
            if before is None:
                body(specimen)
            else:
                assert_as_before(observe(body, {"specimen": specimen}), before, order.complete)

    heading = [check.statement, f"From {check.id} of nnx-verify. {origin}"]
    script = Script(check.body, heading, original=original)
    name = bring_in(subject, file, script, without_inputs=specimens.is_generated)
    script.given |= {"Specimen": symbol_of(Specimen), "conditions": symbol_of(conditions)}
    given = "()" if check.inputs == "none" else f"{name}.inputs"
    if specimens.is_generated and inputs:
        given = "inputs"
        script.lines.append(
            laid_out(ast.parse(written_out(inputs), mode="eval").body, 4, "inputs = ")
        )
    script.lines += [
        f"with conditions({name}):",
        f"    specimen = Specimen({name}, {given}, {seed})",
    ]
    if before is None:
        script.lines.append(f"    {script.callee}(specimen)")
    else:
        script.lines += [
            f'    now = observe({script.callee}, {{"specimen": specimen}})',
            f"before = {literal(before, 4)}",
            f"assert_as_before(now, before, complete={bool(order.complete)})",
        ]
    return script


def inputs_for(check: SubjectLaw | SubjectObservation, specimens: Specimens) -> tuple[Any, ...]:
    if check.inputs == "none":
        return ()
    if isinstance(check, SubjectLaw) and specimens.is_generated:
        failure = specimens.failure(check.body, check.inputs)
        if failure is None:
            raise ExportError(
                f"It holds on {versions()}, and reports do not store generated inputs. "
                "Name a target on which it fails."
            )
        if failure.case:
            return failure.case
    with conditions(specimens.subject):
        return specimens.example.inputs


def written_out(value: Any) -> str:
    """Generated inputs as code."""
    if is_traced(value) and value.size <= MOST_NUMBERS and "key" not in str(value.dtype):
        module = "np" if isinstance(value, np.ndarray | np.generic) else "jnp"
        array = f"{module}.array({np.asarray(value).ravel().tolist()}, jnp.{value.dtype.name})"
        return f"{module}.reshape({array}, {value.shape})"
    if type(value) in (tuple, list):
        items = "".join(f"{written_out(item)}, " for item in value)
        return f"({items})" if isinstance(value, tuple) else f"[{items}]"
    if type(value) is dict:
        return f"{{{', '.join(f'{written_out(k)}: {written_out(v)}' for k, v in value.items())}}}"
    if value is None or type(value) in (bool, int, float, str):
        return repr(value)
    raise ExportError(
        f"Its strategy gives a {type(value).__name__} that cannot be written out. "
        "Give the Subject example inputs in its place."
    )


def bring_in(subject: Subject, file: Path, script: Script, *, without_inputs: bool) -> str:
    """Make the subject known to the script, and return the expression for it."""
    module = next(
        m
        for m in list(sys.modules.values())
        if getattr(m, "__dict__", {}).get("__file__") == str(file)
    )
    source = read_source(file, module.__name__)
    if without_inputs:
        source = Source(without_strategies(source), module.__name__)
    source.is_users = True
    script.opening, script.settings = settings_of(source)
    for name in source.definitions:
        for steps in ways_to(subject, vars(module).get(name)):
            script.given["users_subject"] = Symbol(source, name)
            return f"users_subject{steps}"
    raise ExportError(
        f"Its Subject has no name of its own in {file.name}. Give --subjects the file that "
        "defines it, and assign it to a name at the top level there."
    )


def ways_to(subject: Subject, value: Any, depth: int = 3) -> Iterator[str]:
    if value is subject:
        yield ""
    elif depth and isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(key, str | int):
                yield from (f"[{key!r}]{rest}" for rest in ways_to(subject, item, depth - 1))


def without_strategies(source: Source) -> str:
    """The file with no `inputs` in its calls of Subject, since those would need Hypothesis."""
    spans = [
        (source.start(keyword.value), source.end(keyword.value))
        for call in ast.walk(source.tree)
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith(("Subject", "replace"))
        for keyword in call.keywords
        if keyword.arg == "inputs"
    ]
    text = source.text
    for start, end in sorted(spans, reverse=True):
        text = text[:start] + b"()" + text[end:]
    return text.decode()


def settings_of(source: Source) -> tuple[str, list[Source]]:
    """What the file does on import, such as `jax.config.update(...)`: before its last import,
    as text that must keep its place, and after it, as a script."""
    attached = {each for statements in source.definitions.values() for each in statements}
    effects = [
        each
        for each in source.statements
        if each not in attached and "__name__" not in ast.unparse(each).partition("\n")[0]
    ]
    imports = [each for each in source.tree.body if isinstance(each, ast.Import | ast.ImportFrom)]
    early = [each for each in effects if imports and each.lineno < imports[-1].lineno]
    opening = [
        ast.unparse(each)
        for each in source.tree.body
        if early and each.lineno <= early[-1].lineno
        if each in source.statements or (each in imports and is_portable(each, source))
    ]
    late = "\n".join(ast.unparse(each) for each in effects if each not in early)
    script = Source(late, source.name, {name: Symbol(source, name) for name in source.definitions})
    script.imports, script.is_users = source.imports, True
    return "\n".join(opening), [script]


def is_portable(statement: Any, source: Source) -> bool:
    names = imports_in(statement, source.name)
    return not any(each.is_ours or each.module.startswith("hypothesis") for each in names)
