"""A state machine that edits NNX graphs and the plain-Python reference side by side."""

from collections.abc import Callable
from typing import Any

from hypothesis import note
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from nnx_verify.models.objects.graphs import Node
from nnx_verify.models.objects.lockstep import Lockstep, Step
from nnx_verify.strategies.objects import graphs, steps


class GraphMachine(RuleBasedStateMachine):
    """After each step, paths, values and identity agree for every live object.

    Args:
        judge: takes a failing history as a law's arguments, and returns only if it is excused.
    """

    def __init__(self, judge: Callable[[dict[str, Any]], object] | None = None) -> None:
        super().__init__()
        self.judge = judge
        self.history: tuple[Step, ...] = ()
        self.excused = False

    @initialize(graph=graphs())
    def build(self, graph: Node) -> None:
        self.graph, self.lockstep = graph, Lockstep(graph)

    @rule(step=steps(ops=["set", "share", "delete", "pop", "insert", "remove"]))
    def restructure(self, step: Step) -> None:
        self.take(step)

    @rule(step=steps(ops=["write", "tag", "update"]))
    def change(self, step: Step) -> None:
        self.take(step)

    @rule(step=steps(ops=["clone", "deepcopy", "copy", "split_and_merge"]))
    def duplicate(self, step: Step) -> None:
        self.take(step)

    def take(self, step: Step) -> None:
        if self.excused:
            return
        note(repr(step))
        self.history += (step,)
        try:
            self.lockstep.apply(step)
        except Exception:
            if self.judge is None:
                raise
            self.judge({"graph": self.graph, "steps": self.history})
            self.excused = True
