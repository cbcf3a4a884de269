"""Runs a traced JAX program one operation at a time, so that each can be watched or altered."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np

from nnx_verify.snapshots import is_key

JAX_FOLDER = str(Path(jax.__file__).parent)
CALLS = {"pjit", "jit", "closed_call", "core_call", "remat", "remat2", "checkpoint",
         "custom_jvp_call", "custom_vjp_call", "custom_vjp_call_jaxpr"}  # fmt: skip
# JAX would compile each of these for each shape.
IN_NUMPY: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, **_: a + b,
    "add_any": lambda a, b, **_: a + b,
    "sub": lambda a, b, **_: a - b,
    "neg": operator.neg,
    "name": lambda x, **_: x,
    "stop_gradient": lambda x: x,
    "sharding_constraint": lambda x, **_: x,
    "squeeze": lambda x, dimensions: x.squeeze(dimensions),
    "transpose": lambda x, permutation: x.transpose(permutation),
    "broadcast_in_dim": lambda x, shape, broadcast_dimensions, **_: np.broadcast_to(
        np.expand_dims(x, [i for i in range(len(shape)) if i not in broadcast_dimensions]), shape
    ),
}


@dataclass(frozen=True, eq=False)
class Operation:
    """One equation of a program, at one moment of a run."""

    equation: Any
    caller: "Operation | None" = None  # the call, loop or branch that it is part of

    @property
    def name(self) -> str:
        return str(self.equation.primitive.name)

    @property
    def params(self) -> dict[str, Any]:
        return self.equation.params

    @cached_property
    def scope(self) -> str:
        """The `jax.named_scope`s around it, outermost first."""
        return f"{self.caller.scope if self.caller else ''}/{self.equation.source_info.name_stack}"

    @cached_property
    def entry(self) -> "Operation":
        """Itself, or the call of the compiled JAX function that it is part of."""
        outer = self.caller and self.caller.entry
        source = (
            getattr(opened(body_of(outer)).debug_info, "func_src_info", "")
            if outer and outer.name in CALLS
            else ""
        )
        return outer if outer and JAX_FOLDER in (source or "") else self

    @property
    def frames(self) -> list[Any]:
        """The Python calls that made it, innermost first."""
        return list(getattr(self.entry.equation.source_info.traceback, "frames", ()))

    def apply(self, arguments: Sequence[Any], **changed: Any) -> list[Any]:
        primitive, params = self.equation.primitive, self.params | changed
        if self.name in IN_NUMPY and all(type(x) is np.ndarray for x in arguments):
            with np.errstate(all="ignore"):
                return [np.asarray(IN_NUMPY[self.name](*arguments, **params))]
        bound = primitive.get_bind_params(params)
        functions, params = bound if isinstance(bound, tuple) else ((), bound)
        arguments = [
            placed(x, atom.aval) for x, atom in zip(arguments, self.equation.invars, strict=True)
        ]
        with self.equation.ctx.manager:
            results = primitive.bind(*functions, *arguments, **params)
        return [plain(x) for x in (results if primitive.multiple_results else [results])]


@dataclass(frozen=True, eq=False)
class Node:
    """A value and where it came from. The program's arguments and constants have no operation."""

    value: Any
    operation: Operation | None = None
    operands: Sequence["Node"] = ()
    label: str = ""

    @property
    def name(self) -> str:
        return self.operation.name if self.operation else ""


def ancestors(nodes: Iterable[Node], through: Callable[[Node], bool] = lambda _: True) -> set[Node]:
    """These nodes, and all that they were computed from."""
    found, waiting = set(), list(nodes)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += node.operands if through(node) else ()
    return found


def plain(x: Any) -> Any:
    is_numbers = isinstance(x, jax.Array | np.ndarray | np.generic) and not is_key(x)
    return np.asarray(x) if is_numbers and not isinstance(x, jax.core.Tracer) else x


def placed(x: Any, kind: Any) -> Any:
    """Over explicit mesh axes, an operation insists on the sharding that it was traced for."""
    spec = getattr(getattr(kind, "sharding", None), "spec", ())
    return jax.device_put(x, spec) if any(spec) else x


def body_of(operation: Operation) -> Any:
    name = next(key for key in ("jaxpr", "call_jaxpr", "fun_jaxpr") if key in operation.params)
    return operation.params[name]


def opened(program: Any) -> Any:
    """Older JAX wraps a program together with its constants."""
    return program if hasattr(program, "debug_info") else program.jaxpr


def equations(program: Any) -> Iterator[Any]:
    """Every equation, however deep."""
    for equation in opened(program).eqns:
        yield equation
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple) else [value]:
                if hasattr(inner, "eqns"):
                    yield from equations(inner)


