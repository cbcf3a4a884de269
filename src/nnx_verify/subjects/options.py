"""The pytest options for a file of subjects. This imports neither JAX nor Hypothesis."""

import os

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("nnx-verify").addoption
    add(
        "--nnx-subjects",
        metavar="FILE.py",
        help="the Subjects for `--pyargs nnx_verify.subjects.suite` to check and observe",
    )
    add("--nnx-save-state", metavar="DIR", help="save each subject's state and outputs in DIR")
    add("--nnx-load-state", metavar="DIR", help="check that the state saved in DIR restores here")


def pytest_collection_finish(session: pytest.Session) -> None:
    """Tell each subject's checks that they will run, and under which test."""
    from nnx_verify.plugin import check_of  # the plugin loads this module

    for item in session.items:
        if select := getattr(check_of(item), "select", None):
            _, _, test = item.nodeid.partition("::")
            select(f"{os.path.relpath(item.path, session.config.invocation_params.dir)}::{test}")
