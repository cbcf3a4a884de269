"""Signs that a field of the Subject would check more."""

from flax import nnx

from nnx_verify.assertions import CannotTell
from nnx_verify.dataflow import equations
from nnx_verify.flax_api import metadata, sharding_key
from nnx_verify.snapshots import is_inexact, on_host
from nnx_verify.subjects.contents import contents, reachable, values_of, variables
from nnx_verify.subjects.specimen import Specimen


def facts_are_declared(specimen: Specimen) -> None:
    """The model shows no sign of a fact that its Subject could declare and does not."""
    subject, model, program = specimen.subject, specimen.builds.first, specimen.eager.program
    first, *others = specimen.arrays or [None]
    params = values_of(contents(model, nnx.Param)).values()
    has_cache = variables(model, nnx.Cache) or any(
        getattr(x, "decode", None) is True for _, x in reachable(model)
    )
    has_mask = any(
        x.ndim
        and x.shape == first.shape[: x.ndim]
        and (x.dtype == bool or (x.ndim > 1 and set(on_host(x).flat) == {0, 1}))
        for x in others
    )  # type: ignore[union-attr]
    is_half = any(is_inexact(x) and x.itemsize < 4 for x in params) or (
        program and program.coarsest_step > 1e-4
    )
    is_annotated = any(
        any(metadata(x).get(sharding_key()) or ()) for x in variables(model).values()
    )
    has_rule = program and any(
        each.primitive.name.startswith("custom_vjp") for each in equations(program.jaxpr)
    )
    signs = [
        (has_cache and not subject.same_as, "it has a cache: `same_as` would check decoding"),
        (
            has_mask and not subject.real_positions,
            "it takes a mask: `real_positions` would check padding",
        ),
        (
            is_half and subject.dtype is None,
            "it uses half precision: `dtype` would check for float32 drift",
        ),
        (
            is_annotated and subject.mesh is None,
            "it has sharding annotations: `mesh` would check them",
        ),
        (
            has_rule and not subject.exact_gradients,
            "it has a custom gradient: `exact_gradients` would check it",
        ),
    ]
    if hints := [hint for applies, hint in signs if applies]:
        raise CannotTell(f"{'; '.join(hints)}.")
