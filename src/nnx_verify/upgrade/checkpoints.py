"""Whether what the old release saved with Orbax fits what the new one saves and restores."""

from collections.abc import Iterator

from nnx_verify.recording.plan import HELD_MODEL
from nnx_verify.report.sentences import listing
from nnx_verify.upgrade.edits import Edit
from nnx_verify.upgrade.gaps import aligned
from nnx_verify.upgrade.runs import Recording


def saves(old: Recording, new: Recording) -> Iterator[Edit | str]:
    """For each line that saves: an edit if its checkpoints no longer fit, or else a note."""
    unseen = dict.fromkeys(event.line for event in old.of("save"))
    for before, after in aligned(old, new):
        if after.kind == "save" and after.line in unseen:
            del unseen[after.line]
            then, now = (
                {path: each[0] for path, each in side.outputs.items() if HELD_MODEL not in path}
                for side in (before, after)
            )
            if then == now:
                yield f"Old checkpoints from {after.line} restore: no path, shape or type moved."
            else:
                text = f"Old checkpoints do not restore under the new release.\n{moves(then, now)}"
                yield Edit("checkpoint", "silent", after, text)
    for line in unseen:
        yield f"Checkpoints from {line} were not compared: the new release did not get there."


def moves(then: dict[str, str], now: dict[str, str]) -> str:
    def likeness(one: str, other: str) -> int:
        return len({*one.split("/")} & {*other.split("/")})

    gone, new = [path for path in then if path not in now], [p for p in now if p not in then]
    moved = {}
    for path in gone:
        if alike := [other for other in new if now[other] == then[path]]:
            moved[path] = max(alike, key=lambda other: likeness(path, other))
            new.remove(moved[path])
    lists = {
        "Moved": [f"{path} -> {other}" for path, other in moved.items()],
        "Gone": [path for path in gone if path not in moved],
        "New": new,
        "Retyped": [f"{p} ({then[p]} -> {now[p]})" for p in then if now.get(p, then[p]) != then[p]],
    }
    return "\n".join(f"{what}: {listing(paths, 12)}." for what, paths in lists.items() if paths)
