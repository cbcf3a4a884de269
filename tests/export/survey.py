"""A pytest plugin that exports many checks at once, and records what each does in the suite.

It takes every known failure and one check of each module, or with --every one case of every check.
"""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from random import Random

import jax
import pytest

from nnx_verify.engine.law import Law, PinnedBug
from nnx_verify.engine.observation import Observation
from nnx_verify.engine.recipes import recipe
from nnx_verify.engine.runtime import unmet
from nnx_verify.export.exporting import error_of, script_of
from nnx_verify.export.order import Order
from nnx_verify.options import Options
from nnx_verify.plugin.items import check_of


def pytest_addoption(parser):
    parser.addoption("--into", type=Path)
    parser.addoption("--every", action="store_true")


@pytest.hookimpl(trylast=True)
def pytest_collection_finish(session):
    checks = list(filter(has_a_case, map(check_of, session.items)))
    folder, verdicts = session.config.option.into, {}
    folder.mkdir(exist_ok=True)
    for check in checks if session.config.option.every else sample(checks):
        name = "test_" + re.sub(r"\W", "_", check.id)[:200]
        name += "_" * sum(
            other.lower().rstrip("_") == name.lower().rstrip("_") for other in verdicts
        )
        try:
            text, verdicts[name] = exported(check)
            (folder / f"{name}.py").write_text(text, "utf-8")
        except Exception as error:
            verdicts[name] = f"not exported: {error!r}"
    (folder / "verdicts.json").write_text(json.dumps(verdicts))


def sample(checks):
    by_module = defaultdict(list)
    for check in checks:
        by_module[check.id if "@" in check.id else check.id.partition(".")[0]].append(check)
    return [Random(name).choice(group) for name, group in by_module.items()]


def exported(check):
    """The shortest form of the file, with no trial to fall back on, and the suite's verdict."""
    order = Order(check.id, some_case(check) if isinstance(check, Law) else None)
    if isinstance(check, Observation):
        check = replace(check, cases=check.cases[-1:])
    script = script_of(check, order, Options())
    if unmet(script.needs):
        return script.text(pruned=True), "skipped"
    error = error_of(script.original)
    if "tracer" in str(error).lower():  # a leaked one would change the errors that follow
        jax.clear_caches()
    return script.text(pruned=True), type(error).__name__ if error else "passed"


def has_a_case(check):
    if isinstance(check, Observation):
        return bool(check.cases) and not unmet(check.needs)
    return isinstance(check, PinnedBug) or (isinstance(check, Law) and not unmet(check.needs))


def some_case(law):
    """A generated case that is not the simplest, found without running the law."""

    cases = []
    with suppress(Exception):
        replace(law, examples=2).search(cases.append, Options())
    return recipe(cases[:2][-1])
