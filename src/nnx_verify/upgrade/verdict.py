"""Runs the command as often as it takes to name every line to edit."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from nnx_verify.releases.errors import TargetError
from nnx_verify.releases.processes import tail
from nnx_verify.report.changelog import FlaxChange
from nnx_verify.report.model import Diff, Environment
from nnx_verify.report.sentences import listing
from nnx_verify.upgrade.breaks import breaks, probes, repairs
from nnx_verify.upgrade.checkpoints import saves
from nnx_verify.upgrade.edits import Edit, findings
from nnx_verify.upgrade.gaps import Noise, pairs
from nnx_verify.upgrade.partings import partings
from nnx_verify.upgrade.runs import Recording, Side
from nnx_verify.upgrade.sharing import sharing_that_matters


def verdict(old: Side, new: Side, changes: Sequence[FlaxChange]) -> Diff:
    project = old.workspace.project
    old, new = (replace(side, watch=[each.id for each in changes]) for side in (old, new))
    before = old.run("running the command")
    require_baseline(old, before)
    after = new.run("running the command")
    require_right_flax(new, after)
    planned = repairs(before, project) if after.status else []
    rerun = partial(new.run, repair=planned, probe=probes(before, project) if after.status else [])
    if after.status:
        after = rerun("running it again, past what is known to raise")
    edits, after = sharing_that_matters(
        before, after, lambda places: rerun("trying copies of shared Variables", unshare=places)
    )
    noise = Noise()
    if any(partings(pairs(before, after, noise))):
        again = old.run("measuring its own noise", nudge=True)
        noise = Noise(before, old.run("measuring its own noise") if again.status else again)
    parted = [*partings(pairs(before, after, noise))]
    edits += [*parted, *breaks(before, after, planned, parted=bool(parted))]
    saved = list(saves(before, after))
    edits += [each for each in saved if isinstance(each, Edit)]
    usual = {(event.name, event.line) for event in before.of("warning")}
    for event in after.of("warning"):
        if (event.name, event.line) not in usual:
            edits.append(Edit(f"warning[{event.name[:40]}]", "deprecated", event, event.name))
    notes = [each for each in saved if isinstance(each, str)]
    if noise.unsteady:
        lines = listing(sorted(noise.unsteady))
        notes.append(f"Not compared, as they differ between two runs of {old.target}: {lines}.")
    for trouble in {x.name: x for x in [*before.of("trouble"), *after.of("trouble")]}.values():
        notes.append(f"Not compared, as it could not be recorded: {trouble.line} ({trouble.name}).")
    if after.status:
        notes.append("The new release did not reach the end. Run this again after the edits.")
    found, causes = findings(edits, changes, project)
    return Diff(
        environment(old, before),
        environment(new, after),
        found,
        causes=causes,
        compared=len({event.place for event in before.calls}),
        command=shlex.join(old.command),
        notes=notes,
    )


def require_baseline(side: Side, run: Recording) -> None:
    require_right_flax(side, run)
    if run.status:
        raise TargetError(
            f"The command already fails under {side.target}, with status {run.status}, so there "
            f"is nothing to compare with.\n{tail(run.output)}"
        )
    if not any(event.kind != "read" and not event.name.startswith("jax.") for event in run.calls):
        raise TargetError(
            f"The command never used NNX under {side.target}, so nothing was compared. It must "
            "run the `python` that is on PATH, without -E, -I or -S."
        )


def require_right_flax(side: Side, run: Recording) -> None:
    for trouble in (each for each in run.of("trouble") if not each.place):
        raise TargetError(f"Nothing can be recorded under {side.target}: {trouble.name}")
    for start in run.of("start"):
        found = json.loads(start.text)
        if Path(found["file"]).resolve() != side.flax:
            raise TargetError(
                f"The command imported Flax {found['flax']} from {Path(found['file']).parent}, "
                f"which is not {side.target}. Start it with plain `python` or `pytest`, and keep "
                "other copies of Flax off PYTHONPATH."
            )


def environment(side: Side, run: Recording) -> Environment:
    return replace(side.environment, flax=run.versions.get("flax", side.environment.flax))
