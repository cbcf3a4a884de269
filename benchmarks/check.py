"""Time and peak memory of `check`, each in a new process with no compilation cache.

python benchmarks/check.py [tiny] [large] [wide]
"""

import os
import resource
import subprocess
import sys
import time
from collections import Counter

# Vocabulary, width and depth. Half of "wide" is one array, which is the hard case for memory.
SIZES = {"tiny": (32, 16, 2), "large": (16_000, 768, 12), "wide": (50_000, 1024, 4)}


def peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def measure(size: str) -> None:
    started = time.perf_counter()
    import jax
    import numpy as np
    from flax import nnx

    from nnx_verify import Subject, check

    bare = peak_bytes()
    vocabulary, width, depth = SIZES[size]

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

    findings = check(Subject(size, Transformer, (np.arange(16).reshape(2, 8),)))
    seconds, extra = time.perf_counter() - started, peak_bytes() - bare
    params = nnx.state(nnx.eval_shape(lambda: Transformer(nnx.Rngs(0))), nnx.Param)
    count = sum(x.size for x in jax.tree.leaves(params))
    print(
        f"{size}: {count:,} parameters, {dict(Counter(each.status for each in findings))}, "
        f"{seconds:.1f} s ({time.process_time():.1f} s of CPU), "
        f"{extra / 2**20:.0f} MiB above the import ({extra / (4 * count):.1f} times the parameters)"
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--here"]:
        measure(sys.argv[2])
    else:
        cold = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
        for size in sys.argv[1:] or SIZES:
            subprocess.run([sys.executable, __file__, "--here", size], check=True, env=cold)
