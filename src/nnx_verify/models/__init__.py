"""Plain-data specs, and the modules built from them."""

from nnx_verify.models.founding.optional_layer import OptionalLayerModel, conditional_forward
from nnx_verify.models.founding.paper_network import PaperNetwork
from nnx_verify.models.founding.two_styles import CompactMLP, SetupMLP
from nnx_verify.models.founding.warm_start import LinearStack, add_layer_warm_start

__all__ = [
    "CompactMLP",
    "LinearStack",
    "OptionalLayerModel",
    "PaperNetwork",
    "SetupMLP",
    "add_layer_warm_start",
    "conditional_forward",
]
