"""The only place that knows how Flax releases spell things differently.

Spellings go by version, not by probing, so that an API that disappears is a finding.
"""

import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from typing import Any

import flax
import jax
from flax import nnx
from packaging.version import Version

FLAX = Version(Version(flax.__version__).base_version)


def names_in(entry: str) -> list[str]:
    if call := re.fullmatch(r"(.+)\((.+)\)", entry):
        return [f"{call[1]}({option})" for option in call[2].split(", ")]
    return [entry]


ARRIVALS = {
    name: release
    for release, entries in tomllib.loads(
        files("nnx_verify").joinpath("flax_arrivals.toml").read_text("utf-8")
    ).items()
    for entry in entries
    for name in names_in(entry)
}


@cache
def since(release: str) -> bool:
    return Version(release) <= FLAX


def has(name: str) -> bool:
    """Whether `name`, such as "nnx.List" or "nnx.clone(arrays)", is due in this release."""
    if name not in ARRIVALS:
        hint = "".join(f"; did you mean {near!r}?" for near in get_close_matches(name, ARRIVALS, 1))
        raise LookupError(f"{name!r} is not in flax_arrivals.toml{hint}")
    return since(ARRIVALS[name])


@contextmanager
def flags_set(flags: dict[str, Any]) -> Iterator[None]:
    before = {name: getattr(flax.config, name) for name in flags}
    try:
        for name, value in flags.items():
            flax.config.update(name, value)
        yield
    finally:
        for name, value in before.items():
            flax.config.update(name, value)


@contextmanager
def graph_mode(graph: bool = True, updates: bool | None = None) -> Iterator[None]:
    """Ask for graph or tree mode, whatever the default. Tree mode exists from 0.12.5."""
    flags = {"nnx_graph_mode": graph} if since("0.12.5") else {}
    if since("0.12.6"):
        flags["nnx_graph_updates"] = graph if updates is None else updates
    with flags_set(flags):
        yield


def config_flags() -> dict[str, Any]:
    return dict(flax.config._values)


def set_flax_flags(assignments: Iterable[str]) -> None:
    flags = config_flags()
    for assignment in assignments:
        name, _, text = (part.strip() for part in assignment.partition("="))
        if name not in flags:
            raise ValueError(
                f"Flax {flax.__version__} has no config flag {name!r}; it has {', '.join(flags)}"
            )
        switch, words = isinstance(flags[name], bool), {"true": 1, "1": 1, "false": 0, "0": 0}
        try:
            flax.config.update(name, bool(words[text.lower()]) if switch else int(text))
        except (KeyError, ValueError):
            wanted = "true or false" if switch else "a whole number"
            raise ValueError(f"the Flax flag {name} takes {wanted}, not {text!r}") from None


# The object model


def object_type() -> Any:
    """The base of a Module, an Rngs and any other NNX graph node."""
    return nnx.Pytree if since("0.11.1") else nnx.Object


def is_object(x: Any) -> bool:
    return isinstance(x, object_type())


def is_variable(x: Any) -> bool:
    return isinstance(x, nnx.Variable if since("0.11.0") else (nnx.Variable, nnx.VariableState))


def variable_type(variable: Any) -> type:
    return type(variable) if isinstance(variable, nnx.Variable) else variable.type


def read(variable: Any) -> Any:
    return variable.get_value() if since("0.12.1") else variable.value


def read_raw(variable: Any) -> Any:
    """The stored value, past any hook."""
    if since("0.12.1"):
        return variable.get_raw_value()
    return variable.raw_value if isinstance(variable, nnx.Variable) else variable.value


def write(variable: Any, value: Any) -> None:
    if since("0.12.1"):
        variable.set_value(value)
    else:
        variable.value = value


def assign(variable: Any, value: Any) -> None:
    """`variable[...] = value`, on the releases that allow it."""
    if since("0.10.7"):
        variable[...] = value
    else:
        variable.value = value


def metadata(variable: Any) -> dict[str, Any]:
    """What the user attached to a Variable, without Flax's own bookkeeping."""
    own = {"hijax", "ref", "eager_sharding", "is_hijax", "has_ref", "is_mutable", "mutable"}
    if since("0.10.3") and not since("0.10.4"):  # where it files the hooks of a subclass
        own |= {"get_value", "set_value", "create_value", "add_axis", "remove_axis"}
    return {
        name: value
        for name, value in variable.get_metadata().items()
        if name not in own and not name.endswith("_hooks")
    }


def set_metadata(variable: Any, **entries: Any) -> None:
    if since("0.12.0"):
        variable.set_metadata(**entries)
    else:
        for name, value in entries.items():
            setattr(variable, name, value)


def sharding_key() -> str:
    """The metadata entry that holds a Variable's sharding names."""
    if since("0.12.4"):
        return "out_sharding"
    return "sharding_names" if since("0.11.2") else "sharding"


def attributes(node: Any) -> dict[Any, Any]:
    """An NNX object's attributes, without Flax's own bookkeeping."""
    return {
        name: value
        for name, value in vars(node).items()
        if not str(name).startswith(("_object__", "_pytree__"))
    }


