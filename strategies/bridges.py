"""Networks to carry between Linen and NNX."""

from hypothesis import strategies as st

from nnx_verify.models.bridges import LinenNet, NnxNet
from nnx_verify.strategies.scalars import flags


def linen_nets(*, boxes: st.SearchStrategy[str] | None = None) -> st.SearchStrategy[LinenNet]:
    """Linen modules, nested up to three deep, whose parameters are bare unless `boxes` is given."""
    return st.builds(
        LinenNet,
        depth=st.integers(0, 3),
        collection=st.sampled_from(["batch_stats", "cache"]),
        late=flags(),
        box=st.just("none") if boxes is None else boxes,
    )


def nnx_nets(*, sharded: st.SearchStrategy[bool] | None = None) -> st.SearchStrategy[NnxNet]:
    """NNX modules, nested up to two deep in attributes, lists or dicts, some with metadata."""
    return st.builds(
        NnxNet,
        depth=st.integers(0, 2),
        kind=st.sampled_from(["BatchStat", "Cache"]),
        holder=st.sampled_from(["attribute", "list", "dict"]),
        note=st.sampled_from([None, "mine"]),
        sharded=st.just(False) if sharded is None else sharded,
    )
