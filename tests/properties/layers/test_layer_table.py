"""The table of layers is complete for the pinned release."""

import inspect

import pytest
from flax import nnx
from hypothesis import given, settings

from nnx_verify.engine.recipes import parse, recipe
from nnx_verify.engine.search import smallest_failure
from nnx_verify.flax_api import has
from nnx_verify.models.layers.case import keywords_of
from nnx_verify.models.layers.examples import EXAMPLES
from nnx_verify.options import Options
from nnx_verify.plugin.items import checks_of
from nnx_verify.properties.layers import test_layer_coverage as coverage
from nnx_verify.reference.layers.table import DEFINITIONS
from nnx_verify.strategies.layers.cases import layer_cases
from nnx_verify.strategies.layers.table import LAYERS, TABLE

# Options that need a setting of their own, and so have a law of their own.
APART = {"axis_name", "axis_index_groups", "out_sharding", "qkv_sharding", "carry_init"}
APART |= {"state_axes", "broadcast_rngs", "rngs"}
APART |= set() if has("nnx.RoPE") else {"attention_fn"}  # the one alternative that Flax ships


def test_no_public_layer_is_uncovered():
    assert coverage.uncovered_layers() == []


def test_a_new_layer_shows_as_uncovered(monkeypatch):
    novel = type("Novel", (nnx.Module,), {"__module__": "flax.nnx.nn.linear"})
    monkeypatch.setattr(nnx, "Novel", novel, raising=False)
    finding = checks_of(coverage.test_every_layer_is_in_the_table)[0].run(Options())
    assert (finding.status, finding.detail) == ("skipped", "uncovered: no law checks nnx.Novel")


def test_each_layer_has_a_strategy_a_definition_and_an_example():
    assert TABLE.keys() == DEFINITIONS.keys()
    assert LAYERS.keys() == EXAMPLES.keys()


@pytest.mark.parametrize("name", [name for name in LAYERS if has(f"nnx.{name}")])
def test_each_option_is_generated(name):
    cases, layer = [], getattr(nnx, name)
    strategy = layer_cases(name=name, fitted=True)
    smallest_failure(cases.append, strategy, name=name, examples=60, options=Options())
    assert keywords_of(layer).keys() - APART <= {key for case in cases for key in case.options}
    in_call = {
        key
        for key, parameter in inspect.signature(layer.__call__).parameters.items()
        if parameter.default is not parameter.empty and not key.startswith("inputs_")
    }
    unused = {"reverse", "keep_order"} if name == "Bidirectional" else set()
    assert in_call - APART - unused <= {key for case in cases for key in case.keywords}


@settings(max_examples=10, deadline=None, database=None)
@given(layer_cases(name="MultiHeadAttention", fitted=True))
def test_a_case_survives_its_recipe(case):
    assert parse(recipe({"case": case})) == {"case": case}


def test_an_unknown_layer_is_named():
    with pytest.raises(ValueError, match="no strategy for 'Dense'"):
        layer_cases(name="Dense")
