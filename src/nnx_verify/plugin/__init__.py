"""All that knows pytest. This module has the options, and loads the recorder.

It loads in every project, so it imports neither JAX nor Hypothesis.
"""

import os
from collections.abc import Generator
from importlib.util import find_spec
from typing import Any

import pytest

from nnx_verify.engine.startup import share_the_gpu, use_own_settings
from nnx_verify.options import PROFILES
from nnx_verify.plugin.items import check_of
from nnx_verify.report.text import encodable, matches

pytest_plugins = ["nnx_verify.plugin.recorder"]


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("nnx-verify").addoption
    add("--nnx-profile", choices=list(PROFILES), default="default", help="how hard to search")
    add("--nnx-seed", type=int, metavar="N", help="generate other cases, the same for each N")
    add("--nnx-no-shrink", action="store_true", help="report the first failing case as it is")
    add(
        "--nnx-law",
        action="append",
        default=[],
        metavar="PATTERN",
        help="run only the laws with this id; * matches anything (repeatable)",
    )
    add("--nnx-case", metavar="RECIPE", help="replay this case of the one selected law")
    add(
        "--nnx-flax-config",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a Flax config flag for the whole run (repeatable)",
    )
    add(
        "--nnx-subjects",
        metavar="FILE.py",
        help="the Subjects for `--pyargs nnx_verify.plugin.subjects_suite` to check and observe",
    )
    add("--nnx-save-state", metavar="DIR", help="save each subject's state and outputs in DIR")
    add("--nnx-load-state", metavar="DIR", help="check that the state saved in DIR restores here")


def pytest_configure(config: pytest.Config) -> None:
    if config.option.nnx_case is not None and not config.option.nnx_law:
        raise pytest.UsageError("--nnx-case needs --nnx-law to say whose case it is")
    if config.option.nnx_subjects:
        os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
        if int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)) > 1:
            share_the_gpu()
    elif any(argument.startswith("nnx_verify.properties") for argument in config.args):
        use_own_settings()  # with --pyargs, the suite's conftest.py comes after the import below
    if config.option.nnx_flax_config:
        from nnx_verify.flax_api import set_flax_flags

        try:
            set_flax_flags(config.option.nnx_flax_config)
        except ValueError as error:
            raise pytest.UsageError(str(error)) from error


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    """A TPU serves one process at a time."""
    if not (config.option.nnx_subjects or config.option.nnx_record):
        return None
    platforms = os.environ.get("JAX_PLATFORMS") or ("tpu" if config.option.nnx_subjects else "")
    return 1 if "tpu" in platforms and find_spec("libtpu") else None


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if patterns := config.option.nnx_law:
        ids = {item: check.id for item in items if (check := check_of(item))}
        chosen = {item for item in ids if any(matches(ids[item], p) for p in patterns)}
        config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
        items[:] = [item for item in items if item in chosen]
    if config.option.nnx_case is not None:
        from nnx_verify.engine.law import Law

        for check in map(check_of, items):
            if isinstance(check, Law) and (misfit := check.misfit(config.option.nnx_case)):
                raise pytest.UsageError(f"--nnx-case is not a case of {check.id}: {misfit}")


def pytest_collection_finish(session: pytest.Session) -> None:
    """Tell each subject's checks that they will run, and under which test."""
    for item in session.items:
        if select := getattr(check_of(item), "select", None):
            _, _, test = item.nodeid.partition("::")
            select(f"{os.path.relpath(item.path, session.config.invocation_params.dir)}::{test}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, Any]:
    report = yield
    return _sendable(report) if check_of(item) else report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, Any]:
    report = yield
    is_ours = collector.config.option.nnx_record or collector.config.option.nnx_subjects
    return _sendable(report) if is_ours else report


def _sendable(report: Any) -> Any:
    """A worker dies if it has to send a lone surrogate."""
    if report.failed and (text := encodable(report.longreprtext)) != report.longreprtext:
        report.longrepr = text
    return report
