import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

# As on a machine without this project: importing either name raises. Each test has a thread of its
# own, since on some Pythons a stack overflow leaves its thread unusable.
WITHOUT_US = 'import sys; sys.modules["nnx_verify"] = sys.modules["hypothesis"] = None\n'
RUNNER = """
import sys, pytest
from concurrent.futures import ThreadPoolExecutor

class Apart:
    def pytest_pyfunc_call(self, pyfuncitem):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(pyfuncitem.obj).result()
        return True

sys.exit(pytest.main(sys.argv[1:], [Apart()]))
"""


@pytest.fixture
def run_alone(tmp_path):
    """Runs exported files, and gives each one's verdict: passed, skipped or the error's type."""

    def run(*paths, prelude="", with_us=False, python=sys.executable):
        results = tmp_path / "results.xml"
        options = ["--disable-plugin-autoload", "-pno:cacheprovider", f"--config-file={os.devnull}"]
        options += ["--continue-on-collection-errors", "--tb=line", f"--junit-xml={results}"]
        variables = {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"}
        command = [
            python,
            "-c",
            prelude + WITHOUT_US * (not with_us) + RUNNER,
            *options,
            f"--rootdir={tmp_path}",
        ]
        subprocess.run([*command, *paths], cwd=tmp_path, env=variables, check=False)
        return dict(map(verdict_of, ElementTree.parse(results).iter("testcase")))

    return run


def verdict_of(case):
    name = (case.get("classname") or case.get("name")).rpartition(".")[2]
    for event in case:
        if event.tag == "failure":
            kind = event.get("message").partition(":")[0].rpartition(".")[2]
            return name, "AssertionError" if event.get("message").startswith("assert ") else kind
        if event.tag in ("skipped", "error"):
            return name, event.tag
    return name, "passed"
