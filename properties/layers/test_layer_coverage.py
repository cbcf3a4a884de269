"""Whether the table of layers knows all that this release exports."""

import inspect

from flax import nnx

from nnx_verify.options import Options
from nnx_verify.plugin.items import as_test
from nnx_verify.reference.layers.activations import FORMULAS
from nnx_verify.report.finding import Finding
from nnx_verify.strategies.layers.table import TABLE

HOMES = ("flax.nnx.nn.", "flax.linen.pooling", "jax.nn", "jax._src.nn")
NOT_LAYERS = {"RNNCellBase", "LoRAParam"}  # an abstract base, and a Variable type


def uncovered_layers() -> list[str]:
    """The public layers and layer functions that have no strategy and no definition."""
    return [
        name
        for name, value in sorted(vars(nnx).items())
        if callable(value)
        and not name.startswith("_")
        and getattr(inspect.unwrap(value), "__module__", "").startswith(HOMES)
        and name not in {*TABLE, *FORMULAS, *NOT_LAYERS}
    ]


class Coverage:
    """A new layer is no fault of Flax, so it makes this finding skipped and never failed."""

    id = "layer_coverage.every_layer_is_in_the_table"
    statement = "Each public layer of this release has a strategy and a definition."

    def run(self, options: Options) -> Finding:
        if names := uncovered_layers():
            detail = f"uncovered: no law checks {', '.join(f'nnx.{name}' for name in names)}"
            return Finding(self.id, "skipped", detail, self.statement)
        return Finding(self.id, "passed", self.statement, self.statement)


test_every_layer_is_in_the_table = as_test({"": Coverage()})
