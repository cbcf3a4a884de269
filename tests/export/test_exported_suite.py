"""Exported files, run without this project, give the verdicts that the suite gives.

Set NNX_VERIFY_EXPORT_EVERY=1 to export every check in place of a sample.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from nnx_verify.engine.known_failures import bugs


def test_every_known_failure_and_every_module_exports(tmp_path, run_alone):
    folder = tmp_path / "exported"
    command = [sys.executable, "-m", "pytest", "--pyargs", "nnx_verify.properties", "-psurvey"]
    command += ["--collect-only", "-qq", f"--into={folder}", "--import-mode=importlib"]
    command += ["--every"] * bool(os.environ.get("NNX_VERIFY_EXPORT_EVERY"))
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths}, check=True)
    expected = json.loads((folder / "verdicts.json").read_text())

    got = run_alone(folder)

    assert {name: (got.get(name), v) for name, v in expected.items() if got.get(name) != v} == {}
    assert len(expected) > len(bugs())
    assert {"passed", "Mismatch"} <= set(expected.values())
