"""`@law` and `@observation`, which turn a function into a pytest test."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from hypothesis import strategies as st

from nnx_verify.engine.check import Check, id_of
from nnx_verify.engine.law import Law, PinnedBug
from nnx_verify.engine.observation import Observation
from nnx_verify.engine.search import Machine
from nnx_verify.plugin.items import Test, as_test
from nnx_verify.report.finding import Impact
from nnx_verify.strategies.rows import Row

Body = Callable[..., Any]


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
                subject=subject,
            )
            for symptom in general.symptoms:
                checks[f"{subject}@{symptom.bug}"] = PinnedBug(general, symptom)
        return as_test(checks, like=body)

    return declare


def observation(
    cases: Sequence[Any] = ((),), *, impact: Impact = "silent", needs: Sequence[str] = ()
) -> Callable[[Body], Test]:
    """Declare an observation: a function from a case to named facts. It never fails a run.

    It runs under the release's own defaults, since those are among the things that change.

    Args:
        cases: fixed plain data, smallest first; tuples if the function takes several arguments.
        impact: what a change does to users: "silent", "loud" or "minor".
        needs: names from `flax_arrivals.toml`; a release before them skips the observation.
    """

    def declare(body: Body) -> Test:
        names = list(inspect.signature(body).parameters)
        rows = [(case,) if len(names) == 1 else case for case in cases]
        arguments = [dict(zip(names, row, strict=True)) for row in rows]
        return as_test({"": Observation(id_of(body), body, arguments, impact, needs)}, like=body)

    return declare
