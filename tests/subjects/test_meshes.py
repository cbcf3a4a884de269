"""The laws of a declared mesh. They need several devices, and so a process of their own."""

import os
import subprocess
import sys

PROGRAM = """
import sys, jax, numpy as np
from flax import nnx
from jax.sharding import PartitionSpec as P
from nnx_verify import Subject, check

class Model(nnx.Module):
    def __init__(self, fault, rngs):
        init = nnx.with_partitioning(nnx.initializers.lecun_normal(), (None, "model"))
        self.fault, self.linear = fault, nnx.Linear(4, 4, kernel_init=init, rngs=rngs)
        if fault == "gathered":
            self.linear.kernel.set_raw_value(jax.device_put(self.linear.kernel[...], P()))

    def __call__(self, x):
        def centre(y):
            mean = y.mean(-1, keepdims=True)
            return y - (mean if self.fault == "local" else jax.lax.pmean(mean, "model"))

        columns = P(None, "model")
        return jax.shard_map(centre, in_specs=columns, out_specs=columns)(self.linear(x))

x = np.linspace(-1, 2, 8, dtype="f").reshape(2, 4)
for kind in (jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit):
    mesh = jax.make_mesh((2,), ("model",), axis_types=(kind,))
    for fault in (None, "local", "gathered")[: 3 if kind.name == "Auto" else 1]:
        subject = Subject(str(fault), lambda rngs: Model(fault, rngs), (x,), mesh=mesh)
        laws = ["*sharded*", "arrays_lie*"] if fault else ["*"]
        findings = [each for law in laws for each in check(subject, only=law)]
        print([each.id for each in findings if each.status != "passed" and "tied" not in each.id])
        print(*(each.detail for each in findings if each.status != "passed"), file=sys.stderr)
"""


def test_a_missing_collective_and_a_misplaced_array_fail():
    variables = os.environ | {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    run = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=variables, capture_output=True, text=True
    )
    laws = ["sharded_equals_unsharded", "arrays_lie_as_annotated"]
    faults = [
        f"['subjects.{law}[{name}]']" for law, name in zip(laws, ["local", "gathered"], strict=True)
    ]
    assert run.stdout.splitlines() == ["[]", *faults, "[]"], run.stderr
