"""Mistakes in a Subject, refused by name before any law runs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from numbers import Real
from typing import Any

from hypothesis.strategies import SearchStrategy

from nnx_verify.flax_api import is_object
from nnx_verify.subjects.laws.catalogue import LAWS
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
    "warm_start": "lambda source, target: copy_layers(source, target)",
}
NEEDS = {
    "flag_on": "flag_adds",
    "flag_adds": "flag_on",
    "flag_keeps": "flag_on",
    "warm_start": "grown",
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
    for name in ("flag_adds", "flag_keeps"):
        if not is_paths(getattr(subject, name)):
            yield f'{name} must be a list of paths, such as `["blocks/0"]`'
    if not all(is_paths(group) and len(group) > 1 for group in subject.tied):
        yield 'tied must be a list of groups of paths, such as `[("embed/table", "head/table")]`'
    for name, needed in NEEDS.items():
        if getattr(subject, name) and not getattr(subject, needed):
            yield f"{name} needs {needed}"
    for name in ("exclude", "expect_failure"):
        yield from problems_of_reasons(name, getattr(subject, name))


def is_entered(x: Any) -> bool:
    return hasattr(type(x), "__enter__")


def is_paths(x: Any) -> bool:
    return isinstance(x, list | tuple) and all(isinstance(path, str) for path in x)


def problems_of_reasons(field: str, reasons: Any) -> Iterable[str]:
    if not isinstance(reasons, Mapping):
        yield f'{field} must map each law to a reason, such as `{{"vmap_equals_eager": "why"}}`'
        return
    names = [*LAWS, SAVED_STATE]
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
