"""Streams a run to the command line, one JSON event a line. Does nothing unless asked.

Only the controller writes. What it needs from an xdist worker, which may be on another machine,
travels on the test reports.
"""

import json
import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pytest

from nnx_verify.plugin.imported import versions, wrong_flax
from nnx_verify.plugin.items import FINDING, check_of

# The options that decide which checks run, and on which cases.
SETTINGS = ("nnx-profile", "nnx-seed", "nnx-law", "nnx-case", "keyword", "markexpr", "deselect")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("nnx-verify").addoption(
        "--nnx-record", metavar="FILE", help="stream findings to FILE, for the nnx-verify command"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if path := config.getoption("nnx_record"):
        config.pluginmanager.register(Messenger())
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(Recorder(config, Path(path)))


def _flags(assignments: list[str]) -> list[str]:
    """In one spelling and order, so that equal settings compare equal."""
    values = dict(each.replace(" ", "").lower().partition("=")[::2] for each in assignments)
    return [f"{name}={value}" for name, value in sorted(values.items())]


class Messenger:
    """Runs where the checks run, and attaches the plan and each finding to the reports."""

    def __init__(self) -> None:
        self.checks: dict[pytest.Item, Any] = {}
        self.plan: dict[str, Any] | None = None
        self.wrong_flax: str | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        self.checks = {item: check for item in items if (check := check_of(item))}
        yield
        planned = {item: self.checks[item] for item in items if item in self.checks}
        self.wrong_flax = wrong_flax()
        self.plan = {
            "checks": {item.nodeid: [each.id, each.statement] for item, each in planned.items()},
            "not_run": [each.id for item, each in self.checks.items() if item not in planned],
            "versions": versions(),
            "wrong_flax": self.wrong_flax,
        }
        for plugin in config.pluginmanager.get_plugins():
            if isinstance(plugin, Recorder):
                plugin.write_plan(self.plan)

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self.wrong_flax:
            item.session.shouldfail = self.wrong_flax
            pytest.fail(self.wrong_flax, pytrace=False)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        report.nnx_plan, self.plan = self.plan, None  # once a worker is enough
        if report.when == "call" and FINDING in item.stash:
            report.nnx_finding = json.dumps(asdict(item.stash[FINDING]))
        return report


class Recorder:
    """Runs on the controller, and writes the events."""

    def __init__(self, config: pytest.Config, path: Path) -> None:
        self.config = config
        self.path = path
        self.started: dict[str, float] = {}
        self.collected_on: set[Any] = set()
        settings = {name: config.getoption(name.replace("-", "_"), None) for name in SETTINGS}
        settings["nnx-flax-config"] = _flags(config.getoption("nnx_flax_config"))
        shard = [config.getoption("group", None), config.getoption("splits", None)]
        self.write(
            "environment",
            versions=versions(),
            settings={name: value for name, value in settings.items() if value or value == 0},
            shard=shard if all(shard) else None,
        )

    def write(self, event: str, **fields: Any) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"event": event, **fields}, default=str) + "\n")

    def write_plan(self, plan: dict[str, Any]) -> None:
        self.write("plan", **plan)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.write("collection_error", node=report.nodeid, reason=report.longreprtext)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodeready(self, node: Any) -> None:
        """xdist may write to a worker before it hears of its death, and would then end the run."""
        send = node.sendcommand

        def send_if_alive(name: str, **arguments: Any) -> None:
            with suppress(OSError):  # the news follows, and with it the worker's checks move on
                send(name, **arguments)

        node.sendcommand = send_if_alive

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        self.collected_on.add(node)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        # Each replacement would die in the same import.
        if error and node not in self.collected_on:
            pytest.exit(f"a worker died while it loaded the suite: {error}")

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.started[nodeid] = time.monotonic()
        self.write("started", node=nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if plan := getattr(report, "nnx_plan", None):
            self.write_plan(plan)
        finding = json.loads(getattr(report, "nnx_finding", "null"))
        if finding and (finding["status"] == "failed" or not report.failed):
            self.write("finding", node=report.nodeid, finding=finding)
        elif report.when not in ("setup", "call", "teardown"):  # xdist reports a dead worker
            seconds = time.monotonic() - self.started.get(report.nodeid, time.monotonic())
            self.write("died", node=report.nodeid, seconds=seconds)
        elif report.when == "call" or not report.passed:
            reason = f"No verdict: pytest's {report.when} phase {report.outcome}."
            reason = f"{reason}\n{report.longreprtext}".strip()
            self.write("no_verdict", node=report.nodeid, reason=reason, failed=report.failed)
