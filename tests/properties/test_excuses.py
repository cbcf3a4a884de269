"""A second fault under each known failure is caught."""

from dataclasses import replace

import jax

from nnx_verify import assertions
from nnx_verify.engine.known_failures import symptoms
from nnx_verify.engine.law import Law
from nnx_verify.options import Options
from nnx_verify.snapshots import Leaf, is_array, on_host


def test_each_symptom_is_one_error_or_one_wrong_value():
    for each in symptoms():
        error = [each.raises, each.message, each.place]
        assert (not any(error)) if each.predicts else all(error), (each.bug, each.laws)
        if each.raises in ("AssertionError", "Mismatch") and "flax" not in each.place:
            # A subject's wrong value cannot be foretold, so its law runs again past the bug.
            assert each.rest and ("subjects." in each.laws[0] or "as_module" in each.laws[0])


def spoilt(x):
    if isinstance(x, Leaf):
        return replace(x, value=spoilt(x.value))
    if is_array(x) and not isinstance(x, jax.ShapeDtypeStruct) and x.size:
        return (on_host(x) == 0).astype(on_host(x).dtype)
    if type(x) is dict and x:
        return {key: spoilt(value) for key, value in x.items()}
    return type(x)(map(spoilt, x)) if type(x) in (list, tuple) and x else "spoilt"


def test_a_second_fault_is_caught(pinned_bug, monkeypatch):
    compare, error_of, symptom = assertions.compare, Law.error_of, pinned_bug.symptom
    of_this_bug = [each for each in pinned_bug.law.symptoms if each.bug == symptom.bug]

    def compare_another_value(got, expected, tolerance, when=""):
        is_wrong = assertions.differences(got, expected, tolerance)
        compare(spoilt(got) if is_wrong else got, expected, tolerance, when)

    def another_error(law, action):
        error = error_of(law, action)
        if symptom.predicts or not any(error and each.is_error(error) for each in of_this_bug):
            return error
        name = "OtherError" if fault == "type" else type(error).__name__
        other = type(name, (Exception,), {})("other text" if fault == "message" else str(error))
        return other.with_traceback(None if fault == "place" else error.__traceback__)

    if symptom.predicts:
        monkeypatch.setattr(assertions, "compare", compare_another_value)
    monkeypatch.setattr(Law, "error_of", another_error)
    for fault in ["value"] if symptom.predicts else ["type", "message", "place"]:
        assert pinned_bug.run(Options()).status == "failed", fault