def check_attributes(node: Any) -> None:
    """Raises for data in a static attribute, which up to 0.12.4 waits for the constructor's end."""
    if since("0.12.0") and node._pytree__is_pytree:
        nnx.check_pytree(node)


def data(value: Any) -> Any:
    """Mark an attribute as data; before 0.11 every container was."""
    return nnx.data(value) if since("0.11.0") else value


def module_list(items: Iterable[Any]) -> Any:
    return nnx.List(items) if since("0.12.0") else data(list(items))


def to_pure_dict(state: Any) -> dict[Any, Any]:
    return nnx.to_pure_dict(state) if since("0.10.4") else state.to_pure_dict()


def replace_by_pure_dict(state: Any, pure: dict[Any, Any]) -> None:
    if since("0.10.4"):
        nnx.replace_by_pure_dict(state, pure)
    else:
        state.replace_by_pure_dict(pure)


def optimizer_step(optimizer: Any, model: Any, grads: Any, **extra: Any) -> Any:
    if since("0.11.0"):
        return optimizer.update(model, grads, **extra)
    return optimizer.update(grads, **extra)


def view(node: Any, **modes: Any) -> Any:
    return (nnx.view if since("0.12.4") else nnx.set_mode)(node, **modes)


def state_function(name: str) -> Any:
    """`nnx.split_state` and its kin, which began as methods of State."""
    methods = {"to_flat_state": "flat_state", "from_flat_state": "from_flat_path"}
    if since("0.10.4"):
        return getattr(nnx, name)
    if name == "map_state":
        return lambda f, state: state.map(f)
    return getattr(nnx.State, methods.get(name, name.removesuffix("_state")))


def iter_modules(module: Any) -> Iterator[Any]:
    return nnx.iter_modules(module) if since("0.12.1") else module.iter_modules()


def iter_children(module: Any) -> Iterator[Any]:
    return nnx.iter_children(module) if since("0.12.1") else module.iter_children()


def as_pure(tree: Any) -> Any:
    return (nnx.as_pure if since("0.12.7") else nnx.pure)(tree)


def with_vars(node: Any, **options: Any) -> Any:
    return (nnx.with_vars if since("0.12.8") else nnx.vars_as)(node, **options)


def with_hooks(initializer: Any, event: str, hooks: Any) -> Any:
    """`nnx.with_metadata`, with hooks for an event such as "get_value"."""
    keyword = f"on_{event}" if since("0.12.7") else f"{event}_hooks"
    return nnx.with_metadata(initializer, **{keyword: hooks})


def view_hook_name() -> str:
    """The method through which a module takes part in `view`."""
    return "set_view" if since("0.12.4") else "set_mode"


class OpaqueModule(nnx.Module, **({"pytree": False} if since("0.11.0") else {})):  # type: ignore[misc]
    """A module that is no JAX pytree, as all were before 0.11."""


def write_raw(variable: Any, value: Any) -> None:
    """Store a value, past any hook."""
    if since("0.12.1"):
        variable.set_raw_value(value)
    else:
        variable.raw_value = value


# Layers


def accepts(layer: str, option: str, value: Any = None, method: str | None = None) -> bool:
    """Whether this release's constructor, function or method takes the option with this value."""
    if option == "rngs" and value not in (None, "Rngs") and not since("0.11.0"):
        return False
    if layer == "dot_product_attention_weights":
        layer = "dot_product_attention"
    owner = f"nnx.{layer}.{method}" if method else f"nnx.{layer}"
    return has(f"{owner}({option})")


def pads_by_reflection() -> bool:
    return since("0.10.5")


def groups_query_heads() -> bool:
    """Whether the attention functions take fewer key heads than query heads."""
    return since("0.12.4")


def jax_attends_in_float16() -> bool:
    """Whether JAX's own attention, which Flax calls, compiles in float16 for a CPU."""
    return jax.__version_info__ >= (0, 12, 1)


def keeps_streams() -> bool:
    """Whether layers fork a stream of their own, and take a stream where they take `Rngs`."""
    return since("0.11.0")


def state_axes_is_a_mapping() -> bool:
    return since("0.12.0")


# Transforms and sharding


def mode_keywords(graph: bool, updates: bool) -> dict[str, bool]:
    """The keywords that ask a transform for a mode, as far as this release has them."""
    if since("0.12.6"):
        return {"graph": graph, "graph_updates": updates}
    return {"graph": graph} if since("0.12.5") else {}


def use_mesh(mesh: Any) -> AbstractContextManager[Any]:
    """Make `mesh` the current one, in the way that this release looks for it."""
    return jax.set_mesh(mesh) if since("0.11.2") else mesh


def eager_sharding(on: bool) -> AbstractContextManager[None]:
    """Whether new Variables act on their sharding names. Before 0.12.0 they never did."""
    return flags_set({"flax_always_shard_variable": on} if since("0.12.0") else {})


# Training


def graph_option(graph: bool | None) -> dict[str, Any]:
    """The `graph` argument of Optimizer and EMA, or nothing for the ambient mode."""
    return {} if graph is None else {"graph": graph}


def float64() -> Any:
    """The context manager moved in JAX 0.8."""
    return jax.enable_x64(True) if hasattr(jax, "enable_x64") else jax.experimental.enable_x64()
