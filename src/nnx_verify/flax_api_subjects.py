"""Release spellings that the any-module laws need."""

from typing import Any

from nnx_verify.flax_api import since


def write_raw(variable: Any, value: Any) -> None:
    """Store a value, past any hook."""
    if since("0.12.1"):
        variable.set_raw_value(value)
    else:
        variable.raw_value = value
