"""Time the suite beside Flax's own NNX tests, on the installed Flax.

    python benchmarks/suite.py [--scaling]

Flax's tests come from its source distribution, and need `cloudpickle` installed.
"""

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import psutil

PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--dist=worksteal"]
SUITE = ["--pyargs", "nnx_verify.properties"]
TENFOLD = "from nnx_verify.options import PROFILES, Profile\nPROFILES['default'] = Profile(10)"


def fetch_flax_tests(folder: Path) -> Path:
    download = ["pip", "download", "-q", "--no-deps", "--no-binary", "flax", "-d", str(folder)]
    subprocess.run([sys.executable, "-m", *download, f"flax=={version('flax')}"], check=True)
    with tarfile.open(next(folder.glob("flax-*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
    # Moved out, so that the installed Flax is the one under test.
    return next(folder.glob("flax-*/tests/nnx")).rename(folder / "nnx")


def measure(arguments: list[str], folder: Path, cache: str) -> tuple[float, float]:
    """Wall seconds, and the largest resident size of any one process in GB."""
    variables = os.environ | {"XDG_CACHE_HOME": str(folder / cache), "PYTHONPATH": str(folder)}
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        run = psutil.Popen([*PYTEST, *arguments], cwd=folder, env=variables, stdout=log)
        while run.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, *(p.memory_info().rss for p in [run, *run.children()]))
            time.sleep(0.2)
        if run.returncode:
            log.seek(0)
            sys.exit(f"pytest {' '.join(arguments)} failed:\n{log.read()[-3000:]}")
    return time.perf_counter() - start, peak / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scaling", action="store_true", help="also one worker, tenfold examples")
    scaling = parser.parse_args().scaling
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "tenfold.py").write_text(TENFOLD)
        runs = {
            "Flax's tests": ([str(fetch_flax_tests(folder)), "-n2"], "a"),
            "default, empty caches": ([*SUITE, "-n2"], "a"),
            "default, second run": ([*SUITE, "-n2"], "a"),
            "quick, second run": ([*SUITE, "-n2", "--nnx-profile=quick"], "a"),
        }
        if scaling:
            runs["default, empty caches, one worker"] = ([*SUITE, "-n1"], "b")
            runs["ten times the examples, empty caches"] = ([*SUITE, "-n2", "-ptenfold"], "c")
        print("| run | seconds | against Flax's tests | peak GB a worker |\n|---|---|---|---|")
        peer = 0.0
        for label, (arguments, cache) in runs.items():
            seconds, peak = measure(arguments, folder, cache)
            peer = peer or seconds
            print(f"| {label} | {seconds:.0f} | {seconds / peer:.2f} | {peak:.2f} |", flush=True)


if __name__ == "__main__":
    main()
