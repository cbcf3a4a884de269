"""A model's calls as one traced program, in which each operation knows its submodule."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
from flax import nnx
from jax.ad_checkpoint import checkpoint_name

from nnx_verify.dataflow import Node, Operation, Run, ancestors, equations, plain
from nnx_verify.flax_api import attributes, is_variable, read_raw, write_raw
from nnx_verify.rounding import DECISIONS, Compute, Rounding, epsilon
from nnx_verify.snapshots import is_inexact
from nnx_verify.subjects.checkpoints import by_path
from nnx_verify.subjects.contents import frozen, is_numeric
from nnx_verify.subjects.watching import submodules, watching

RETURNED, WRITTEN, SOWN = "returned", "written to a copy", "sown in a copy"


@dataclass(frozen=True)
class Flow:
    """Every value of one run. An argument's label is "input", or its path in the state."""

    nodes: list[Node]
    results: dict[str, Node]

    @property
    def outputs(self) -> list[Node]:
        return self.named("output")

    def named(self, start: str) -> list[Node]:
        """The results of any call whose paths start so."""
        return [x for name, x in self.results.items() if name.partition(":")[2].startswith(start)]

    @cached_property
    def live(self) -> list[Node]:
        needed = ancestors(self.results.values())
        return [node for node in self.nodes if node in needed]


class Program:
    """`function(model, inputs)`, which returns arrays by name. It uses up the model."""

    def __init__(self, function: Callable[[Any, Any], dict[str, Any]], model: Any, inputs: Any):
        self.names: list[str] = []
        self.own: set[int] = set()
        self.modules = submodules(model)
        self.inputs = inputs

        def traced(held: list[Any], inputs: Any) -> list[Any]:
            inner = nnx.merge(graphdef, structure.unflatten(held))
            self.own = {id(module) for module in submodules(inner).values()}
            results = function(inner, inputs)
            self.names = list(results)
            return list(results.values())

        with watching(model, self.mark):
            graphdef, state = nnx.split(model)
            held, structure = jax.tree.flatten(state)
            self.jaxpr = jax.make_jaxpr(traced)(held, inputs)
        self.state = dict(zip(by_path(state), map(frozen, held), strict=True))

    def mark(self, path: str, module: Any, method: Any, call: Callable[[], Any]) -> Any:
        """Names a submodule's operations, what it returns, and what a copy of it writes."""

        def written() -> dict[str, Any]:
            return {
                name: x
                for name, x in attributes(module).items()
                if is_variable(x) and not isinstance(x, nnx.Param | nnx.RngState)
            }

        def named(tree: Any, name: str, but: list[Any]) -> Any:
            def name_leaf(x: Any) -> Any:
                is_new = isinstance(x, jax.core.Tracer) and not any(x is old for old in but)
                return checkpoint_name(x, name) if is_new else x

            return jax.tree.map(name_leaf, tree, is_leaf=lambda x: is_variable(x) or x is module)

        before = jax.tree.leaves([read_raw(x) for x in written().values()])
        with jax.named_scope(f"<{path}>"):
            result = call()
            for name, variable in {} if id(module) in self.own else written().items():
                how = SOWN if isinstance(variable, nnx.Intermediate) else WRITTEN
                label = f"{how}:{f'{path}/{name}'.lstrip('/')}"
                value = read_raw(variable)
                if any(all(x is not old for old in before) for x in jax.tree.leaves(value)):
                    write_raw(variable, named(value, label, before))
            is_arrays = isinstance(result, jax.Array | tuple) and all(
                map(is_numeric, jax.tree.leaves(result))
            )
            return (
                named(result, RETURNED, [])
                if is_arrays and method.__name__ == "__call__"
                else result
            )

    def run(self, run: Run, inputs: Any = None, state: Any = None) -> dict[str, Node]:
        arguments = [Node(plain(x), label=path) for path, x in (state or self.state).items()]
        leaves = jax.tree.leaves(self.inputs if inputs is None else inputs)
        arguments += [Node(plain(x), label="input") for x in leaves]
        return dict(zip(self.names, run.call(self.jaxpr, arguments), strict=True))

    def flow(self, inputs: Any = None, compute: Compute = Operation.apply) -> Flow:
        nodes: list[Node] = []
        return Flow(nodes, self.run(Run(compute, nodes), inputs))

    def rounding(self, inputs: Any = None) -> Rounding:
        state = {path: plain(x) for path, x in self.state.items()}

        def evaluate(compute: Compute) -> dict[str, Any]:
            return {name: x.value for name, x in self.run(Run(compute), inputs, state).items()}

        return Rounding(evaluate, self.decides)

    @cached_property
    def decides(self) -> bool:
        return any(each.primitive.name in DECISIONS for each in equations(self.jaxpr))

    @cached_property
    def routes(self) -> bool:
        """Whether the data choose which parts of it run."""
        return self.decides or any(each.primitive.name == "cond" for each in equations(self.jaxpr))

    @cached_property
    def coarsest_step(self) -> float:
        """The epsilon of the narrowest float that it computes with, seen outside or not."""
        types = {
            getattr(v.aval, "dtype", bool) for each in equations(self.jaxpr) for v in each.outvars
        }
        floats = [jax.ShapeDtypeStruct((), dtype) for dtype in types]
        return max((epsilon(x.dtype) for x in floats if is_inexact(x)), default=0)


def submodule_of(node: Node) -> str | None:
    """The path of the innermost module that was running, if any was."""
    paths = re.findall(r"<([^<>]*)>", node.operation.scope if node.operation else "")
    return paths[-1] if paths else None


def mark_of(node: Node) -> str:
    return str(node.operation.params["name"]) if node.operation and node.name == "name" else ""
