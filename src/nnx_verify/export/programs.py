"""The code that shows a finding, in the best form that there is for it."""

import ast
import inspect
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from pprint import pformat
from typing import Any, cast

from packaging.specifiers import SpecifierSet

from nnx_verify.assertions import show
from nnx_verify.engine.explain import message_of
from nnx_verify.engine.isolation import error_in_isolation
from nnx_verify.engine.known_failures import bugs
from nnx_verify.engine.law import Law, PinnedBug
from nnx_verify.engine.observation import Observation, facts_of
from nnx_verify.engine.recipes import Arguments, parse, vocabulary
from nnx_verify.engine.runtime import versions
from nnx_verify.export import ExportError
from nnx_verify.export.cases import require_data
from nnx_verify.export.contrast import ANYTHING, REFUSAL, runner_in, shortest_test
from nnx_verify.export.documents import MOST_STATEMENTS
from nnx_verify.export.order import Order, Program
from nnx_verify.flax_api import FLAX
from nnx_verify.options import Options
from nnx_verify.report.changelog import flax_changes
from nnx_verify.subjects.checks import SubjectLaw
from nnx_verify.subjects.observations import SubjectObservation
from nnx_verify.subjects.saved_state import SavedStateLaw
from nnx_verify.transcripts.lines import imports_of
from nnx_verify.transcripts.recorder import transcript


def program_for(check: Any, order: Order, options: Options, subjects: Path | None) -> Program:
    if order.change:
        return of_change(order.change)
    if isinstance(check, PinnedBug):
        return of_bug(check.symptom.bug)
    if isinstance(check, Law):
        return of_law(check, order, options)
    if isinstance(check, SavedStateLaw):
        raise ExportError("It takes two releases, one to save and one to restore. Use `diff`.")
    file = f", subjects={os.path.relpath(subjects)!r}" if subjects else ""
    if isinstance(check, SubjectLaw):
        draws = f", profile={options.profile!r}, seed={options.seed}" * (options != Options())
        return replay("failure_of", f"{check.id!r}{file}{draws}", check.statement)
    if isinstance(check, Observation | SubjectObservation):
        return of_observation(check, order, options, file)
    raise ExportError("It is about the suite itself, not about Flax.")


def of_bug(name: str) -> Program:
    bug = bugs()[name]
    fields = {key: bug[key] for key in ("releases", "runs_on", "link") if key in bug}
    return Program(bug["reproduction"].strip(), bug["summary"], **fields)


def of_change(id: str) -> Program:
    change = flax_changes()[id]
    summary, warns = f"{change.summary} {change.remedy}", change.effect == "deprecated"
    code = change.program(change.before)
    return Program(code, summary, releases=f">={change.release}", warns=warns)


def of_law(law: Law, order: Order, options: Options) -> Program:
    case = options.case if order.case is None else order.case
    if case is None:
        finding = law.run(options)
        if finding.status == "skipped":
            raise ExportError(f"It does not run here: {finding.detail}.")
        if (case := finding.case) is None:
            pinned = (PinnedBug(law, each) for each in law.symptoms)
            known = [bug for bug in pinned if bug.run(options).status == "known"]
            if finding.status == "known" and known:
                return of_bug(known[0].symptom.bug)
            others = "".join(f"\nIts known failure exports as {bug.id}" for bug in known)
            raise ExportError(f"It holds on {versions()}, so it has no failing case.{others}")
    arguments = arguments_of(case, law.body)
    fallback = replace(replay("failure_of", f"{law.id!r}, {case!r}", law.statement), case=case)
    if not (error := law.error_of(lambda: law.body(**arguments))):
        return fallback
    hint = next(iter(getattr(error, "problems", [""]))).rpartition("/")[2]
    hint = REFUSAL if REFUSAL in str(error) else hint
    return plain(lambda: law.body(**arguments), order, fallback, hint)


def of_observation(check: Any, order: Order, options: Options, file: str) -> Program:
    before = order.before or (finding := check.run(options)).observed
    if not before:
        raise ExportError(f"It does not run here: {finding.detail}.")
    setup = f"before = {pformat(before, width=85, compact=True, sort_dicts=False)}\n"
    fallback = replay("changes_in", f"{check.id!r}, before{file}", check.statement, setup)
    if file or not order.before:
        return fallback
    cases = [arguments_of(case, check.body) for case in before]
    return plain(lambda: facts_of(check.body, cases[0]), order, fallback, ANYTHING)


def arguments_of(case: str, body: Callable[..., Any]) -> Arguments:
    require_data(case, [name for name, spec in vocabulary().items() if isinstance(spec, type)])
    try:
        inspect.signature(body).bind(**(arguments := parse(case)))
    except Exception as error:
        raise ExportError(f"The case does not fit this version of the suite: {error}") from None
    return arguments


def replay(function: str, arguments: str, summary: str, setup: str = "") -> Program:
    code = f"from nnx_verify.export.replay import {function}\n\n{setup}"
    return Program(f"{code}assert not {function}({arguments})", summary, is_replay=True)


def plain(action: Callable[[], object], order: Order, fallback: Program, hint: str) -> Program:
    if order.reference:
        lines: list[Any] = []
        error_in_isolation(lambda: lines.extend(transcript(action)))
        with suppress(ExportError), runner_in(order.reference) as sound:
            code = shortest_test(lines, sound, hint)
            if code.count("\n") < MOST_STATEMENTS:
                return Program(code, fallback.summary)
    return replace(fallback, could_be_plain=True)


def tried(program: Program) -> Program:
    if str(FLAX) not in SpecifierSet(program.runs_on):
        return replace(program, is_skipped=True)

    def run() -> None:
        names: dict[str, Any] = {}
        exec(imports_of(program.code), names)
        warnings.simplefilter("error" if program.warns else "ignore")
        try:
            exec(program.code, names)
        except AssertionError:
            last = ast.parse(program.code).body[-1]
            text = ast.unparse(subject_of(cast(ast.Assert, last).test))
            raise AssertionError(f"{text} gives {show(eval(text, names))}") from None

    error = error_in_isolation(run)
    return replace(program, error=(message_of(error) or "AssertionError") if error else "")


def subject_of(test: ast.expr) -> ast.expr:
    """The part of an assertion that holds what came."""
    match test:
        case ast.Compare(ops=[ast.Eq()]):
            return test.left
        case ast.UnaryOp(op=ast.Not()):
            return test.operand
        case ast.Call(func=ast.Attribute(attr="allclose" | "array_equal")):
            return test.args[0]
    return test
