"""Per-Variable axes and shardings, as each mode spells them."""

from collections.abc import Callable, Mapping
from typing import Any

from flax import nnx

from nnx_verify.models.transforms.styles import Style


def by_type(
    style: Style, model: Any, choices: Mapping[type, Any], filters: Callable[..., Any]
) -> Any:
    """A prefix that gives each type of Variable in `model` its own choice.

    `filters` is `nnx.StateAxes` or `nnx.StateSharding`, which need graph updates.
    """
    first, *others = choices.values()
    if all(other == first for other in others) and not style.named:
        return first
    if style.updates:
        return filters(dict(choices))
    return nnx.prefix(model, choices, **({"graph": style.graph} if style.explicit else {}))
