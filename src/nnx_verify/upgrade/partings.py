"""Where two runs first part. A call whose inputs differ already is no cause."""

import math
from collections.abc import Iterator

from nnx_verify.recording.plan import RANDOM
from nnx_verify.upgrade.edits import Edit
from nnx_verify.upgrade.gaps import Pair


def values(gaps: dict[str, float]) -> list[str]:
    return [path for path in gaps if path != RANDOM]


def differs(pair: Pair) -> bool:
    if pair.new.threaded and (pair.inputs or RANDOM in pair.new.inputs):
        return False  # threads may share out their work, and their keys, in any order
    return bool(pair.outputs or (values(pair.state) and not pair.new.threaded))


def is_result(pair: Pair) -> bool:
    """Whether a call shows what a model computes, unlike a key that is drawn to build one."""
    return bool(pair.new.outputs and pair.new.visit and not pair.new.name.startswith("nnx.Rng"))


def hidden_change(pair: Pair) -> str:
    """What a call did differently, in ways that need not show in any value."""
    old, new = pair.old, pair.new
    if new.kind == "function" and old.shares and not new.shares:
        return "copies"
    if new.kind == "build" and new.name.startswith("nnx.") and new.visit and not new.threaded:
        has_other_keys = RANDOM in pair.state and not (pair.inputs or values(pair.state))
        return "streams" if old.draws != new.draws or has_other_keys else ""
    return ""


def causes(pairs: list[Pair]) -> Iterator[tuple[int, str]]:
    """The position of each call that differs for no earlier reason, and in what way."""
    latest: dict[str, int] = {}  # when each lane's last cause started
    for position, pair in enumerate(pairs):
        event = pair.new
        # What a function closes over is not among its inputs.
        is_closed = event.kind in ("build", "method") or (event.state and event.kind != "read")
        if latest.get(event.lane, 0) >= event.started > 0:
            continue  # the cause lies inside this call
        way = hidden_change(pair)
        if not way and differs(pair) and (not latest or (is_closed and not pair.inputs)):
            way = "inputs" if pair.inputs or event.kind in ("read", "save") else "values"
        if way:
            latest[event.lane] = event.started or 1
            yield position, way


def partings(pairs: list[Pair]) -> Iterator[Edit]:
    """The causes that the program's results show."""
    told: set[str] = set()
    for position, way in causes(pairs):
        pair, later = pairs[position], pairs[position:]
        has_results = any(map(is_result, later))
        shown = next((x for x in later if differs(x) and (x.outputs or not has_results)), None)
        if not shown:
            continue
        name = pair.new.name
        if way in ("copies", "streams"):
            what = "draws other random keys" if way == "streams" else "now returns a copy"
            text = f"`{name}` {what}. It shows at {shown.new.line}."
            yield Edit(f"{way}[{name}]", "silent", pair.new, text)
        else:
            seeds_differ = pair.old.partitionable != pair.new.partitionable
            id = "weights" if pair.new.kind == "build" else f"{way}[{name}]"
            id = "seeds" if seeds_differ and (not told or id == "weights") else id
            if not {id, "seeds"} & told:  # each later layer would say the same
                told.add(id)
                yield Edit(id, "silent", pair.new, describe(pair))


def describe(pair: Pair) -> str:
    old, new = pair.old, pair.new
    part = "inputs" if pair.inputs else "outputs" if pair.outputs else "state"
    gaps = getattr(pair, part)
    path = max(values(gaps) or gaps, key=gaps.__getitem__)
    before, after = (getattr(each, part).get(path, ["nothing"])[0] for each in (old, new))
    where = path.removeprefix("result").strip("/") if part != "inputs" else path
    which = f"`{where}`" if where else "the result"
    if path == RANDOM:
        how = "its random streams hold other keys"
    elif before != after:
        how = f"{which} was {before}, and is now {after}"
    else:
        size = f", by {gaps[path]:.2g} times its usual size" * math.isfinite(gaps[path])
        how = f"{which} has other values{size}"
    when = f", at visit {new.visit} of this line" * (new.visit > 1)
    if part == "inputs" or new.kind in ("read", "save"):
        return f"The runs have parted before this{when}, outside any NNX call: {how}."
    return f"The runs first part here{when}. `{new.name}` gets the same inputs, but {how}."
