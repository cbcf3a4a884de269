"""One call of one built-in layer, as plain data, and the layer built from it."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any
from zlib import crc32

import jax
import jax.numpy as jnp
from flax import nnx
from flax.nnx.nn import attention, dtypes

from nnx_verify.models.layers.data import ARRAY_SPECS, FillInit, SpyHook

# The shapes of the arrays that each watched hook was handed.
Sightings = dict[str, list[tuple[int, ...]]]


@dataclass(frozen=True)
class LayerCase:
    """`nnx.NAME(**options).METHOD(*inputs, **keywords)`, or `nnx.NAME(...)` for a function.

    Strings stand for dtypes, functions, Variable types and `rngs`, by the option's name.
    """

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    inputs: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    method: str = "__call__"
    seed: int = 0

    @property
    def layer(self) -> Any:
        """The class or the function."""
        return getattr(nnx, self.name, None) or getattr(attention, self.name)

    def build(self, rngs: Any = None, *, blank: bool = True, seen: Sightings | None = None) -> Any:
        """The layer. If `blank`, initialisers that were left out give zeros, compiling nothing."""
        if not isinstance(layer := self.layer, type):
            return layer
        rngs = nnx.Rngs(self.seed) if rngs is None else rngs
        options = dict.fromkeys(initialisers_of(layer) if blank else (), FillInit()) | self.options
        if "rngs" in required_by(layer):
            options.setdefault("rngs", "Rngs")
        return layer(**self.realised(options, rngs, blank, seen))

    def call(self, layer: Any, arrays: Any = None, seen: Sightings | None = None) -> Any:
        inputs, keywords = self.arrays() if arrays is None else arrays
        others = {name: value for name, value in self.keywords.items() if name not in keywords}
        rngs = nnx.Rngs(self.seed + 1) if {"rngs", "dropout_rng"} & others.keys() else None
        keywords = keywords | self.realised(others, rngs, seen=seen)
        return getattr(layer, self.method)(*inputs, **keywords)

    def arrays(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The inputs, and the keywords that are arrays."""
        held = {name: value for name, value in self.keywords.items() if specs_in(value)}
        return self.made("", self.inputs), {name: self.made(name, held[name]) for name in held}

    def made(self, name: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(self.made(f"{name}/{index}", item) for index, item in enumerate(value))
        is_spec = isinstance(value, ARRAY_SPECS)
        return value.make(self.seed + crc32(name.encode())) if is_spec else value

    def realised(
        self, named: dict[str, Any], rngs: Any, blank: bool = True, seen: Sightings | None = None
    ) -> dict[str, Any]:
        def realise(name: str, value: Any) -> Any:
            match value:
                case LayerCase() if name == "attention_fn":
                    return partial(nnx.dot_product_attention_with_rope, rope=value.build(rngs))
                case LayerCase():
                    return value.build(rngs, blank=blank, seen=seen)
                case FillInit():
                    return value.make()
                case SpyHook():
                    return spy(name, [] if seen is None else seen.setdefault(name, []))
                case str():
                    return meaning(name, value, rngs)
            return self.made(name, value)

        return {name: realise(name, value) for name, value in named.items()}

    def but(self, **options: Any) -> "LayerCase":
        return replace(self, options=self.options | options)

    def called_with(self, **keywords: Any) -> "LayerCase":
        return replace(self, keywords=self.keywords | keywords)

    def asking(self, **options: Any) -> "LayerCase":
        """A layer takes its options when it is built, and a function when it is called."""
        return self.called_with(**options) if self.name.islower() else self.but(**options)

    def get(self, name: str, default: Any = None) -> Any:
        """An option as the call sees it."""
        return dict(self.settings()).get(name, default)

    def settings(self) -> Iterator[tuple[str, Any]]:
        """Each option and keyword that is set, those of nested layers first."""
        own = [*self.options.items(), *self.keywords.items()]
        for _, value in own:
            if isinstance(value, LayerCase):
                yield from value.settings()
        yield from ((name, value) for name, value in own if value is not None)


def specs_in(value: Any) -> list[Any]:
    return [leaf for leaf in jax.tree.leaves(value) if isinstance(leaf, ARRAY_SPECS)]


def meaning(option: str, text: str, rngs: Any) -> Any:
    if option.endswith(("dtype", "element_type")):
        return jnp.dtype(text).type
    if option == "reduce_fn":
        return {"add": jax.lax.add, "maximum": jax.lax.max}[text]
    if option.endswith(("_fn", "_type")):
        return getattr(nnx, text, None) or getattr(jnp, text)
    if option == "variable_filter":
        return nnx.Param if text == "Param" else nnx.PathContains(text)
    if option in ("rngs", "dropout_rng"):
        return {"Rngs": lambda: rngs, "stream": lambda: rngs.default, "key": rngs}[text]()
    return text


def spy(option: str, shapes: list[tuple[int, ...]]) -> Callable[..., Any]:
    usual: dict[str, Any] = {
        "einsum_op": jnp.einsum,
        "conv_general_dilated": jax.lax.conv_general_dilated,
    }
    other = dtypes.promote_dtype if option.endswith("promote_dtype") else jax.lax.dot_general

    def watched(*arguments: Any, **keywords: Any) -> Any:
        shapes.extend(leaf.shape for leaf in jax.tree.leaves(arguments) if hasattr(leaf, "shape"))
        return usual.get(option, other)(*arguments, **keywords)

    return (lambda: watched) if option.endswith("_cls") else watched


@cache
def keywords_of(layer: type) -> dict[str, Any]:
    """The constructor's keywords and their defaults, with those that it passes to its base."""
    found = dict(inspect.signature(vars(layer).get("__init__", layer)).parameters)
    inherited = keywords_of(layer.__mro__[1]) if found.pop("kwargs", None) else {}
    return inherited | {name: found[name].default for name in found if name != "self"}


def required_by(layer: type) -> list[str]:
    return [name for name, value in keywords_of(layer).items() if value is inspect.Parameter.empty]


def initialisers_of(layer: type) -> list[str]:
    return [
        name
        for name, default in keywords_of(layer).items()
        if name.endswith(("_init", "_initializer")) and callable(default) and name != "carry_init"
    ]
