import pkgutil
import re
from importlib import import_module

import pytest

from nnx_verify import properties
from nnx_verify.engine.law import Law, PinnedBug
from nnx_verify.engine.runner import verdict_on
from nnx_verify.engine.runtime import unmet
from nnx_verify.options import Options
from nnx_verify.plugin.items import checks_of


def every_check():
    return [
        check
        for found in pkgutil.walk_packages(properties.__path__, f"{properties.__name__}.")
        for name, value in vars(import_module(found.name)).items()
        if name.startswith("test_") and callable(value)
        for check in checks_of(value)
    ]


@pytest.fixture(scope="session")
def checks():
    return every_check()


def pytest_generate_tests(metafunc):
    if "pinned_bug" in metafunc.fixturenames:
        pinned = [c for c in every_check() if isinstance(c, PinnedBug) and c.symptom.expected_here]
        pinned = [c for c in pinned if not unmet(c.needs)]
        metafunc.parametrize("pinned_bug", pinned, ids=lambda check: check.id)


@pytest.fixture
def assert_rejects():
    """A law fails by an assertion of its own that tells of the fault. A typo would not do."""

    def check(test, message, subject="", case=None):
        (law,) = (c for c in checks_of(test) if isinstance(c, Law) and c.subject == subject)
        failure = verdict_on(law, Options(shrink=False, case=case)).failure
        assert failure, f"{law.id} did not fail"
        if not isinstance(failure.error, AssertionError):
            raise failure.error
        assert re.search(message, str(failure.error), re.DOTALL), str(failure.error)

    return check
