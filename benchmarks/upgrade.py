"""A recorded run of a training program against a plain one, on the installed Flax.

python benchmarks/upgrade.py
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from nnx_verify.releases.targets import Target
from nnx_verify.upgrade.runs import Side, inspect_environment
from nnx_verify.upgrade.workspace import Workspace

PROGRAM = """
import resource, sys
import jax.numpy as jnp, optax
from flax import nnx

width, depth, steps, jit = map(int, sys.argv[1:])
rngs = nnx.Rngs(0)
model = nnx.Sequential(*(nnx.Linear(width, width, rngs=rngs) for _ in range(depth)))
optimizer = nnx.Optimizer(model, optax.sgd(1e-3), wrt=nnx.Param)

def step(model, optimizer, x):
    loss, grads = nnx.value_and_grad(lambda model: (model(x) ** 2).mean())(model)
    optimizer.update(model, grads)
    return loss

step = nnx.jit(step) if jit else step
for _ in range(steps):
    loss = float(step(model, optimizer, jnp.ones((8, width))))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""
RUNS = {
    "small, 3 steps": "16 4 3 1",
    "small, 5,000 steps": "16 4 5000 1",
    "small, 200 steps without jit": "16 4 200 0",
    "100 million parameters, 10 steps": "2048 24 10 1",
}

if __name__ == "__main__":
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    target, python = Target("installed"), Path(sys.executable)
    with tempfile.TemporaryDirectory() as name:
        (project := Path(name, "project")).mkdir()
        Path(name, "scratch").mkdir()
        (project / "train.py").write_text(PROGRAM)
        workspace = Workspace(project, Path(name, "scratch", "project"))
        found = inspect_environment(target, python)
        for label, words in RUNS.items():
            command = [sys.executable, "train.py", *words.split()]
            side = Side(target, python, *found, command, workspace, False, nullcontext)
            started = time.perf_counter()
            plain = subprocess.check_output(command, cwd=project, text=True)
            middle = time.perf_counter()
            recorded = side.run("").output
            ratio = (time.perf_counter() - middle) / (middle - started)
            peaks = f"{plain.split()[-1]} MiB, recorded {recorded.split()[-1]} MiB"
            print(f"{label}: plain {middle - started:.1f} s, recorded {ratio:.2f} times; {peaks}")
