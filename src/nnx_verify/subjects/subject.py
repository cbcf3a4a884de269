"""What the laws need to know about a model."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flax import nnx

from nnx_verify.subjects.contents import is_under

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
        rtol: the relative tolerance, in place of the measured allowance.
        atol: the absolute tolerance, in place of the measured allowance.
        tied: groups of paths that must hold one Variable.
        zero_collapses: check that zero input gives zero output.
        independent_rows: check that no row of a batch affects another.
        flag_on: builds the model with an optional part that `build` leaves out.
        flag_adds: the paths that only `flag_on` has.
        flag_keeps: the paths built before that part, to which a seed gives the same values.
        grown: builds a larger model, to be warm-started from this one.
        warm_start: `warm_start(source, target)` copies the weights; by default, path by path.
        untrained: the paths of Params that are meant not to train.
        same_as: other ways to compute the call, each `fn(model, *inputs)`, by name.
        causal_axis: the axis of the first input along which no output may look ahead.
        real_positions: `real_positions(*inputs)` is true where the first input is no padding.
        dtype: the half-precision type that the model computes in.
        mesh: the mesh that the model is sharded over.
        exact_gradients: check the gradients against finite differences.
        optimizer: makes the optimizer of a model.
        train_step: `train_step(model, optimizer, *inputs)` trains, and returns the loss.
        save: `save(model, optimizer, folder)` writes a checkpoint.
        load: `load(model, optimizer, folder)` reads it, in place or by returning both anew.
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
    untrained: Sequence[str] = ()
    same_as: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    causal_axis: int | None = None
    real_positions: Callable[..., Any] | None = None
    dtype: Any = None
    mesh: Any = None
    exact_gradients: bool = False
    optimizer: Callable[[Any], Any] | None = None
    train_step: Callable[..., Any] | None = None
    save: Callable[[Any, Any, Path], object] | None = None
    load: Callable[[Any, Any, Path], Any] | None = None

    def is_untrained(self, path: str) -> bool:
        return any(is_under(path, each) for each in self.untrained)
