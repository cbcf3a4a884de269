"""The lines that raise under the new release, whether it reached them or not."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from nnx_verify.recording.plan import Event
from nnx_verify.releases.processes import tail
from nnx_verify.upgrade.edits import Edit, source_at
from nnx_verify.upgrade.runs import Recording


def has_fallback(project: Path, place: str) -> bool:
    """Whether a line is written for several releases: under a short `try`, or a test for a name."""
    file, _, number = place.rpartition(":")
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse((project / file).read_bytes())):
            if isinstance(node, ast.Try) and node.handlers and len(node.body) <= 2:
                first, last = node.body[0], node.body[-1]
                is_plain = not any(hasattr(each, "body") for each in node.body)
                if is_plain and first.lineno <= int(number) <= (last.end_lineno or 0):
                    return True
    return any(word in source_at(project, place) for word in ("hasattr(", "getattr("))


def repairs(old: Recording, project: Path) -> list[str]:
    usages = [each for each in old.of("usage") if not has_fallback(project, each.place)]
    return sorted({f"{each.name} {each.place}" for each in usages})


def probes(old: Recording, project: Path) -> list[list[Any]]:
    used = {
        (each.name, each.place, each.line, *each.arguments)
        for each in old.of("name", "build", "method", "function")
        if each.name.startswith("nnx.") and not has_fallback(project, each.place)
    }
    return [[*each[:3], each[3:]] for each in sorted(used, key=str)]


def breaks(old: Recording, new: Recording, planned: list[str], *, parted: bool) -> Iterator[Edit]:
    """`new` ran with the planned repairs. Values that `parted` explain a failed assertion."""
    for event in new.of("refusal"):
        yield Edit(event.name, "raises", event, event.text)
    if not new.status:
        return
    reached = {(each.name, each.place) for each in [*new.of("usage", "name"), *new.calls]}
    unreached = [
        Edit(event.name, "raises", event, "The new release stops before this line.")
        for event in old.of("usage")
        if f"{event.name} {event.place}" in planned and (event.name, event.place) not in reached
    ]
    unreached += [
        Edit(f"missing[{event.name}]", "raises", event, event.text)
        for event in new.of("missing")
        if (event.name, event.place) not in reached
        if not any(each.place == event.place for each in [*new.of("refusal"), *old.of("usage")])
    ]
    yield from unreached
    usual = {(each.name, each.place) for each in old.of("error", "death")}
    deaths, errors = (
        [each for each in new.of(kind) if (each.name, each.place) not in usual]
        for kind in ("death", "error")
    )
    for event in deaths or errors[-1:]:
        is_told = any(edit.event.place == event.place for edit in unreached)
        if not (is_told or (parted and event.name == "AssertionError")):
            text = f"{event.name}: {event.text}"
            yield Edit(f"raises[{event.name}]", "raises", event, text)
    if not (deaths or errors or parted):
        text = f"The command now ends with status {new.status}.\n{tail(new.output, 12)}"
        yield Edit("fails", "raises", Event("death", ""), text)
