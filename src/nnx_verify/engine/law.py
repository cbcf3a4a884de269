"""Laws: statements that must hold on every release, for every generated case."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hypothesis import strategies as st

from nnx_verify.engine.check import Check, id_of, matches, statement_of
from nnx_verify.engine.explain import explain, replay_command
from nnx_verify.engine.isolation import error_in_isolation
from nnx_verify.engine.items import Test, as_test
from nnx_verify.engine.known import Symptom, symptoms
from nnx_verify.engine.options import Options
from nnx_verify.engine.recipes import Arguments, parse, recipe
from nnx_verify.engine.runtime import unmet
from nnx_verify.engine.search import FAILURES, Failure, Machine, smallest_failure
from nnx_verify.report.finding import Finding, Status

Body = Callable[..., None]


class Row:
    """One subject of a law that has several: its leading arguments, and what it alone needs."""

    def __init__(
        self,
        *strategies: st.SearchStrategy[Any],
        needs: Sequence[str] = (),
        examples: int | None = None,
    ) -> None:
        self.strategies, self.needs, self.examples = strategies, needs, examples


def law(
    *strategies: st.SearchStrategy[Any],
    pinned: Sequence[Any] = (),
    examples: int = 20,
    needs: Sequence[str] = (),
    each: Mapping[str, Row] | Iterable[str] | None = None,
    machine: Machine | None = None,
) -> Callable[[Body], Test]:
    """Declare a law. Its docstring is its statement, and it fails by raising.

    Args:
        strategies: one per argument. They generate plain data, never modules.
        pinned: cases that always run; tuples if the law takes several arguments.
        examples: how many cases the default profile generates.
        needs: names from `flax_arrivals.toml`; a release before them skips the law.
        each: subjects, each checked and reported apart. A bare name is the first argument.
        machine: a state machine to search with, in place of strategies. The law replays it.
    """
    if each is None:
        rows: Mapping[str, Row] = {"": Row()}
    else:
        rows = each if isinstance(each, Mapping) else {name: Row(st.just(name)) for name in each}

    def declare(body: Body) -> Test:
        checks: dict[str, Check] = {}
        for subject, row in rows.items():
            checks[subject] = general = Law(
                id=id_of(body) + (f"[{subject}]" if subject else ""),
                body=body,
                strategies=(*row.strategies, *strategies),
                pinned=pinned,
                examples=row.examples or examples,
                needs=(*needs, *row.needs),
                machine=machine,
            )
            for symptom in general.symptoms:
                checks[f"{subject}@{symptom.bug}"] = PinnedBug(general, symptom)
        return as_test(checks, like=body)

    return declare


@dataclass(frozen=True)
class Law:
    id: str
    body: Body
    strategies: tuple[st.SearchStrategy[Any], ...]
    pinned: Sequence[Any]
    examples: int
    needs: tuple[str, ...]
    machine: Machine | None = None

    @property
    def statement(self) -> str:
        return statement_of(self.body)

    @cached_property
    def symptoms(self) -> list[Symptom]:
        return [s for s in symptoms() if any(matches(self.id, pattern) for pattern in s.laws)]

    @property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.body).parameters)

    def misfit(self, case: str) -> str | None:
        """Why a recipe is not a case of this law, if so."""
        try:
            fits = set(parse(case)) == set(self.parameters)
        except Exception as error:
            return str(error)
        return None if fits else f"it takes {', '.join(self.parameters) or 'no arguments'}"

    def error_on(self, arguments: Arguments) -> BaseException | None:
        return error_in_isolation(lambda: self.body(**arguments))

    def run(self, options: Options) -> Finding:
        if reason := unmet(self.needs):
            return Finding(self.id, "skipped", reason, self.statement)
        trial = Trial(self)
        if failure := trial.search(options):
            return self.finding(self.id, "failed", failure)
        excuses = f"Some cases show a known failure: {', '.join(sorted(trial.excused))}."
        detail = f"{self.statement}\n{excuses}" if trial.excused else self.statement
        if not trial.held:
            detail = f"Every case shows a known failure: {', '.join(sorted(trial.excused))}."
        return Finding(self.id, "passed" if trial.held else "known", detail, self.statement)

    def finding(
        self, id: str, status: Status, failure: Failure[Arguments], symptom: Symptom | None = None
    ) -> Finding:
        case = recipe(failure.case)
        detail = explain(self.statement, case, failure.error, replay_command(self.id, case))
        if symptom and status == "known":
            link = f" ({symptom.link})" if symptom.link else ""
            detail = f"Known failure {symptom.bug}: {symptom.summary}{link}\n{detail}"
        return Finding(id, status, detail, self.statement, case, symptom.bug if symptom else None)


class Trial:
    """One run of a law over its cases, setting aside those that show a known failure."""

    def __init__(self, law: Law) -> None:
        self.law = law
        self.held = False
        self.excused: set[str] = set()
        self.settled: set[str] = set()

    def search(self, options: Options) -> Failure[Arguments] | None:
        law, names = self.law, self.law.parameters
        if options.case is not None or not names:
            return self.first_failure([parse(options.case or "")])
        rows = [case if len(names) > 1 else (case,) for case in law.pinned]
        generated = st.tuples(*law.strategies).map(lambda row: dict(zip(names, row, strict=True)))
        return smallest_failure(
            self.judge,
            law.machine or generated,
            name=law.id,
            examples=law.examples,
            options=options,
        ) or self.first_failure(dict(zip(names, row, strict=True)) for row in rows)

    def first_failure(self, cases: Iterable[Arguments]) -> Failure[Arguments] | None:
        for case in cases:
            try:
                self.judge(case)
            except FAILURES as error:
                return Failure(case, error)
        return None

    def judge(self, arguments: Arguments) -> None:
        if (key := repr(arguments)) in self.settled:
            return
        error = self.law.error_on(arguments)
        if error is None:
            self.held = True
        elif not any(self.excuses(symptom, arguments, error) for symptom in self.law.symptoms):
            raise error
        self.settled.add(key)

    def excuses(self, symptom: Symptom, arguments: Arguments, error: BaseException) -> bool:
        """A bug excuses a case only while its own smallest case still fails."""
        if not symptom.explains(arguments, error):
            return False
        if symptom.bug not in self.excused and self.law.error_on(parse(symptom.case)) is None:
            return False
        self.excused.add(symptom.bug)
        return True


@dataclass(frozen=True)
class PinnedBug:
    """The smallest case of a known failure, which shows whether the bug is still there."""

    law: Law
    symptom: Symptom

    @property
    def id(self) -> str:
        return f"{self.law.id}@{self.symptom.bug}"

    @property
    def statement(self) -> str:
        return self.law.statement

    def run(self, options: Options) -> Finding:
        law, symptom = self.law, self.symptom
        status: Status = "skipped"
        if not (detail := unmet([*law.needs, *symptom.needs])):
            case = parse(symptom.case)
            if error := law.error_on(case):
                # On older releases another known bug may strike the same case first.
                causes = (s for s in [symptom, *law.symptoms] if s.explains(case, error))
                cause = next(causes, None)
                status = "known" if cause else "failed"
                return law.finding(self.id, status, Failure(case, error), cause or symptom)
            status = "passed"
            detail = f"{'Fixed' if symptom.expected_here else 'Not present'}: {symptom.summary}"
        return Finding(self.id, status, detail, self.statement, symptom.case, symptom.bug)
