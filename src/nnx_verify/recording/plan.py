"""What a recorded run is told, and what it writes down."""

import json
import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

VARIABLE = "NNX_VERIFY_PLAN"  # holds the path of the plan
HELD_MODEL = "_nnx_verify_model"  # where a repaired Optimizer keeps its model
RANDOM = "random streams"  # one entry for them all, since their paths differ between releases

# An array's type, its size, and a few weighted sums. Only the type, if it has no values to compare.
Fingerprint = list[Any]
Summary = dict[str, Fingerprint]
Kind = Literal[
    "start",  # NNX was imported
    "build", "method", "function", "transformed", "read", "save",  # these have values
    "name",  # of `nnx`, looked up
    "missing",  # a name or an argument that this release lacks
    "usage",  # of something that a listed change affects
    "refusal",  # of such a usage
    "warning",
    "trouble",  # of the recorder itself
    "error",  # on its way through a recorded call
    "death",  # of the program or of a test
]  # fmt: skip


@dataclass(frozen=True)
class Plan:
    root: str  # the run's copy of the project
    log: str
    packages: str = ""  # where the project itself is installed
    links: dict[str, str] = field(default_factory=dict)  # a large file, and the original
    flags: list[str] = field(default_factory=list)  # Flax's, as NAME=VALUE
    watch: list[str] = field(default_factory=list)  # ids of the changes between the releases
    nudge: bool = False  # move new weights by a rounding error, to see how far that carries
    repair: list[str] = field(default_factory=list)  # usages, as "change place"
    unshare: list[str] = field(default_factory=list)  # places whose result is to be copied
    probe: list[list[Any]] = field(default_factory=list)  # names and arguments to look for


@dataclass(frozen=True)
class Event:
    kind: Kind
    name: str
    place: str = ""  # the "path:line" that did it, which may lie in a dependency
    line: str = ""  # the innermost "path:line" of the project on the way there
    text: str = ""
    test: str = ""
    visit: int = 0  # of this place in this test; 0 under a trace
    lane: str = ""  # the process and thread
    threaded: bool = False
    started: int = 0
    arguments: list[Any] = field(default_factory=list)  # how many by position, then each keyword
    inputs: Summary = field(default_factory=dict)
    outputs: Summary = field(default_factory=dict)
    state: Summary = field(default_factory=dict)  # of the arguments afterwards, or of a new object
    shares: bool = False  # the result holds a Variable of the arguments
    partitionable: bool = True  # JAX's way to turn a key into numbers
    draws: int = 0  # keys taken from the arguments' streams


@cache
def plan() -> Plan:
    return Plan(**json.loads(Path(os.environ[VARIABLE]).read_bytes()))
