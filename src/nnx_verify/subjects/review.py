"""A failure as a review comment: what is wrong, in which submodule, and on which line."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from flax import nnx

from nnx_verify.assertions import Mismatch
from nnx_verify.engine.explain import message_of
from nnx_verify.subjects.places import (
    Fault,
    Line,
    first_to_part,
    line_that_defines,
    line_that_raised,
    line_that_sets,
)
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.specimens import Inputs, Specimens, conditions


def review(
    error: BaseException, specimens: Specimens, inputs: Inputs, calls: bool
) -> tuple[str, Line | None]:
    """The text, and the line if it says more than that the model's own call is wrong."""
    text, subject = [message_of(error)], specimens.subject
    line = error.line if isinstance(error, Fault) else line_that_raised(error)
    fallback = line_that_defines(subject.build)
    with suppress(Exception), conditions(subject):  # the fault may well strike again here
        model = specimens.without_inputs.builds.first
        method = "__call__" if calls else "__init__"
        fallback = line_that_defines(getattr(type(model), method, subject.call)) or fallback
        path = next(iter(error.problems)) if isinstance(error, Mismatch) else None
        if path and not line and not path.startswith("output"):
            line = line_that_sets(model, path)
        elif path and not line:
            where, line = parting(specimens.on(inputs) if inputs else specimens.example)
            text += [f"The first submodule to differ is {where}."] * bool(where)
            fallback, line = line or fallback, line if where else None
    if shown := line or fallback:
        text.append(f"  in {shown}")
    return "\n".join(text), line


def parting(specimen: Specimen) -> tuple[str, Line | None]:
    """Where eager calls part from their repetition, or from the same calls under jit."""

    def twice(call: Callable[[Any, Any], Any]) -> Callable[[Any], Any]:
        return lambda model: [call(model, arrays) for arrays in specimen.eager.inputs]

    def again(model: Any) -> None:
        specimen.run_in_eval(specimen.in_eval(model), specimen.arrays)

    jitted = nnx.jit(lambda model, arrays: specimen.run(model, arrays))
    return (
        first_to_part(specimen.fresh, twice(specimen.run), twice(jitted))
        or first_to_part(specimen.fresh, again, again)
        or first_to_part(specimen.in_eval, again, again)
        or ("", None)
    )
