"""Under every transform, a function does to its arguments what it does in plain Python."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same
from nnx_verify.models.transforms.outlines import assert_alike, outline, traced
from nnx_verify.models.transforms.passages import Passage, Trip
from nnx_verify.models.transforms.programs import Cell
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.rows import Row
from nnx_verify.strategies.transforms import (
    EDITABLE,
    METADATA_EDITS,
    RUNNING,
    STRUCTURE_EDITS,
    WITHOUT_UPDATES,
    count_passages,
    nestings,
    passages,
    trips,
)

# A loop over devices cannot hold another, and cached_partial is for the outermost call.
NESTABLE = [name for name in RUNNING if name not in ("pmap", "shard_map", "cached_partial")]
# jvp has no tangent for a key.
KEYED = [name for name in RUNNING if name != "jvp"]


def one_row_each(transforms: Iterable[str], **options: Any) -> dict[str, Row]:
    return {n: Row(trips(transforms=[n], **options), needs=[f"nnx.{n}"]) for n in transforms}


@law(each=one_row_each(RUNNING, calls=(1, 1, 2)), examples=6)
def test_equals_plain_python(trip: Trip) -> None:
    """The results, the state and the sharing among them are those of the plain call."""
    assert_alike(trip.transformed(), trip.plain())


@law(trips(), examples=count_passages())
def test_objects_keep_their_identity(trip: Trip) -> None:
    """Whatever is shared or distinct after the plain call is so after the transformed one."""
    assert_same(outline(traced(trip.transformed)), outline(trip.plain()))


@law(each=one_row_each(EDITABLE, edits=METADATA_EDITS), examples=4)
def test_metadata_changes_reach_the_caller(trip: Trip) -> None:
    """Metadata set inside a transform is there afterwards."""
    assert_same(outline(traced(trip.transformed)), outline(trip.plain()))


@law(
    trips(transforms=EDITABLE, modes=["updates"], edits=STRUCTURE_EDITS),
    examples=4 * count_passages(EDITABLE, ["updates"]),
)
def test_structure_changes_reach_the_caller(trip: Trip) -> None:
    """With graph updates, attributes added, removed or rebound inside are so afterwards."""
    assert_alike(trip.transformed(), trip.plain())


@law(
    trips(transforms=EDITABLE, modes=WITHOUT_UPDATES, edits=["add variable", "change static"]),
    examples=count_passages(EDITABLE, WITHOUT_UPDATES),
    needs=["config.nnx_graph_mode"],
)
def test_structure_changes_stay_inside_without_updates(trip: Trip) -> None:
    """Without graph updates, the caller's modules keep their attributes."""
    unedited = replace(trip, program=replace(trip.program, edits=()))
    assert_same(outline(traced(trip.transformed)), outline(unedited.plain()))


@law(nestings(outer=RUNNING, inner=NESTABLE), examples=24)
def test_nesting_equals_plain_python(trip: Trip) -> None:
    """Two transforms, one inside the other, still mean the plain call."""
    assert_alike(trip.transformed(), trip.plain())


@law(passages(transforms=KEYED), st.integers(1, 2), examples=6)
def test_random_streams_advance_as_in_plain_python(passage: Passage, calls: int) -> None:
    """A transformed function draws the keys that the plain one would, and so does what follows."""

    def draw(a: Any, b: Any, x: Any) -> Any:
        return x ^ jax.random.key_data(a.rngs.noise())

    def keys(f: Any) -> list[Any]:
        model = Cell(rngs=nnx.Rngs(noise=7))
        return [g(model, None, np.zeros(2, np.uint32)) for g in [*[f] * calls, draw]]

    with passage.style.defaults():
        assert_same(keys(passage.around(draw)), keys(draw))
