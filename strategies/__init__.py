"""Hypothesis strategies for NNX. Each takes keywords only and generates plain data.

The general ones are here. `layers`, `transforms`, `training` and `bridges` hold the rest.
"""

from nnx_verify.strategies.containers import dict_edits, list_edits
from nnx_verify.strategies.founding import optional_layers, papers, two_styles, warm_starts, writes
from nnx_verify.strategies.layers.cases import layer_cases
from nnx_verify.strategies.machine import GraphMachine
from nnx_verify.strategies.objects import filters, graphs, trees, variables
from nnx_verify.strategies.scalars import (
    batches,
    flags,
    float_flags,
    layer_counts,
    maybe_floats,
    numbers,
    seeds,
    vectors,
    widths,
)

__all__ = [
    "GraphMachine",
    "batches",
    "dict_edits",
    "filters",
    "flags",
    "float_flags",
    "graphs",
    "layer_cases",
    "layer_counts",
    "list_edits",
    "maybe_floats",
    "numbers",
    "optional_layers",
    "papers",
    "seeds",
    "trees",
    "two_styles",
    "variables",
    "vectors",
    "warm_starts",
    "widths",
    "writes",
]
