from dataclasses import replace

import pytest
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same
from nnx_verify.engine import known_failures
from nnx_verify.engine.isolation import error_in_isolation
from nnx_verify.engine.known_failures import Symptom
from nnx_verify.flax_api import ARRIVALS
from nnx_verify.options import Options
from nnx_verify.plugin.declarations import law
from nnx_verify.plugin.items import checks_of
from nnx_verify.strategies import flags, seeds, widths

BUG = Symptom(
    bug="sevens",
    summary="Sevens break.",
    releases=">=0.10",
    laws=["laws.holds"],
    when="n == 7",
    raises="ValueError",
    message="^seven$",
    place="Attempt.run$",
    case="n=7",
)


def findings(monkeypatch, errors, symptom=BUG, numbers=range(10)):
    monkeypatch.setattr(known_failures, "symptoms", lambda: [symptom])

    def holds(n):
        if n in errors:
            raise errors[n]

    return [check.run(Options()) for check in checks_of(law(st.sampled_from(numbers))(holds))]


@pytest.mark.parametrize(
    ("errors", "symptom", "statuses"),
    [
        ({7: ValueError("seven")}, BUG, ["passed", "known"]),
        ({7: ValueError("seven"), 8: ValueError("seven")}, BUG, ["failed", "known"]),
        ({7: TypeError("seven")}, BUG, ["failed", "failed"]),
        ({7: ValueError("eight")}, BUG, ["failed", "failed"]),
        ({7: ValueError("seven")}, replace(BUG, place="^flax"), ["failed", "failed"]),
        ({7: ValueError("seven")}, replace(BUG, releases="<0.10"), ["failed", "failed"]),
        ({7: ValueError("seven")}, replace(BUG, python="<3"), ["failed", "failed"]),
        ({7: ValueError("seven")}, replace(BUG, jax="<0.1"), ["failed", "failed"]),
        ({8: ValueError("seven")}, replace(BUG, when="n >= 7"), ["failed", "passed"]),
    ],
    ids=[
        "as listed",
        "another input",
        "type",
        "message",
        "place",
        "release",
        "Python",
        "JAX",
        "half fixed",
    ],
)
def test_a_known_failure_excuses_only_what_it_describes(monkeypatch, errors, symptom, statuses):
    assert [finding.status for finding in findings(monkeypatch, errors, symptom)] == statuses


def status_of(monkeypatch, body, symptom):
    monkeypatch.setattr(known_failures, "symptoms", lambda: [replace(symptom, laws=["*"])])
    return checks_of(law(st.sampled_from(range(10)))(body))[0].run(Options()).status


@pytest.mark.parametrize(
    ("first", "second", "status"), [(8, 0, "passed"), (9, 0, "failed"), (8, 1, "failed")]
)
def test_only_the_predicted_value_is_excused_and_the_law_goes_on(
    monkeypatch, first, second, status
):
    def holds(n):
        assert_same(first if n == 7 else n, n)
        assert_same(second if n == 7 else 0, 0, "later")

    off_by_one = replace(BUG, raises=None, predicts="expected and expected + 1")
    assert status_of(monkeypatch, holds, off_by_one) == status


@pytest.mark.parametrize(("nearest", "status"), [(70, "passed"), (71, "failed")])
def test_what_an_error_kept_from_being_checked_is_checked(monkeypatch, nearest, status):
    def holds(n):
        if n == 7:
            raise ValueError("seven")
        assert n != 71

    assert status_of(monkeypatch, holds, replace(BUG, rest=f"law(n={nearest})")) == status


def adding_to(seen):
    return lambda n: seen.add(n)


@pytest.mark.parametrize("number", [6, 12, 30])
def test_as_many_examples_as_options_try_each(number):
    for seed in range(5):
        seen = set()
        test = law(st.sampled_from(range(number)), examples=number)(adding_to(seen))
        checks_of(test)[0].run(Options(seed=seed))
        assert seen == set(range(number))


def test_a_fixed_bug_is_reported_as_fixed(monkeypatch):
    assert findings(monkeypatch, {})[1].detail == "Fixed: Sevens break."


def test_a_law_that_never_held_does_not_pass(monkeypatch):
    assert findings(monkeypatch, {7: ValueError("seven")}, numbers=[7])[0].status == "known"


def test_an_api_that_has_not_arrived_skips_and_one_that_has_gone_fails(monkeypatch):
    monkeypatch.setitem(ARRIVALS, "nnx.later", "99.0")
    monkeypatch.setitem(ARRIVALS, "nnx.gone", "0.10.0")
    later, gone = (law(needs=[name])(lambda: nnx.gone) for name in ("nnx.later", "nnx.gone"))
    assert checks_of(later)[0].run(Options()).detail.startswith("nnx.later arrives in Flax 99.0")
    assert checks_of(gone)[0].run(Options()).status == "failed"


def cases_of(strategy, examples=10, **options):
    seen = []
    checks_of(law(strategy, examples=examples)(lambda x: seen.append(x)))[0].run(Options(**options))
    return seen


def test_cases_depend_only_on_profile_and_seed():
    assert cases_of(seeds()) == cases_of(seeds()) != cases_of(seeds(), seed=1)
    assert cases_of(seeds(), profile="thorough") != cases_of(seeds(), profile="thorough")
    assert cases_of(seeds(), profile="thorough", seed=1) == cases_of(
        seeds(), profile="thorough", seed=1
    )


def test_few_examples_show_every_value_of_every_option():
    seen = cases_of(st.tuples(st.integers(0, 8), st.integers(0, 8), flags()))
    assert [len(set(column)) for column in zip(*seen, strict=True)] == [9, 9, 2]


def test_thorough_explores_wider_shapes():
    assert set(cases_of(widths())) == {1, 3, 4} < set(cases_of(widths(), profile="thorough"))


def test_failures_shrink_unless_told_not_to():
    @law(st.integers(0, 10**6))
    def small(n):
        assert n < 100

    assert checks_of(small)[0].run(Options()).case == "n=100"
    assert checks_of(small)[0].run(Options(shrink=False)).case != "n=100"


def test_a_failing_case_leaves_no_context_behind():
    def breaks_off():
        nnx.var_defaults(ref=True)
        raise KeyError

    seen = []
    assert isinstance(error_in_isolation(breaks_off), KeyError)
    assert error_in_isolation(lambda: seen.append(nnx.var_defaults().ref)) is None
    assert seen == [False] and not nnx.var_defaults().ref
