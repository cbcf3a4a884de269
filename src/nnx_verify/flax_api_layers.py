"""How releases differ in what their layers accept."""

from typing import Any

from nnx_verify.flax_api import has, since


def accepts(layer: str, option: str, value: Any = None, method: str | None = None) -> bool:
    """Whether this release's constructor, function or method takes the option with this value."""
    if option == "rngs" and value not in (None, "Rngs") and not since("0.11.0"):
        return False
    if layer == "dot_product_attention_weights":
        layer = "dot_product_attention"
    owner = f"nnx.{layer}.{method}" if method else f"nnx.{layer}"
    inherited = layer != "LoRALinear" or accepts("Linear", option, value, method)
    return has(f"{owner}({option})") and inherited


def pads_by_reflection() -> bool:
    return since("0.10.5")


def groups_query_heads() -> bool:
    """Whether the attention functions take fewer key heads than query heads."""
    return since("0.12.4")


def lora_passes_keywords() -> bool:
    return since("0.12.7")


def checks_attention_dropout() -> bool:
    """Whether the attention functions refuse a bad rate or a missing key themselves."""
    return since("0.12.9")


def keeps_streams() -> bool:
    """Whether layers fork a stream of their own, and take a stream where they take `Rngs`."""
    return since("0.11.0")


def state_axes_is_a_mapping() -> bool:
    return since("0.12.0")
