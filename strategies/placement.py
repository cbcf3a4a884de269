"""Placements of a matrix on a mesh."""

from collections.abc import Sequence

from hypothesis import strategies as st

from nnx_verify.flax_api import has
from nnx_verify.models.placement import Placement

EXPLICIT = "explicit meshes"
BY_METADATA = "config.flax_always_shard_variable"
BOTH = "eager sharding on explicit meshes"
# Each way to place a Variable, with what it needs.
WAYS = {
    "value": "nnx.Param",
    **dict.fromkeys(["names", "initializer", "rules", "mesh"], BY_METADATA),
    **dict.fromkeys(["spec", "sharding"], "specs as out_sharding"),
}


def placements(
    *,
    by: Sequence[str] = tuple(WAYS),
    explicit: Sequence[bool] = (False, True),
) -> st.SearchStrategy[Placement]:
    """Each way of placing a Variable that this release has, on automatic and explicit meshes."""
    ways = [
        (way, kind)
        for way in by
        for kind in explicit
        if has(WAYS[way]) and (not kind or has(EXPLICIT if way == "value" else BOTH))
    ]
    return st.builds(
        lambda names, way: Placement(names, *way),
        st.sampled_from([("rows", None), (None, "cols"), ("cols", "rows")]),
        st.sampled_from(ways) if ways else st.nothing(),
    )
