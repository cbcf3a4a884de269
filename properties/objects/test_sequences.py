"""Sequences of operations, against the plain-Python model of the object graph."""

from nnx_verify.models.objects.graphs import Node
from nnx_verify.models.objects.lockstep import Lockstep, Step
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.machine import GraphMachine


@law(machine=GraphMachine, pinned=[(Node(), (Step("set"),))], examples=40)
def test_operations_match_the_reference(graph: Node, steps: tuple[Step, ...]) -> None:
    """After any edits and copies, every live object has the reference's paths, values, sharing."""
    lockstep = Lockstep(graph)
    for step in steps:
        lockstep.apply(step)
