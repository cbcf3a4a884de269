"""What must be true of every built-in law, observation and known failure."""

import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest

from nnx_verify import properties
from nnx_verify.engine.known_failures import symptoms
from nnx_verify.engine.known_failures.page import page
from nnx_verify.engine.law import PinnedBug
from nnx_verify.engine.observation import Observation
from nnx_verify.engine.recipes import parse, recipe
from nnx_verify.options import Options
from nnx_verify.plugin.items import checks_of
from nnx_verify.report.text import matches

CHECKS = [
    check
    for found in pkgutil.walk_packages(properties.__path__, f"{properties.__name__}.")
    for name, value in vars(import_module(found.name)).items()
    if name.startswith("test_") and callable(value)
    for check in checks_of(value)
]


def test_ids_are_unique():
    ids = [check.id for check in CHECKS]
    assert len(set(ids)) == len(ids)


def test_each_statement_is_one_sentence():
    wordy = [
        c.id
        for c in CHECKS
        if not c.statement.endswith(".") or re.search(r"\w\. [A-Z]", c.statement)
    ]
    assert wordy == []


def test_each_known_failure_names_real_laws_and_a_case_that_reads_back():
    for symptom in symptoms():
        for pattern in symptom.laws if symptom.case is not None else ():
            assert any(matches(check.id, pattern) for check in CHECKS), (symptom.bug, pattern)
    for case in (check.case for check in CHECKS if isinstance(check, PinnedBug)):
        assert recipe(parse(recipe(case))) == recipe(case)


def test_the_page_of_known_failures_is_current():
    stored = Path(__file__).parents[2] / "docs" / "known-failures.md"
    assert stored.read_text("utf-8") == page(), (
        "python -m nnx_verify.engine.known_failures.page > it"
    )


@pytest.mark.parametrize(
    "check", [c for c in CHECKS if isinstance(c, Observation)], ids=lambda c: c.id
)
def test_each_observation_records_something_and_repeats(check):
    finding = check.run(Options())
    assert finding == check.run(Options())
    assert finding.status == "skipped" or any(finding.observed.values())
    assert not any("NameError" in str(facts) for facts in finding.observed.values())
