"""No check of a cycle depends on how deep Python can recurse."""

import subprocess
import sys

import pytest
from flax import nnx

from nnx_verify.engine.known_failures import symptoms
from nnx_verify.models.objects.cycles import Endless, ring, watched_ring

# A RecursionError is noted where it is raised, since a law or an observation might catch it.
WORKER = """
import sys
from nnx_verify.options import Options
from nnx_verify.plugin.items import checks_of
from nnx_verify.properties.objects import test_copies, test_tree_mode

raised, watch = set(), sys.monitoring
watch.use_tool_id(3, "recursion")
watch.register_callback(3, watch.events.RAISE, lambda code, at, error: raised.add(type(error)))
watch.set_events(3, watch.events.RAISE)
for test in (
    test_tree_mode.test_cycles_are_refused,
    test_tree_mode.test_self_reference,
    test_copies.test_introspection_works,
    test_copies.test_repr_ends_on_a_cycle,
):
    for check in checks_of(test):
        assert check.run(Options()).status in ("passed", "known"), check.id
assert raised and RecursionError not in raised
# getrusage would count the peak of the process that started this one.
kilobytes = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
assert kilobytes < 1.2e6, kilobytes
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_cycles_exhaust_neither_the_stack_nor_memory():
    done = subprocess.run([sys.executable, "-c", WORKER], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_no_known_failure_is_a_stack_overflow():
    assert "RecursionError" not in {symptom.raises for symptom in symptoms()}


def test_a_walk_without_end_is_stopped():
    node = watched_ring(3)
    with pytest.raises(Endless):
        for _ in range(1000):
            node = vars(node)["next"]


def test_a_repr_without_end_is_stopped(monkeypatch):
    monkeypatch.setattr(nnx.Module, "__repr__", lambda self: repr(self.a) + repr(self.next))
    with pytest.raises(Endless):
        repr(ring(["module"]))
