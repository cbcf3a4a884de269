"""Mistakes in a Subject, refused by name before any law runs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
from hypothesis.strategies import SearchStrategy

from nnx_verify.flax_api import is_object
from nnx_verify.subjects.laws.catalogue import LAWS, laws_of
from nnx_verify.subjects.subject import Subject

SAVED_STATE = "saved_state_restores"
FUNCTIONS = {
    "build": "lambda rngs: Model(rngs=rngs)",
    "call": "lambda model, x: model.encode(x)",
    "rngs": "lambda seed: nnx.Rngs(params=seed, dropout=seed + 1)",
    "eval": "lambda model: model.eval()",
    "context": "lambda: jax.set_mesh(mesh)",
}
OPTIONAL_FUNCTIONS = {
    "eval_call": "lambda model, x: model(x, train=False)",
    "flag_on": "lambda rngs: Model(extra=True, rngs=rngs)",
    "grown": "lambda rngs: Model(layers=3, rngs=rngs)",
    "real_positions": "lambda tokens, mask: mask",
    "optimizer": "lambda model: nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param)",
    "train_step": "lambda model, optimizer, x: step(model, optimizer, x)",
    "save": "lambda model, optimizer, folder: write(folder, model, optimizer)",
    "load": "lambda model, optimizer, folder: read(folder, model, optimizer)",
    "warm_start": "lambda source, target: copy_layers(source, target)",
}
NEEDS = {
    "flag_on": "flag_adds",
    "flag_adds": "flag_on",
    "flag_keeps": "flag_on",
    "warm_start": "grown",
    "train_step": "optimizer",
    "optimizer": "train_step",
    "save": "load",
    "load": "save",
}


def validate(subject: Subject) -> Subject:
    if not isinstance(subject, Subject):
        raise TypeError(f"expected a Subject, not {type(subject).__name__}")
    if not (isinstance(subject.name, str) and subject.name.strip() and subject.name.isprintable()):
        raise ValueError(f"a Subject's name must be one line of text, not {subject.name!r}")
    if problem := next(iter(problems_of(subject)), None):
        raise ValueError(f"Subject {subject.name!r}: {problem}")
    return subject


def problems_of(subject: Subject) -> Iterable[str]:
    for name, example in (FUNCTIONS | OPTIONAL_FUNCTIONS).items():
        value = getattr(subject, name)
        # Models and meshes are callable too.
        made_already = is_object(value) or (name == "context" and is_entered(value))
        if made_already or not (callable(value) or (value is None and name not in FUNCTIONS)):
            yield f"{name} must be a function, such as `{example}`, not {type(value).__name__}"
    if not isinstance(subject.inputs, tuple | SearchStrategy):
        kind = type(subject.inputs).__name__
        yield f"inputs must be a tuple of arguments, such as `(x,)`, or a strategy, not {kind}"
    if not (isinstance(subject.perturb, Real) and 0 <= subject.perturb < 1):
        yield f"perturb must be at least 0 and less than 1, not {subject.perturb!r}"
    for name in ("rtol", "atol"):
        value = getattr(subject, name)
        if value is not None and not (isinstance(value, int | float) and 0 <= value < float("inf")):
            yield f"{name} must be a finite number, 0 or more, not {value!r}"
    for name in ("flag_adds", "flag_keeps", "untrained"):
        if not is_paths(getattr(subject, name)):
            yield f'{name} must be a list of paths, such as `["blocks/0"]`'
    if not all(is_paths(group) and len(group) > 1 for group in subject.tied):
        yield 'tied must be a list of groups of paths, such as `[("embed/table", "head/table")]`'
    ways = subject.same_as.items() if isinstance(subject.same_as, Mapping) else [(None, None)]
    if not all(
        isinstance(name, str) and name.isprintable() and callable(way) for name, way in ways
    ):
        yield 'same_as must map names to functions, such as `{"cached": decode_step_by_step}`'
    if subject.causal_axis is not None and type(subject.causal_axis) is not int:
        yield f"causal_axis must be the number of an axis, not {subject.causal_axis!r}"
    if subject.dtype is not None and not is_half_type(subject.dtype):
        yield f"dtype must be a half-precision type, such as jnp.bfloat16, not {subject.dtype!r}"
    if not isinstance(subject.mesh, jax.sharding.Mesh | None):
        yield f"mesh must be a jax.sharding.Mesh, not {type(subject.mesh).__name__}"
    for name, needed in NEEDS.items():
        if getattr(subject, name) and not getattr(subject, needed):
            yield f"{name} needs {needed}"
    for name in ("exclude", "expect_failure"):
        yield from problems_of_reasons(name, getattr(subject, name), subject)


def is_entered(x: Any) -> bool:
    return hasattr(type(x), "__enter__")


def is_half_type(x: Any) -> bool:
    try:
        return jnp.issubdtype(x, jnp.floating) and jnp.dtype(x).itemsize < 4
    except TypeError:
        return False


def is_paths(x: Any) -> bool:
    return isinstance(x, list | tuple) and all(isinstance(path, str) for path in x)


def problems_of_reasons(field: str, reasons: Any, subject: Subject) -> Iterable[str]:
    if not isinstance(reasons, Mapping):
        yield f'{field} must map each law to a reason, such as `{{"vmap_equals_eager": "why"}}`'
        return
    names = [*(LAWS.keys() - {"same_as"}), *laws_of(subject), SAVED_STATE]
    for law, reason in reasons.items():
        if law not in names:
            near = get_close_matches(str(law), names, 1, 0.4)
            hint = f"did you mean {near[0]!r}?" if near else f"the laws are {', '.join(names)}"
            yield f"{field} names {law!r}, which is no law; {hint}"
        if not (isinstance(reason, str) and reason.strip()):
            yield f"{field} needs a reason for {law!r}"


def require_distinct(subjects: Sequence[Subject]) -> None:
    for name, count in Counter(subject.name for subject in subjects).items():
        if count > 1:
            raise ValueError(f"{count} Subjects are called {name!r}; each needs a name of its own")
