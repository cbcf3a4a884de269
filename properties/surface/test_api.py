"""The public surface of Flax NNX."""

import inspect
import re
import warnings
from collections.abc import Callable, Iterator
from functools import reduce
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

NAMESPACES = ["nnx", "nnx.metrics", "nnx.bridge", "nnx.initializers"]


def public(namespace: str) -> Iterator[tuple[str, Any]]:
    """Each public name, and the methods that each class defines or takes from a private base."""
    module = reduce(getattr, namespace.split("."), flax)
    for name in sorted(dir(module)):
        value = getattr(module, name)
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
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = outcome(use)
        kinds = sorted({warning.category.__name__ for warning in caught} - {"ResourceWarning"})
        raised[name] = result if isinstance(result, str) else ", ".join(kinds) or "none"
    return raised
