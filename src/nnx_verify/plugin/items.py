"""Checks as pytest items."""

from collections.abc import Callable, Mapping
from typing import Any

import pytest

from nnx_verify.engine.check import Check
from nnx_verify.engine.startup import CannotStart, start_jax
from nnx_verify.options import Options
from nnx_verify.report.finding import Finding
from nnx_verify.report.text import encodable

Test = Callable[..., None]
FINDING = pytest.StashKey[Finding]()


def as_test(checks: Mapping[str, Check], like: Callable[..., Any] | None = None) -> Test:
    """One pytest function with an item per check. A check labelled "" keeps the bare name."""

    def test(nnx_check: Check, request: pytest.FixtureRequest) -> None:
        try:
            start_jax()
        except CannotStart as error:
            request.session.shouldfail = "JAX cannot start"
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        finding = request.node.stash[FINDING] = nnx_check.run(options_of(request.config))
        detail = encodable(finding.detail)
        if finding.status == "failed":
            pytest.fail(detail, pytrace=False)
        if finding.status == "known":
            pytest.xfail(detail.partition("\n")[0])
        if finding.status == "skipped":
            pytest.skip(detail)

    cases = [pytest.param(c, id=label or pytest.HIDDEN_PARAM) for label, c in checks.items()]
    pytest.mark.parametrize("nnx_check", cases)(test)
    vars(test)["checks"] = list(checks.values())
    if like is not None:
        test.__name__, test.__doc__, test.__module__ = like.__name__, like.__doc__, like.__module__
    return test


def checks_of(test: Test) -> list[Any]:
    """The checks behind a test function that `as_test` made."""
    return list(vars(test)["checks"])


def check_of(item: pytest.Item) -> Check | None:
    """The law or observation that an item runs, or None for anyone else's test."""
    callspec = getattr(item, "callspec", None)
    return callspec.params.get("nnx_check") if callspec else None


def options_of(config: pytest.Config) -> Options:
    return Options(
        profile=config.getoption("nnx_profile", "default"),
        seed=config.getoption("nnx_seed", None),
        shrink=not config.getoption("nnx_no_shrink", False),
        case=config.getoption("nnx_case", None),
    )
