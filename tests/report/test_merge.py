import pytest

from nnx_verify.report.finding import Finding
from nnx_verify.report.merge import merge
from nnx_verify.report.model import Environment, Problem, ReportError, Run


def shard(number, ran, of=2, suite="ab", **traits):
    traits = {"flax": "1", "jax": "1", "python": "3.12.1", "target": "t"} | traits
    environment = Environment(shard=(number, of), not_run=sorted({*suite} - {*ran}), **traits)
    return Run(environment, [Finding(id, "passed", "") for id in ran])


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (shard(1, "a"), "1/2 of t is given more than once"),
        (shard(2, "b", of=3), "splits into"),
        (shard(2, "b", jax="2"), "differ in JAX"),
        (shard(2, "b", settings={"nnx-profile": "quick"}), "differ in settings"),
        (shard(2, "b", settings={"nnx-flax-config": ["a=0"]}), "nnx-flax-config: not set, a=0"),
        (shard(2, "b", orbax="2"), "differ in Orbax"),
        (shard(2, "bc", suite="abc"), "Only some shards of t know c"),
        (shard(2, "a"), "No shard of t ran b"),
        (shard(2, "b", target="other"), "2/2 of t is missing"),
    ],
)
def test_shards_that_make_no_whole_are_refused(second, cause):
    with pytest.raises(ReportError, match=cause):
        merge([shard(1, "a"), second])


def test_a_shards_problem_becomes_the_wholes():
    problem = Problem("unavailable", "No index.")
    (whole,) = merge([shard(1, "a"), shard(2, "", flax=None, problem=problem)])
    assert whole.environment.problem == problem
