"""The one runner: it tries a law on its cases, and sets aside just what a known bug explains."""

import inspect
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import cache, reduce
from itertools import combinations
from pathlib import Path
from runpy import run_path
from typing import Any, Protocol

from nnx_verify.assertions import EXCUSE, CannotTell, Mismatch, NothingToCheck
from nnx_verify.engine.known_failures import Symptom
from nnx_verify.engine.recipes import Arguments, vocabulary
from nnx_verify.engine.search import FAILURES, Failure
from nnx_verify.options import Options
from nnx_verify.report.finding import Status

Judge = Callable[[Arguments], None]


class Runnable(Protocol):
    """What differs between a built-in law and a subject's."""

    @property
    def body(self) -> Callable[..., None]: ...

    @property
    def symptoms(self) -> list[Symptom]: ...

    def search(self, judge: Judge, options: Options) -> Failure[Arguments] | None:
        """Hand each case to `judge`, and return the smallest that it rejects."""

    def error_of(self, action: Callable[[], object]) -> BaseException | None:
        """Do `action` under the law's conditions, and return what it raises."""

    def still_shows(self, symptom: Symptom) -> bool:
        """Whether the bug's smallest case still fails. One that is half fixed excuses nothing."""


@dataclass
class Verdict:
    held: bool = False  # on some case, with no excuse
    failure: Failure[Arguments] | None = None
    excused: dict[str, tuple[Symptom, Failure[Arguments]]] = field(default_factory=dict)  # by bug
    doubt: str = ""  # why some case gave no verdict
    lack: str = ""  # why some case had nothing to check

    @property
    def status(self) -> Status:
        if self.failure:
            return "failed"
        if self.doubt or not (self.held or self.excused):
            return "skipped"
        return "passed" if self.held else "known"

    @property
    def reason_to_skip(self) -> str:
        return f"Cannot tell: {self.doubt}" if self.doubt else f"Nothing to check: {self.lack}"


def verdict_on(law: Runnable, options: Options) -> Verdict:
    verdict = Verdict()
    verdict.failure = law.search(lambda case: judge(law, case, verdict), options)
    return verdict


def judge(law: Runnable, case: Arguments, verdict: Verdict) -> None:
    """Raise what the law raises on this case, unless a known bug explains it."""
    attempt = Attempt(law, case, verdict)
    error = law.error_of(lambda: copy_context().run(attempt.run))
    if isinstance(error, CannotTell):
        verdict.doubt = str(error)
    elif isinstance(error, NothingToCheck):
        verdict.lack = str(error)
    elif error:
        attempt.set_aside(error)
    elif not attempt.was_excused:
        verdict.held = True


class Attempt:
    """One case of a law, with the known bugs that may strike it."""

    def __init__(self, law: Runnable, case: Arguments, verdict: Verdict) -> None:
        self.law, self.case, self.verdict = law, case, verdict
        self.was_excused = False

    def run(self) -> None:
        EXCUSE.set(self.is_predicted)
        self.law.body(**self.case)

    def value_of(self, expression: str, **names: Any) -> Any:
        return eval(expression, names_beside(self.law.body) | self.case | names)

    def suspects(self, having: Callable[[Symptom], object]) -> list[Symptom]:
        return [
            symptom
            for symptom in self.law.symptoms
            if having(symptom) and symptom.expected_here and self.value_of(symptom.when)
            if symptom.bug in self.verdict.excused or self.law.still_shows(symptom)
        ]

    def excuse(self, symptom: Symptom, error: BaseException) -> None:
        self.was_excused = True
        self.verdict.excused.setdefault(symptom.bug, (symptom, Failure(self.case, error)))

    def is_predicted(self, mismatch: Mismatch, expected: Any, fits: Callable[[Any], bool]) -> bool:
        """Whether some bugs, alone or one after another, give just the value that came."""

        def predict(expected: Any, symptom: Symptom) -> Any:
            return self.value_of(symptom.predicts or "", expected=expected)

        suspects = self.suspects(lambda symptom: symptom.predicts)
        for size in range(1, len(suspects) + 1):
            for together in combinations(suspects, size):
                try:
                    predicted = reduce(predict, together, expected)
                except FAILURES:
                    continue  # it is about another of the law's comparisons
                if fits(predicted):
                    for symptom in together:
                        self.excuse(symptom, mismatch)
                    return True
        return False

    def set_aside(self, error: BaseException) -> None:
        """Excuse a listed error, and check what it kept the law from checking."""
        causes: list[Symptom] = []
        self.law.error_of(lambda: causes.extend(self.suspects(lambda each: each.is_error(error))))
        if not causes:
            raise error

        def law(**changes: Any) -> None:
            if (other := self.case | changes) == self.case:
                raise error
            judge(self.law, other, self.verdict)

        def rest() -> None:
            EXCUSE.set(self.is_predicted)
            self.value_of(causes[0].rest or "", law=law)

        self.excuse(causes[0], error)
        if causes[0].rest and (remaining := self.law.error_of(lambda: copy_context().run(rest))):
            raise remaining


@cache
def names_beside(body: Callable[..., None]) -> dict[str, Any]:
    """What an expression may use: the specs, the law's own names, and its folder's predictions."""
    body = inspect.unwrap(body)
    file = Path(body.__code__.co_filename).with_name("predictions.py")
    return vocabulary() | body.__globals__ | (predictions_in(file) if file.exists() else {})


@cache
def predictions_in(file: Path) -> dict[str, Any]:
    """By path, since pytest gives the laws' packages other names in a checkout."""
    return run_path(str(file))
