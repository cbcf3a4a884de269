"""The wrong values that known bugs in transforms give, and the nearest cases that avoid them."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from nnx_verify.flax_api import read, since, write
from nnx_verify.models.transforms.calls import Transform, TransformedCall
from nnx_verify.models.transforms.outlines import outline
from nnx_verify.models.transforms.programs import Program, held, on_host
from nnx_verify.snapshots import Leaf, Path, snapshot

Snapshot = dict[Path, Leaf]
BARE = ("variable", "dict")  # the holders that put no module around their Variable


def restyled(transform: Transform, **changes: Any) -> Transform:
    return replace(transform, style=replace(transform.style, **changes))


def with_program(call: TransformedCall, **changes: Any) -> TransformedCall:
    return replace(call, program=replace(call.program, **changes))


def in_modules(call: TransformedCall, *holders: str) -> TransformedCall:
    """The call with a plain module in place of each of these holders."""
    both = {"first": call.program.first, "second": call.program.second}
    return with_program(call, **{name: "module" for name, kind in both.items() if kind in holders})


def without_edit(call: TransformedCall, edit: str) -> TransformedCall:
    return with_program(call, edits=tuple(each for each in call.program.edits if each != edit))


def unedited_outline(call: TransformedCall) -> dict[Path, str]:
    return outline(with_program(call, edits=()).plain())


def flattened_module() -> str:
    """The type in which Flax hands a module to JAX."""
    return "TreeState" if since("0.12.7") else "NodeStates"


def with_shapes_for_writes(arguments: Snapshot, program: Program) -> Snapshot:
    """Each Variable that the program writes holds only its shape."""
    written = [("first", "second").index(name) for name in program.writes]
    shape = jax.ShapeDtypeStruct((2,), np.float32)
    return {
        path: replace(leaf, value=shape) if path[0] in written and leaf.kind != "array" else leaf
        for path, leaf in arguments.items()
    }


def with_input_for_result(effects: Snapshot, program: Program) -> Snapshot:
    x = program.arguments(on_host)[2]
    return {
        path: replace(leaf, value=x) if path[0] == "out" else leaf for path, leaf in effects.items()
    }


def gradients_of_x_alone(gradients: list[dict[Path, float]]) -> list[dict[Path, float]]:
    """As if the function had returned its last argument."""
    model, other, x = gradients
    return [dict.fromkeys(model, 0.0), dict.fromkeys(other, 0.0), dict.fromkeys(x, 1.0)]


def outline_with_metadata_swapped() -> dict[Path, str]:
    """Two Variables that were to change places stay, and take each other's metadata."""
    program = Program()
    unchanged = outline(program.effects_of(lambda a, b, x: x, on_host))
    return unchanged | {("a", "held"): "Param []", ("b", "held"): "BatchStat [('note', 'weight')]"}


def without_deletion(call: TransformedCall) -> TransformedCall:
    edits = tuple(edit for edit in call.program.edits if edit != "delete")
    return replace(call, program=replace(call.program, edits=edits))


def escapes_the_trace_check(transform: Transform) -> bool:
    """The check saw only transforms that stage their function out, and then it was turned off."""
    return since("0.10.1") or transform.name in ("grad", "value_and_grad", "vmap")


def with_input_at(module: Snapshot, name: str) -> Snapshot:
    """The module once a Param of this name holds the last argument."""
    return module | {(name,): replace(module["held",], value=Program().arguments(on_host)[2])}


def carries_bare_variable(call: TransformedCall) -> bool:
    program = call.program
    return call.uses("scan") and (
        program.first in BARE or (program.second in BARE and program.shared == "nothing")
    )


def carries_module_after_variable(call: TransformedCall) -> bool:
    program = call.program
    in_order = program.first in BARE and program.second not in BARE
    return call.uses("scan") and in_order and program.shared != "holder"


def with_bare_carry_lost(call: TransformedCall, like: dict[Path, Any]) -> dict[Path, Any]:
    """A bare Variable keeps its value. A module after it does too, and gives it its first leaf."""
    program = call.program

    def scanned(a: Any, b: Any, x: Any) -> Any:
        first, second = held(a), held(b)
        old_first, old_second = read(first), read(second)
        out = program.run(a, b, x)
        new_second = read(second)
        write(second, old_second)
        if carries_module_after_variable(call) and program.second == "buffered":
            write(first, b.buffer)
        elif carries_module_after_variable(call):
            write(first, new_second)
            first.get_metadata().clear()
        elif program.first in BARE:
            write(first, old_first)
        return out

    effects = program.effects_of(scanned, on_host, call.times)
    return outline(effects) if () in like else snapshot(effects)
