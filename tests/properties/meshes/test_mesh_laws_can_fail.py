"""The laws about meshes, float64, Optax and Orbax reject wrong variants of Flax.

Most need several devices, and so a process of their own.
"""

import json
import re
import subprocess
import sys

import pytest

from nnx_verify.models.arrays import on_device
from nnx_verify.models.optax_rules import exports, missing_arguments
from nnx_verify.models.optax_runs import plain_start, plain_step

PROGRAM = """
import json, sys
from importlib import import_module
from unittest.mock import patch
from nnx_verify.engine.startup import use_own_settings
use_own_settings()
import jax, jax.numpy as jnp
from flax import nnx
from nnx_verify.engine.compiler import compile_cheaply
from nnx_verify.engine.runner import verdict_on
from nnx_verify.options import Options
from nnx_verify.plugin.items import checks_of
compile_cheaply()

def gathered(x):
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.empty or not hasattr(x, "shape"):
        return x
    put = jax.sharding.reshard if mesh.are_all_axes_explicit else jax.lax.with_sharding_constraint
    return put(x, jax.P())

def on_a_mesh(wrong):
    return lambda y: y if jax.sharding.get_abstract_mesh().empty else wrong(y)

def with_wrong_slope(y):
    return y + (y - jax.lax.stop_gradient(y)) / 1000

def result(owner, name, change):
    right = getattr(owner, name)
    return patch.object(owner, name, lambda *a, **k: change(right(*a, **k)))

def mapped(change):
    return lambda tree: jax.tree.map(change, tree)

def without_counts(update):
    return lambda node, state: update(node, nnx.filter_state(state, nnx.Not(nnx.RngCount)))

outcomes = {}
for name, (topic, law, subject, case, fault) in json.loads(sys.argv[1]).items():
    test = getattr(import_module(f"nnx_verify.properties.{topic}"), f"test_{law}")
    check = next(each for each in checks_of(test) if getattr(each, "subject", None) == subject)
    with eval(fault):
        failure = verdict_on(check, Options(shrink=False, case=case)).failure
    outcomes[name] = failure and f"{type(failure.error).__name__}: {failure.error}"
print(json.dumps(outcomes))
"""
PLACEMENT, LAYERS = "meshes.test_placement", "meshes.test_layer_meshes"
SLOPES = "layers.test_layer_gradients", "float64_values_and_gradients"
ON_A_MESH = "training.test_optax_table", "equals_optax_on_a_mesh"
OPTIMIZER = "nnx.training.optimizer"
# The law, its subject and case, the fault, and what the failure must say.
FAULTS = {
    "a clone is gathered": (
        *(PLACEMENT, "copies_keep_the_placement", "", None),
        "result(nnx, 'clone', mapped(gathered))",
        "expected: rows",
    ),
    "remat gathers its result": (
        *(PLACEMENT, "transforms_keep_the_placement", "remat", None),
        "result(nnx, 'remat', lambda f: lambda *a, **k: gathered(f(*a, **k)))",
        "expected: rows",
    ),
    "a layer is wrong on a mesh alone": (
        *(LAYERS, "equals_definition", "LayerNorm", None),
        "result(nnx.LayerNorm, '__call__', on_a_mesh(lambda y: 1.001 * y))",
        "differs at output",
    ),
    "the same, where JAX refuses the explicit mesh": (
        *(LAYERS, "equals_definition", "Conv"),
        "case=TypicalCall('Conv').case, choice=0, explicit=True",
        "result(nnx.Conv, '__call__', on_a_mesh(lambda y: 1.001 * y))",
        "differs at output",
    ),
    "a layer gathers its batch": (
        *(LAYERS, "a_divided_batch_stays_divided", "Linear", None),
        "result(nnx.Linear, '__call__', gathered)",
        "expected: devices",
    ),
    "a gradient is off by a thousandth": (
        *(*SLOPES, "BatchNorm", None),
        "result(nnx.BatchNorm, '__call__', with_wrong_slope)",
        "differs at 0/",
    ),
    "the same, under the bug of attention": (
        *(*SLOPES, "MultiHeadAttention", None),
        "result(nnx.MultiHeadAttention, '__call__', with_wrong_slope)",
        "differs at 0/",
    ),
    "float64 passes through float32": (
        *(*SLOPES, "Linear", None),
        "result(nnx.Linear, '__call__', lambda y: y.astype('float32').astype(y.dtype))",
        "differs at output",
    ),
    "a layer is wrong everywhere, by no known bug": (
        *(*SLOPES, "GroupNorm", None),
        "result(nnx.GroupNorm, '__call__', lambda y: 2 * y)",
        "differs at output",
    ),
    "slots are gathered": (
        *(*ON_A_MESH, "optimizers", "rule='optax.adam', placement=Placement()"),
        f"result({OPTIMIZER}, 'to_opt_state', mapped(gathered))",
        "expected: rows",
    ),
    "the same, under the bug of slots": (
        *(*ON_A_MESH, "scalings", "rule='optax.scale_by_lbfgs', placement=Placement(by='names')"),
        f"result({OPTIMIZER}, 'to_opt_state', mapped(gathered))",
        "got: +None",
    ),
    "a restored stream starts again": (
        *("training.test_orbax", "a_resumed_run_goes_on_the_same", "in place", None),
        "patch.object(nnx, 'update', without_counts(nnx.update))",
        "rngs/dropout/count",
    ),
}


def test_each_fault_is_caught():
    faults = {name: row[:-1] for name, row in FAULTS.items()}
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM, json.dumps(faults)])
    for name, outcome in json.loads(printed).items():
        assert re.match(f"(?s)Mismatch: .*{FAULTS[name][-1]}", outcome or ""), (name, outcome)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_each_rule_of_optax_has_its_arguments_and_runs():
    assert len(exports()) > 120
    for rule in exports():
        assert missing_arguments(rule) == set(), rule
        assert plain_step(rule, **plain_start(rule, on_device))["weights"].keys() == {"p0", "p1"}
