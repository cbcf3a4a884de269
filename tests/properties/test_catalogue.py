"""What must be true of every built-in law, observation and known failure."""

import copy
import pkgutil
import re
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import flax
import jax
import numpy as np
import optax
import pytest

from nnx_verify import properties
from nnx_verify.engine.check import matches
from nnx_verify.engine.known_failures import bugs, symptoms
from nnx_verify.engine.known_failures.page import page, unfixed
from nnx_verify.engine.law import PinnedBug
from nnx_verify.engine.observation import Observation
from nnx_verify.engine.recipes import parse, recipe
from nnx_verify.options import Options
from nnx_verify.plugin.items import checks_of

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


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", sorted(unfixed().keys() & {each.bug for each in symptoms() if each.expected_here})
)
def test_each_reproduction_shows_its_bug(name):
    names = {"copy": copy, "flax": flax, "jax": jax, "jnp": jax.numpy, "np": np, "optax": optax}
    names |= {"nnx": flax.nnx, "linen": flax.linen}
    with ThreadPoolExecutor(1) as thread:  # some leave their thread's stack or contexts damaged
        error = thread.submit(exec, bugs()[name]["reproduction"], names).exception()
    assert error is not None and not isinstance(error, NameError | SyntaxError | ImportError)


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
