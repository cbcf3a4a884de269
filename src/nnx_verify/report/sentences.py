"""Puts an observation's changes into a few lines, one for each way in which values changed."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import Any, get_args

from nnx_verify.report.changes import largest_gap, same
from nnx_verify.report.model import Change, ChangeKind

MOST_GROUPS = 12
MOST_GONE = 60  # what is gone breaks programs, so it gets more room than the rest
MOST_NAMES = 6


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listing(names: Iterable[str], most: int = MOST_NAMES) -> str:
    distinct = list(dict.fromkeys(names))
    rest = f" and {len(distinct) - most} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + rest


def describe(changes: list[Change]) -> str:
    by_way: dict[tuple[int, str], list[Change]] = defaultdict(list)
    for change in changes:
        values = json.dumps([change.before, change.after]) if change.kind == "altered" else ""
        by_way[get_args(ChangeKind).index(change.kind), values].append(change)
    groups = [by_way[way] for way in sorted(by_way, key=lambda way: way[0])]
    altered = [group for group in groups if group[0].kind == "altered"]
    told = [group for group in groups if group[0].kind not in ("altered", "new")]
    lines = _sentences(told + altered[:MOST_GROUPS])
    if rest := [change.aspect for group in altered[MOST_GROUPS:] for change in group]:
        lines.append(f"Also altered: {listing(_joined(rest), MOST_GONE)}.")
    for group in groups:
        if group[0].kind == "new":  # nothing relied on these, so they need no case but alone
            lines += [_sentence(group)] if lines else _sentences([group])
    return "\n".join(lines)


def _sentences(groups: list[list[Change]]) -> list[str]:
    lines = []
    for case, neighbours in groupby(groups, key=lambda group: group[0].case):
        sentences = list(map(_sentence, neighbours))
        which = f" of these {len(sentences)}" if len(sentences) > 1 else ""
        lines += sentences + [f"  Smallest case{which}: {case}"] * bool(case)
    return lines


def show(value: Any, start: int = 0) -> str:
    """A value on one line. Of a long list, a few entries from `start` on."""
    if isinstance(value, float):
        return f"{value:.6g}"
    if not isinstance(value, list):
        return str(value) if value != "" else "''"
    most = 4 if any(isinstance(each, float) for each in value) else 12
    start = start if start >= most else 0
    entries = ["..."] * (start > 0) + [show(each) for each in value[start : start + most]]
    return f"[{', '.join(entries + ['...'] * (len(value) > start + most))}]"


def _sentence(group: list[Change]) -> str:
    first = group[0]
    aspects = [change.aspect for change in group]
    match first.kind:
        case "gone":
            names = _outermost(aspects)
            text = f"{listing(_joined(names), MOST_GONE)} {'is' if len(names) == 1 else 'are'} gone"
        case "new":
            text = f"New: {listing(_joined(_outermost(aspects)), 2 * MOST_NAMES)}"
        case "renamed":
            pairs = (f"{change.aspect} -> {change.renamed_to}" for change in group)
            text = f"Gone, with the same value under a new name: {listing(pairs)}"
        case "numbers":
            gap = max(largest_gap(change.before, change.after) for change in group)
            extent = f", by up to {gap:.3g}" if gap else ""
            text = f"Other numbers{extent}. {first.aspect}: {_before_after(first)}"
        case "altered":
            text = f"{listing(aspects)}: {_before_after(first)}"
    cases = len({change.case for change in group})
    if cases > 1 or (len(group) > 1 and first.kind == "numbers"):
        text += f" ({count(len(group), 'value')} in {count(cases, 'case')})"
    return f"{text}."


def _before_after(change: Change) -> str:
    start = 0
    if isinstance(change.before, list) and isinstance(change.after, list):
        pairs = list(zip(change.before, change.after, strict=False))
        start = next((index for index, pair in enumerate(pairs) if not same(*pair)), len(pairs))
    before, after = show(change.before, start), show(change.after, start)
    if before == after:  # such as 1 and "1"
        before, after = repr(change.before), repr(change.after)
    return f"was {before}, now {after}"


def _outermost(aspects: list[str]) -> list[str]:
    """The names that are not part of another, shallowest first: `A` speaks for `A(x)` and `A.b`."""
    present = dict.fromkeys(aspects)
    parents = {
        name: [name[: mark.start()] for mark in re.finditer(r"[.(]", name)] for name in present
    }
    names = [name for name in present if not any(parent in present for parent in parents[name])]
    return sorted(names, key=lambda name: len(parents[name]))


def _joined(names: list[str]) -> list[str]:
    """`f(a)` and `f(b)` as `f(a, b)`."""
    parts: dict[str, list[str]] = defaultdict(list)
    for name in dict.fromkeys(names):
        match = re.fullmatch(r"([\w.]+)\((\w+)\)", name)
        parts[match[1] if match else name] += [match[2]] if match else []
    return [f"{head}({', '.join(inner)})" if inner else head for head, inner in parts.items()]
