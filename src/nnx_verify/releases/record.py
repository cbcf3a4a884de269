"""Turns the recorder's events into findings. Whatever did not report is never a pass."""

from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from nnx_verify.report.finding import Finding


@dataclass
class Record:
    versions: dict[str, str | None] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    shard: tuple[int, int] | None = None
    plan: dict[str, list[str]] = field(default_factory=dict)  # pytest's node id -> id, statement
    not_run: list[str] = field(default_factory=list)
    running: set[str] = field(default_factory=set)
    verdicts: dict[str, Finding] = field(default_factory=dict)  # by node id
    collection_errors: dict[str, str] = field(default_factory=dict)
    no_verdict: set[str] = field(default_factory=set)  # ids
    workers_differ: bool = False
    wrong_flax: str | None = None

    def add(self, event: dict[str, Any]) -> None:
        node = event.get("node", "")
        match event["event"]:
            case "environment":
                self.versions, self.settings = event["versions"], event["settings"]
                self.shard = event["shard"] and tuple(event["shard"])
            case "plan":
                self.workers_differ |= bool(self.plan) and any(
                    self.versions[name] != event["versions"][name] for name in ("flax", "jax")
                )
                self.wrong_flax = self.wrong_flax or event["wrong_flax"]
                self.plan, self.not_run = event["checks"], event["not_run"]
                self.versions = event["versions"]  # a remote worker's, not the controller's
            case "collection_error":
                id = f"collection.{PurePosixPath(node).stem or 'suite'}"
                self.collection_errors[id] = event["reason"]
                self.no_verdict.add(id)
            case "started":
                self.running.add(node)
            case "finding":
                self._settle(node, Finding(**event["finding"]))
            case "no_verdict" if event["failed"] or node in self.plan:
                self.fail(node, event["reason"])
            case "no_verdict":  # a test that is not ours, and did not fail
                self.running.discard(node)
            case "died":
                self.fail(node, death(f"after {event['seconds']:.0f} s in this check"))

    def fail(self, node: str, reason: str) -> None:
        id, statement = self.plan.get(node, [node, ""])
        self.no_verdict.add(id)
        self._settle(node, Finding(id, "failed", f"{statement}\n{reason}".strip(), statement))

    def _settle(self, node: str, finding: Finding) -> None:
        self.running.discard(node)
        if node not in self.verdicts or self.verdicts[node].status != "failed":
            self.verdicts[node] = finding

    @property
    def unreported(self) -> list[str]:
        return [id for node, (id, _) in self.plan.items() if node not in self.verdicts]

    @property
    def findings(self) -> list[Finding]:
        broken = [
            Finding(
                id,
                "failed",
                f"This part of the suite did not load, so none of its checks ran.\n{reason}",
            )
            for id, reason in self.collection_errors.items()
        ]
        # Should two items share an id, a failure comes last and stands.
        ordered = sorted([*self.verdicts.values(), *broken], key=lambda f: f.status == "failed")
        by_id = {finding.id: finding for finding in ordered}
        return [by_id[id] for id in sorted(by_id)]


def death(when: str) -> str:
    return (
        f"No verdict: the worker died {when}. It crashed, was killed, or hung past the time "
        "limit, which `-- --timeout SECONDS` sets."
    )
