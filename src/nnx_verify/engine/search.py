"""The search for the smallest case that a test rejects."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from zlib import crc32

import pytest
from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test
from hypothesis.strategies import SearchStrategy

from nnx_verify.engine import dealer
from nnx_verify.engine.runtime import law_conditions
from nnx_verify.options import EXPLORING, PROFILES, Options

Case = TypeVar("Case")
# A state machine that checks as it goes, and hands a failing history to the test it is given.
Machine = Callable[[Callable[[Any], None]], RuleBasedStateMachine]
STEPS = 12
# `pytest.raises` reports a missing error with an exception outside the usual family.
FAILURES = (Exception, pytest.fail.Exception)


@dataclass(frozen=True)
class Failure(Generic[Case]):
    case: Case
    error: BaseException


class ShrunkEnough(BaseException):
    """Ends shrinking by a count, not a clock, so that the verdict repeats."""


def smallest_failure(
    test: Callable[[Case], object],
    cases: SearchStrategy[Case] | Machine,
    *,
    name: str,
    examples: int,
    options: Options,
) -> Failure[Case] | None:
    """Search `cases`. Those tried depend only on `name`, the profile and the seed."""
    profile = PROFILES[options.profile]
    failures: list[Failure[Case]] = []
    shrinks_left = 60 + 8 * examples if options.shrink else 0

    def attempt(case: Case) -> None:
        nonlocal shrinks_left
        shrinks_left -= bool(failures)
        try:
            test(case)
        except FAILURES as error:
            failures[:] = [Failure(case, error)]
            if shrinks_left > 0:
                raise AssertionError from None  # any failure is one bug, for the shrinker
        if failures and shrinks_left <= 0:
            raise ShrunkEnough

    fresh = options.seed is None and profile.explores
    number = secrets.randbits(32) if fresh else crc32(f"{name} {options.seed or 0}".encode())
    configured = settings(
        settings.get_profile("default"),
        backend="hypothesis" if profile.explores else dealer.BACKEND,
        max_examples=profile.examples(examples),
        phases=[Phase.generate, Phase.shrink],
        stateful_step_count=STEPS,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    context = copy_context()
    context.run(dealer.SEED.set, number)
    context.run(dealer.EXAMPLES.set, profile.examples(examples))
    context.run(EXPLORING.set, profile.explores)
    try:
        with suppress(ShrunkEnough):
            if isinstance(cases, SearchStrategy):
                context.run(seed(number)(configured(given(cases)(attempt))))
            else:
                factory: Any = lambda: cases(attempt)  # noqa: E731
                machine = seed(number)(factory)
                with law_conditions():
                    context.run(run_state_machine_as_test, machine, settings=configured)
    except Exception:
        if not failures:
            raise
    return failures[0] if failures else None
