"""What the laws need to know about a model."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from flax import nnx

Factory = Callable[[Any], Any]


def call_directly(model: Any, *inputs: Any) -> Any:
    return model(*inputs)


def switch_to_eval(model: Any) -> None:
    if isinstance(model, nnx.Module):
        model.eval()


@dataclass(frozen=True, eq=False)
class Subject:
    """A model to check: how to build it and how to call it. Paths are written "blocks/0/kernel".

    Attributes:
        name: appears in each finding's id.
        build: makes a new model from an `nnx.Rngs`.
        inputs: a tuple of example arguments, or a Hypothesis strategy of such tuples.
        call: `call(model, *inputs)` runs the model.
        rngs: makes the argument of `build` from a seed.
        eval: puts a model in eval mode, in place or by returning a view of it.
        eval_call: runs a model in eval mode, if `call` does not.
        random_in_eval: the outputs are meant to be random even in eval mode.
        context: makes a context manager, such as a mesh, inside which every law runs.
        perturb: how far Params move from their initial values before they are checked.
        rtol: the relative tolerance, in place of one that follows the dtype.
        atol: the absolute tolerance, in place of one that follows the magnitude.
        tied: groups of paths that must hold one Variable.
        zero_collapses: check that zero input gives zero output.
        independent_rows: check that no row of a batch affects another.
        flag_on: builds the model with an optional part that `build` leaves out.
        flag_adds: the paths that only `flag_on` has.
        flag_keeps: the paths built before that part, to which a seed gives the same values.
        grown: builds a larger model, to be warm-started from this one.
        warm_start: `warm_start(source, target)` copies the weights; by default, path by path.
        exclude: laws not to run, each with the reason.
        expect_failure: laws that are known to fail, each with the reason.
    """

    name: str
    build: Factory
    inputs: Any = ()
    call: Callable[..., Any] = call_directly
    rngs: Callable[[int], Any] = nnx.Rngs
    eval: Callable[[Any], Any] = switch_to_eval
    eval_call: Callable[..., Any] | None = None
    random_in_eval: bool = False
    context: Callable[[], AbstractContextManager[Any]] = nullcontext
    perturb: float = 0.2
    rtol: float | None = None
    atol: float | None = None
    tied: Sequence[Sequence[str]] = ()
    zero_collapses: bool = False
    independent_rows: bool = False
    flag_on: Factory | None = None
    flag_adds: Sequence[str] = ()
    flag_keeps: Sequence[str] = ()
    grown: Factory | None = None
    warm_start: Callable[[Any, Any], object] | None = None
    exclude: Mapping[str, str] = field(default_factory=dict)
    expect_failure: Mapping[str, str] = field(default_factory=dict)
