"""The public surface of Flax NNX."""

import inspect
import re
import tomllib
import warnings
from collections.abc import Callable, Iterator
from functools import partial, reduce
from pathlib import Path
from typing import Any

import flax
import jax
import optax
from flax import nnx

from nnx_verify.engine.observation import outcome
from nnx_verify.flax_api import config_flags, optimizer_step
from nnx_verify.models.arrays import on_device
from nnx_verify.models.objects.mirror import Holder
from nnx_verify.plugin.declarations import observation

FORMER_NAMES = tomllib.loads(Path(__file__).with_name("names.toml").read_text("utf-8"))
NAMESPACES = list(FORMER_NAMES)


def module_of(namespace: str) -> Any:
    return reduce(getattr, namespace.split("."), flax)


def names_in(namespace: str) -> list[str]:
    module = module_of(namespace)
    tried = {*dir(module), *FORMER_NAMES[namespace].split()}
    return sorted(name for name in tried if hasattr(module, name))


def public(namespace: str) -> Iterator[tuple[str, Any]]:
    """Each public name, and the methods that each class defines or takes from a private base."""
    for name in names_in(namespace):
        value = getattr(module_of(namespace), name)
        source = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
        imported = namespace != "nnx" and source.startswith("flax") and name in dir(nnx)
        if name.startswith("_") or imported or not source.startswith(("flax", "jax")):
            continue
        yield f"{namespace}.{name}", value
        if inspect.isclass(value) and source.startswith("flax"):
            bases = [base for base in value.__mro__[1:] if hasattr(nnx, base.__name__)]
            for member in dir(value):
                found = inspect.getattr_static(value, member, None)
                own = all(inspect.getattr_static(b, member, None) is not found for b in bases)
                if own and (member == "__call__" or not member.startswith("_")):
                    yield f"{namespace}.{name}.{member}", found


def parameters(value: Any) -> list[inspect.Parameter]:
    """Flax's own parameters. What it only re-exports belongs to JAX."""
    function = value.__init__ if inspect.isclass(value) else getattr(value, "__func__", value)
    if not (inspect.isfunction(function) and function.__module__.startswith("flax")):
        return []
    return [p for p in inspect.signature(function).parameters.values() if p.name != "self"]


def spell(default: Any) -> str:
    if callable(default):
        return str(getattr(default, "__name__", type(default).__name__))
    return re.sub(r"<(?:[\w.]+\.)?(\w+) object at 0x\w+>", r"\1", repr(default))


@observation(NAMESPACES, impact="loud")
def test_public_names(namespace: str) -> dict[str, str]:
    """The public names of `flax.nnx`, and the methods of its classes."""
    return {name: "public" for name, _ in public(namespace)}


def warned_by(use: Callable[[], object]) -> tuple[Any, list[str]]:
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = outcome(use)
    return result, sorted({warning.category.__name__ for warning in caught} - {"ResourceWarning"})


def reach(module: Any, name: str) -> None:
    """Look a name up. A function is also called, with too few arguments to do more than warn."""
    value = getattr(module, name)
    required = (p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters(value))
    if inspect.isfunction(value) and any(required):
        value()


def standing(namespace: str, name: str) -> str:
    """Whether a name warns, or only stands for another. Nothing if it is in good standing."""
    module = module_of(namespace)
    value = getattr(module, name)
    if name.startswith("_") or not str(getattr(value, "__module__", "")).startswith("flax"):
        return ""
    words = ["deprecated"] * bool(warned_by(partial(reach, module, name))[1])
    own = getattr(value, "__name__", name)
    named: Any = getattr(module, own, None)
    if own != name and inspect.unwrap(named) is inspect.unwrap(value):
        words.append(f"an alias of {namespace}.{own}")
    return ", and ".join(words)


@observation(NAMESPACES, impact="minor")
def test_deprecated_names(namespace: str) -> dict[str, str]:
    """The public names that warn when they are used, or only stand for another."""
    return {
        f"{namespace}.{name}": words
        for name in names_in(namespace)
        if (words := standing(namespace, name))
    }


@observation(NAMESPACES, impact="loud")
def test_signatures(namespace: str) -> dict[str, str]:
    """The parameters of each public function and class, and where each may be passed."""
    return {
        f"{name}({p.name})": f"position {index}"
        if p.kind < p.VAR_POSITIONAL
        else p.kind.description
        for name, value in public(namespace)
        for index, p in enumerate(parameters(value))
    }


@observation(NAMESPACES)
def test_default_values(namespace: str) -> dict[str, str]:
    """The default value of each optional parameter."""
    return {
        f"{name}({p.name})": spell(p.default)
        for name, value in public(namespace)
        for p in parameters(value)
        if p.default is not p.empty
    }


@observation()
def test_config_defaults() -> dict[str, Any]:
    """Flax's config flags, and the JAX settings that decide what a seed gives."""
    names = ("jax_threefry_partitionable", "jax_default_prng_impl", "jax_enable_x64")
    return config_flags() | {name: getattr(jax.config, name) for name in names}


def everyday_uses() -> dict[str, Callable[[], object]]:
    x, model = on_device([1]), Holder(w=nnx.Param(on_device([1])))
    cell = partial(nnx.GRUCell, 2, 2, rngs=nnx.Rngs(0))
    return {
        "variable.value": lambda: model.w.value,
        "variable.raw_value": lambda: model.w.raw_value,
        "variable[...]": lambda: model.w[...],
        "Param(sharding=)": lambda: nnx.Param(x, sharding=None),
        "Param(on_get_value=)": lambda: nnx.Param(x, on_get_value=lambda _, value: value),
        "nnx.VariableState": lambda: nnx.VariableState,
        "split, merge, update": lambda: nnx.update(nnx.merge(*nnx.split(model)), nnx.state(model)),
        "state.to_pure_dict()": lambda: nnx.state(model).to_pure_dict(),
        "state.flat_state()": lambda: nnx.state(model).flat_state(),
        "state.filter()": lambda: nnx.state(model).filter(nnx.Param),
        "state - state": lambda: nnx.state(model) - nnx.state(model),
        "module.iter_modules()": lambda: list(model.iter_modules()),
        "module.eval()": model.eval,
        "module.sow()": lambda: Holder().sow(nnx.Intermediate, "seen", x),
        "module.perturb()": lambda: Holder().perturb("seen", x),
        "rngs.fork(split=)": lambda: nnx.Rngs(0).fork(split=2),
        "GRUCell(carry_init=)": lambda: cell(carry_init=nnx.initializers.ones),
        "GRUCell(keep_rngs=True)": lambda: cell(keep_rngs=True),
        "nnx.jit": lambda: nnx.jit(lambda model: None)(model),
        "Optimizer.update": lambda: optimizer_step(
            nnx.Optimizer(model, optax.identity(), wrt=nnx.Param), model, nnx.state(model)
        ),
    }


@observation(impact="minor")
def test_warnings() -> dict[str, str]:
    """The warnings that everyday code raises."""
    raised = {}
    for name, use in everyday_uses().items():
        result, kinds = warned_by(use)
        raised[name] = result if isinstance(result, str) else ", ".join(kinds) or "none"
    return raised
