"""A diff of subjects sees a change wherever it lies, and sees none in rounding."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from nnx_verify import Subject
from nnx_verify.options import Options
from nnx_verify.report.compare import compare
from nnx_verify.report.model import Environment, Run
from nnx_verify.report.storage import load, to_json
from nnx_verify.subjects.checks import SubjectChecks
from nnx_verify.subjects.observations import observations_of

X = np.random.default_rng(0).normal(size=(2, 500, 4)).astype(np.float32)


class Model(nnx.Module):
    def __init__(self, change, rngs):
        self.change = change
        self.linear = nnx.Linear(4, 4, rngs=rngs)
        self.norm = nnx.BatchNorm(4, momentum=0.98 if change == "statistics" else 0.99, rngs=rngs)

    def __call__(self, x):
        y = self.norm(self.linear(x / 3 * 3 if self.change == "rounding" else x))
        if self.change == "gradient":
            y = jax.lax.stop_gradient(y) * 0.5 + y * 0.5
        if self.change == "position":
            y = y.at[1, 123, 2].multiply(1.01)
        scale = 1.01 if self.change == "masked" else 1
        return jnp.where(x > 1, -9000.0, y * scale)


@cache
def run_of(change):
    checks = SubjectChecks(Subject("model", partial(Model, change), (X,)))
    findings = [each.run(Options()) for each in observations_of(checks)]
    return Run(Environment("0", "0", "3"), findings)


def changed(old, new):
    return {each.id.split(".")[1].partition("[")[0] for each in compare(old, new).differences}


@pytest.mark.parametrize(
    ("change", "seen_by"),
    [
        ("masked", {"outputs", "gradients"}),
        ("position", {"outputs", "gradients"}),
        ("gradient", {"gradients"}),
        ("statistics", {"state_after_training"}),
        ("rounding", set()),
    ],
)
def test_a_change_is_seen_in_a_saved_report(tmp_path, change, seen_by):
    (path := tmp_path / "old.json").write_text(to_json([run_of(None)]))
    assert changed(*load(path), run_of(change)) - {"seeded_outputs"} == seen_by
