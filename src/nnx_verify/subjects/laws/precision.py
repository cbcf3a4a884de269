"""Laws about models that compute in half precision."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx

from nnx_verify.assertions import reject
from nnx_verify.dataflow import Node, Operation, ancestors, widened
from nnx_verify.rounding import MOVES, computable, epsilon, is_discrete
from nnx_verify.snapshots import is_inexact
from nnx_verify.subjects.contents import contents
from nnx_verify.subjects.places import fault_at
from nnx_verify.subjects.programs import RETURNED, Flow, mark_of, submodule_of
from nnx_verify.subjects.specimen import Specimen

LOST = 0.05  # of an output, which is several times what rounding costs a sound model
JUMP = 8  # how many times one operation must multiply its operands' error to be the cause
ARITHMETIC = MOVES | {"add", "sub", "mul", "div", "convert_element_type"}
PRODUCTS = ("dot_general", "conv_general_dilated")


def is_half(node: Node) -> bool:
    return is_inexact(node.value) and node.value.itemsize < 4


def keeps_needed_precision(specimen: Specimen) -> None:
    """Positions, rates, statistics and accumulators lose nothing to half precision."""
    flow = specimen.flow
    if any(map(is_half, flow.live)):
        assert_statistics_are_wide(specimen)
        for node, problem in [*lost_positions(specimen), *lost_against_twin(specimen)][:1]:
            raise fault_at(node, f"{problem}; it needs float32")


def assert_statistics_are_wide(specimen: Specimen) -> None:
    for path in contents(specimen.fresh(), without=(nnx.Param, nnx.Cache, nnx.Intermediate)):
        new = specimen.flow.results.get(f"0:{path}")
        if new and new.operation and is_half(new):
            before = ancestors([new])
            direct = ancestors([new], lambda node: node.name in ARITHMETIC)
            # A recurrent state also feeds the layer that computes its next value.
            indirect = ancestors(
                x for node in before if node.name not in ARITHMETIC for x in node.operands
            )
            if any(node.label == path for node in direct - indirect):
                problem = f"is kept in {new.value.dtype}, whose precision loses small updates"
                reject({path: f"this running value {problem}; it needs float32"})


def lost_positions(specimen: Specimen) -> Iterator[tuple[Node, str]]:
    params = contents(specimen.fresh(), nnx.Param)
    learnt: set[Node] = set()  # what depends on the weights or the data, unlike a position

    def is_learnt(x: Node) -> bool:
        return x in learnt or x.label in params or (x.label == "input" and is_inexact(x.value))

    for node in specimen.flow.live:
        if any(map(is_learnt, node.operands)):
            learnt.add(node)
        elif dtype := rounded_angle(node):
            yield node, f"the angles of the positions are rounded to the precision of {dtype}"
        elif merges_neighbours(node):
            yield node, f"neighbouring positions become equal in {node.value.dtype}"


def rounded_angle(node: Node) -> str | None:
    """The narrow type behind the sine or cosine of a large angle, if there is one."""
    if node.name not in ("sin", "cos") or not (abs(computable(node.operands[0].value)) > 4).any():
        return None
    behind = (x.value for x in ancestors(node.operands) if is_half(x))
    return next((x.dtype.name for x in behind if not is_discrete(x)), None)


def merges_neighbours(node: Node) -> bool:
    if not (node.operation and node.name in ("iota", "convert_element_type") and is_half(node)):
        return False
    exact = np.unique(widened(node.operation, [x.value for x in node.operands], np.float32))
    return bool((np.diff(exact) == 1).all()) and len(np.unique(computable(node.value))) < len(exact)


def wider_twin(specimen: Specimen) -> Flow:
    """The same program and weights in float32, taking the same branches, routes and draws."""
    narrow = (node for node in specimen.flow.nodes if node.name not in ("scan", "cond"))

    def compute(operation: Operation, arguments: list[Any]) -> list[Any]:
        was = [next(narrow).value for _ in operation.equation.outvars]
        if not any(map(is_inexact, was)) or operation.name in ("floor", "ceil", "round", "sign"):
            return was
        return [
            x if is_inexact(x) else old
            for x, old in zip(widened(operation, arguments, np.float32), was, strict=True)
        ]

    assert specimen.eager.program
    return specimen.eager.program.flow(compute=compute)


def lost_against_twin(specimen: Specimen) -> Iterator[tuple[Node, str]]:
    flow = specimen.flow
    twins = dict(zip(flow.nodes, wider_twin(specimen).nodes, strict=True))
    errors = {node: relative_error(node.value, twins[node].value) for node in flow.live}
    spoilt = [x for x in flow.results.values() if errors.get(x, 0) > LOST and x.value.size > 1]
    behind = ancestors(spoilt, lambda node: errors.get(node, 0) > LOST / 2)
    for node in (node for node in flow.live if node in behind and errors[node] > LOST):
        operands = loop_inputs(node) if node.label in ("carry", "stack") else node.operands
        given = max([epsilon(node.value.dtype) / 4, *(errors.get(x, 0) for x in operands)])
        if errors[node] > JUMP * given:
            gap = f"{min(errors[node], 9.99):.0%} from a float32 twin with the same weights"
            yield node, f"in half precision, {node.name} is off by {gap}"


def loop_inputs(node: Node) -> list[Node]:
    """What a scan over time was given. One over layers is only as deep as its layers are."""

    def is_inside(each: Node) -> bool:
        operation = each.operation
        while operation and operation is not node.operation:
            operation = operation.caller
        return operation is not None

    found = ancestors([node], is_inside)
    is_deep = any(x.name in PRODUCTS and is_inside(x) for x in found)
    return [x for x in found if is_deep or not is_inside(x)]


def relative_error(got: Any, exact: Any) -> float:
    """The mean error of an entry, in units of its own size plus a usual one."""
    if not is_inexact(got) or not got.size:
        return 0.0
    got, exact = computable(got), computable(exact)
    with np.errstate(all="ignore"):
        size = np.abs(exact)
        errors = np.where(got == exact, 0, np.abs(got - exact) / (size + np.median(size)))
    return float(np.sqrt(np.mean(np.minimum(np.nan_to_num(errors, nan=10), 10) ** 2))) * 2


def computes_in_its_dtype(specimen: Specimen) -> None:
    """No layer's result is promoted from `dtype` to float32 unless the code asks for it."""
    flow, dtype = specimen.flow, jnp.dtype(specimen.subject.dtype)
    params = contents(specimen.fresh(), nnx.Param)
    # Each wide value was asked for, drifted there, or has left the module that asked for it.
    asked: set[Node] = set()
    drifted: dict[Node, Node] = {}
    escaped: dict[Node, Node] = {}
    for node in (node for node in flow.live if is_inexact(node.value) and not is_half(node)):
        is_cast = any(map(is_half, node.operands))
        is_product = node.name in PRODUCTS and any(
            x.label in params
            for x in ancestors(
                node.operands, lambda x: x.name in ARITHMETIC - {"add", "mul", "sub", "div"}
            )
        )
        origin = next(
            (each[x] for each in (drifted, escaped) for x in node.operands if x in each), None
        )
        if mark_of(node) == RETURNED and node.operands[0] in asked:
            escaped[node] = node
        elif asks_for_width(specimen, node) or (not asked.isdisjoint(node.operands) and not origin):
            asked.add(node)
        elif is_product or (
            origin
            and not escaped.keys() & set(node.operands)
            and (node.name in PRODUCTS or mark_of(node) == RETURNED)
        ):
            raise fault_at(
                origin if origin and not is_weight(origin, params) else node,
                f"this promotes the {dtype} model to float32, and what follows computes in it",
            )
        elif escaped.keys() & set(node.operands):
            escaped[node] = origin or node
        elif origin or is_cast:
            drifted[node] = origin if origin and origin.name != "convert_element_type" else node
    if not any(is_inexact(node.value) and node.value.dtype == dtype for node in flow.live):
        reject({"": f"nothing is computed in {dtype}"})


def is_weight(node: Node, params: Any) -> bool:
    return any(x.label in params for x in node.operands)


def asks_for_width(specimen: Specimen, node: Node) -> bool:
    """Whether a cast, or the `dtype` of a layer, asks for this wide value."""
    assert node.operation and specimen.eager.program
    layer = specimen.eager.program.modules.get(submodule_of(node) or "")
    own = getattr(layer, "dtype", None) if not isinstance(layer, nnx.Embed) else None
    is_flaxs = type(layer).__module__.startswith("flax.")
    if is_flaxs and own is not None and jnp.dtype(own).itemsize >= 4:
        return True
    if not any(map(is_half, node.operands)):
        return False
    if node.name != "convert_element_type":
        return all(is_half(x) for x in node.operands if is_inexact(x.value))
    called = [frame.function_name for frame in node.operation.frames]
    return (
        not any("promote" in name or "ufunc" in name for name in called)
        and node.operation.entry is node.operation
    )
