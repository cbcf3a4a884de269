"""From a check to the text of its test, which is tried before it is handed over."""

import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import jax

from nnx_verify.engine.check import Check
from nnx_verify.engine.law import Law, PinnedBug
from nnx_verify.engine.observation import Observation
from nnx_verify.engine.runtime import unmet
from nnx_verify.export import ExportError
from nnx_verify.export.built_in import law_script, observation_script
from nnx_verify.export.order import Answer, Order
from nnx_verify.export.script import Script
from nnx_verify.export.subjects import subject_script
from nnx_verify.options import Options
from nnx_verify.subjects.checks import SubjectLaw
from nnx_verify.subjects.observations import SubjectObservation


def script_of(check: Check, order: Order, options: Options, subjects: Path | None = None) -> Script:
    if isinstance(check, Law | PinnedBug):
        return law_script(check, order, options)
    if isinstance(check, Observation):
        return observation_script(check, order, options)
    if isinstance(check, SubjectLaw | SubjectObservation) and subjects:
        return subject_script(check, order, options, subjects)
    raise ExportError("It is about the suite itself, not about Flax.")


def tried(script: Script) -> Answer:
    """The shortest text that does here what the check does."""
    if unmet(script.needs):  # nothing can be tried, so nothing is cut on trust
        return Answer(script.text(pruned=False), "is skipped")
    expected = error_afresh(script.original)
    short = script.text(pruned=True)
    verdict = "fails" if expected else "passes"
    if summary(error := error_of_file(short)) == summary(expected):
        return Answer(short, verdict)
    # A message may name the module that it comes from, so the uncut file is the better witness.
    whole = script.text(pruned=False)
    witness = error_of_file(whole)
    if summary(witness)[0] != summary(expected)[0]:
        got, wanted = (": ".join(filter(None, summary(each)))[:300] for each in (witness, expected))
        raise ExportError(f"On its own it gives {got}, and in the suite {wanted}.")
    return Answer(short if summary(error) == summary(witness) else whole, verdict)


def error_of(action: Callable[[], Any]) -> BaseException | None:
    # On some Pythons a stack overflow, which some bugs cause, leaves its thread unusable.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(action).exception()


def error_afresh(action: Callable[[], Any]) -> BaseException | None:
    jax.clear_caches()  # a tracer that an earlier try leaked would change the error
    return error_of(action)


def error_of_file(text: str) -> BaseException | None:
    def run() -> None:
        with tempfile.TemporaryDirectory(prefix="nnx-verify-") as folder:
            (path := Path(folder, "exported.py")).write_text(text, "utf-8")
            spec = spec_from_file_location(path.stem, path)
            assert spec and spec.loader
            sys.modules[spec.name] = module = module_from_spec(spec)
            spec.loader.exec_module(module)
            (test,) = (value for name, value in vars(module).items() if name.startswith("test_"))
            test()

    return error_afresh(run)


def summary(error: BaseException | None) -> tuple[str, str]:
    return (type(error).__name__, str(error)) if error else ("no error", "")
