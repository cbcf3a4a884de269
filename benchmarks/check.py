"""`check` against a model's first training step, each in a new process with no compilation cache.

python benchmarks/check.py [small] [large] [wide]
"""

import os
import resource
import subprocess
import sys
import time

# Vocabulary, width and depth. Half of "wide" is one array, which is the hard case for memory.
SIZES = {"small": (32, 16, 2), "large": (21_000, 768, 12), "wide": (50_000, 1024, 4)}


def peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def measure(size: str, task: str) -> None:
    """Prints seconds, peak bytes above the imports, and the number of parameters."""
    import jax
    import numpy as np
    from flax import nnx

    from nnx_verify import Subject, check

    vocabulary, width, depth = SIZES[size]
    tokens = np.arange(16).reshape(2, 8)

    class Block(nnx.Module):
        def __init__(self, rngs: nnx.Rngs) -> None:
            self.norm = nnx.LayerNorm(width, rngs=rngs)
            self.attention = nnx.MultiHeadAttention(4, width, decode=False, rngs=rngs)
            self.up = nnx.Linear(width, 4 * width, rngs=rngs)
            self.down = nnx.Linear(4 * width, width, rngs=rngs)
            self.dropout = nnx.Dropout(0.1, rngs=rngs)

        def __call__(self, x: jax.Array) -> jax.Array:
            x = x + self.attention(self.norm(x))
            return x + self.dropout(self.down(nnx.gelu(self.up(x))))

    class Transformer(nnx.Module):
        def __init__(self, rngs: nnx.Rngs) -> None:
            self.embed = nnx.Embed(vocabulary, width, rngs=rngs)
            self.blocks = nnx.Sequential(*(Block(rngs) for _ in range(depth)))

        def __call__(self, tokens: jax.Array) -> jax.Array:
            return self.embed.attend(self.blocks(self.embed(tokens)))

    bare, started = peak_bytes(), time.perf_counter()
    if task == "check":
        findings = check(Subject(size, Transformer, (tokens,)))
        assert all(each.status in ("passed", "skipped") for each in findings), findings
    else:
        model = Transformer(nnx.Rngs(0))
        model(tokens)
        gradient = nnx.jit(nnx.grad(lambda model, tokens: (model(tokens) ** 2).mean()))
        jax.block_until_ready(gradient(model, tokens))
    seconds, extra = time.perf_counter() - started, peak_bytes() - bare
    params = nnx.state(nnx.eval_shape(lambda: Transformer(nnx.Rngs(0))), nnx.Param)
    print(seconds, extra, sum(x.size for x in jax.tree.leaves(params)))


def measured_apart(size: str, task: str) -> list[float]:
    cold = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    output = subprocess.check_output([sys.executable, __file__, "--here", size, task], env=cold)
    return [float(word) for word in output.split()]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--here"]:
        measure(*sys.argv[2:])
    else:
        for size in sys.argv[1:] or SIZES:
            step, _, _ = measured_apart(size, "step")
            seconds, extra, count = measured_apart(size, "check")
            print(
                f"{size}: {count:,.0f} parameters; first step {step:.1f} s; check {seconds:.1f} s "
                f"({seconds / step:.1f} times), {extra / 2**20:.0f} MiB above the imports "
                f"({extra / (4 * count):.1f} times the parameters)"
            )