@dataclass
class Run:
    """One run of a program. Only with `history` does it keep what it has finished with."""

    compute: Callable[[Operation, list[Any]], list[Any]] = Operation.apply
    history: list[Node] | None = field(default=None)

    def call(
        self, program: Any, arguments: Sequence[Node], caller: Operation | None = None
    ) -> list[Node]:
        body = opened(program)
        constants = [Node(plain(x)) for x in getattr(program, "consts", ())]
        known = dict(zip([*body.constvars, *body.invars], [*constants, *arguments], strict=True))
        last_use = {id(v): each for each in body.eqns for v in each.invars}
        last_use |= dict.fromkeys(map(id, body.outvars))

        def read(atom: Any) -> Node:
            if not hasattr(atom, "val"):
                return known[atom]
            return Node(atom.val if is_key(atom.val) else np.asarray(atom.val, atom.aval.dtype))

        for each in body.eqns:
            results = self.step(Operation(each, caller), [*map(read, each.invars)])
            known.update(zip(each.outvars, results, strict=True))
            for spent in each.invars:
                if last_use[id(spent)] is each and not hasattr(spent, "val"):
                    known.pop(spent, None)
        return [*map(read, body.outvars)]

    def step(self, operation: Operation, operands: list[Node]) -> list[Node]:
        params = operation.params
        if operation.name in CALLS:
            return self.call(body_of(operation), operands, operation)
        if operation.name == "cond":
            branch = params["branches"][min(int(operands[0].value), len(params["branches"]) - 1)]
            results = self.call(branch, operands[1:], operation)
            return [self.made(x.value, operation, [x, operands[0]]) for x in results]
        if operation.name == "while":
            return self.loop(operation, operands)
        if operation.name == "scan" and params["length"]:
            return self.scan(operation, operands)
        values = self.compute(operation, [x.value for x in operands])
        return [self.made(value, operation, operands) for value in values]

    def made(
        self, value: Any, operation: Operation, operands: Sequence[Node], label: str = ""
    ) -> Node:
        if self.history is None:
            return Node(value)
        self.history.append(Node(value, operation, operands, label))
        return self.history[-1]

    def loop(self, operation: Operation, operands: list[Node]) -> list[Node]:
        params = operation.params
        for_test, for_body, carry = cut(operands, params["cond_nconsts"], params["body_nconsts"])
        while True:
            (goes_on,) = self.call(params["cond_jaxpr"], [*for_test, *carry], operation)
            if np.ndim(goes_on.value):  # under vmap, each lane stops by itself
                values = operation.apply([x.value for x in [*for_test, *for_body, *carry]])
                return [self.made(value, operation, operands) for value in values]
            if not goes_on.value:
                return carry
            carry = self.call(params["body_jaxpr"], [*for_body, *carry], operation)

    def scan(self, operation: Operation, operands: list[Node]) -> list[Node]:
        params = operation.params
        constants, carry, scanned = cut(operands, *scan_counts(params))
        order, rows = -1 if params["reverse"] else 1, []
        for index in range(params["length"])[::order]:
            slices = [self.made(plain(x.value[index]), operation, [x], "slice") for x in scanned]
            results = self.call(params["jaxpr"], [*constants, *carry, *slices], operation)
            carry, row = cut(results, len(carry))
            rows.append(row)
        return [self.made(x.value, operation, [x], "carry") for x in carry] + [
            self.made(stack([x.value for x in column]), operation, column, "stack")
            for column in zip(*rows[::order], strict=True)
        ]


def scan_counts(params: dict[str, Any]) -> list[int]:
    """How many of a scan's operands are constant, and how many are carried."""
    if "ft_in" in params:  # from JAX 0.11
        return [len(part) for part in params["ft_in"].unpack()[:2]]
    return [params["num_consts"], params["num_carry"]]


def cut(items: list[Node], *sizes: int) -> list[list[Node]]:
    if not sizes:
        return [items]
    return [items[: sizes[0]], *cut(items[sizes[0] :], *sizes[1:])]


def stack(rows: list[Any]) -> Any:
    return jax.numpy.stack(rows) if is_key(rows[0]) else np.stack(rows)


def widened(operation: Operation, arguments: list[Any], wide: Any) -> list[Any]:
    """The operation's results with every float in it at least as wide as the type `wide`."""

    def widen(dtype: Any) -> Any:
        if not jax.dtypes.issubdtype(dtype, np.inexact):
            return dtype
        return np.result_type(wide, dtype if np.dtype(dtype).itemsize >= 4 else wide)

    if operation.name == "bitcast_convert_type":  # bits have no wider form
        (x,) = operation.apply([arguments[0].astype(operation.equation.invars[0].aval.dtype)])
        return [x.astype(widen(x.dtype))]
    types = {
        name: widen(operation.params[name])
        for name in ("new_dtype", "dtype", "preferred_element_type", "out_dtype")
        if operation.params.get(name) is not None
    }
    if "Algorithm" in type(operation.params.get("precision")).__name__:  # it names narrow types
        types["precision"] = None
    wider = [
        x.astype(widen(x.dtype), copy=False) if type(x) is np.ndarray else x for x in arguments
    ]
    return operation.apply(wider, **types)
