"""Under every transform, a function does to its arguments what it does in plain Python."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same
from nnx_verify.models.transforms.calls import Transform, TransformedCall
from nnx_verify.models.transforms.outlines import assert_alike, outline, traced
from nnx_verify.models.transforms.programs import ModuleWith
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.rows import Row
from nnx_verify.strategies.transforms import (
    EDITABLE,
    METADATA_EDITS,
    RUNNING,
    STRUCTURE_EDITS,
    WITHOUT_UPDATES,
    count_transforms,
    nested_calls,
    transformed_calls,
    transforms,
)

# A loop over devices cannot hold another, and cached_partial is for the outermost call.
NESTABLE = [name for name in RUNNING if name not in ("pmap", "shard_map", "cached_partial")]
# jvp has no tangent for a key.
KEYED = [name for name in RUNNING if name != "jvp"]


def one_row_each(names: Iterable[str], **options: Any) -> dict[str, Row]:
    return {n: Row(transformed_calls(among=[n], **options), needs=[f"nnx.{n}"]) for n in names}


@law(each=one_row_each(RUNNING, times=(1, 1, 2)), examples=6)
def test_equals_plain_python(call: TransformedCall) -> None:
    """The results, the state and the sharing among them are those of the plain call."""
    assert_alike(call.transformed(), call.plain())


@law(transformed_calls(), examples=count_transforms())
def test_objects_keep_their_identity(call: TransformedCall) -> None:
    """Whatever is shared or distinct after the plain call is so after the transformed one."""
    assert_same(outline(traced(call.transformed)), outline(call.plain()))


@law(each=one_row_each(EDITABLE, edits=METADATA_EDITS), examples=4)
def test_metadata_changes_reach_the_caller(call: TransformedCall) -> None:
    """Metadata set inside a transform is there afterwards."""
    assert_same(outline(traced(call.transformed)), outline(call.plain()))


@law(
    transformed_calls(among=EDITABLE, modes=["updates"], edits=STRUCTURE_EDITS),
    examples=4 * count_transforms(EDITABLE, ["updates"]),
)
def test_structure_changes_reach_the_caller(call: TransformedCall) -> None:
    """With graph updates, attributes added, removed or rebound inside are so afterwards."""
    assert_alike(call.transformed(), call.plain())


@law(
    transformed_calls(
        among=EDITABLE, modes=WITHOUT_UPDATES, edits=["add variable", "change static"]
    ),
    examples=count_transforms(EDITABLE, WITHOUT_UPDATES),
    needs=["config.nnx_graph_mode"],
)
def test_structure_changes_stay_inside_without_updates(call: TransformedCall) -> None:
    """Without graph updates, the caller's modules keep their attributes."""
    unedited = replace(call, program=replace(call.program, edits=()))
    assert_same(outline(traced(call.transformed)), outline(unedited.plain()))


@law(nested_calls(outer=RUNNING, inner=NESTABLE), examples=24)
def test_nesting_equals_plain_python(call: TransformedCall) -> None:
    """Two transforms, one inside the other, still mean the plain call."""
    assert_alike(call.transformed(), call.plain())


def draw(a: Any, b: Any, x: Any) -> Any:
    return x ^ jax.random.key_data(a.rngs.noise())


def keys_drawn(transform: Transform | None, calls: int, unused: Any = None) -> list[Any]:
    """What some calls of `draw` give, under the transform if there is one, and then a plain one."""
    model, zeros = ModuleWith(rngs=nnx.Rngs(noise=7)), np.zeros(2, np.uint32)
    with transform.style.defaults() if transform else nullcontext():
        f = transform.around(draw) if transform else draw
        return [each(model, unused, zeros) for each in [*[f] * calls, draw]]


@law(transforms(among=KEYED), st.integers(1, 2), examples=6)
def test_random_streams_advance_as_in_plain_python(transform: Transform, calls: int) -> None:
    """A transformed function draws the keys that the plain one would, and so does what follows."""
    assert_same(keys_drawn(transform, calls), keys_drawn(None, calls))
