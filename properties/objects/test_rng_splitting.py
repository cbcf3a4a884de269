"""Splitting, forking and broadcasting streams: shapes, selection and restoring."""

from typing import Any

from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_raises, assert_same
from nnx_verify.flax_api import graph_mode, read
from nnx_verify.models.objects.filters import Rule
from nnx_verify.models.objects.mirror import Holder
from nnx_verify.models.objects.streams import STREAMS, bits, next_keys, shapes, two_streams
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import snapshot
from nnx_verify.strategies.rows import Row
from nnx_verify.strategies.scalars import flags, seeds

Size = int | tuple[int, ...]
sizes = st.sampled_from([2, (2, 1)])
selections = st.sampled_from([None, *STREAMS])
IN_PLACE = {
    "split_rngs": Row(st.just("split_rngs")),
    "fork_rngs": Row(st.just("fork_rngs"), needs=["nnx.fork_rngs"]),
}
METHODS = {
    "fork": Row(st.just("fork"), needs=["fork by shape"]),
    "split": Row(st.just("split"), needs=["nnx.RngStream.split"]),
    "broadcast": Row(st.just("broadcast"), needs=["nnx.RngStream.broadcast"]),
}


def expected_shapes(size: Size, only: str | None) -> dict[str, tuple[int, ...]]:
    shape = (size,) if isinstance(size, int) else size
    return {name: shape if only in (None, name) else () for name in STREAMS}


def options_for(function: str, size: Size, only: Any) -> dict[str, Any]:
    if function == "split_rngs":
        return {"splits": size} | ({"only": only} if only else {})
    return {"split": {only: size} if only else size}


def counts(rngs: nnx.Rngs) -> dict[str, int]:
    """Each stream's draws, counted in the dtype of a new stream, as a loop's carry requires."""
    assert {read(rngs[name].count).dtype for name in STREAMS} == {
        read(nnx.Rngs(0).default.count).dtype
    }
    return {name: int(sum(bits(read(rngs[name].count)))) for name in STREAMS}


@law(
    sizes, selections, st.sampled_from(["restore", "with", "decorator"]), each=IN_PLACE, examples=9
)
def test_in_place_splits_are_restored(
    function: str, size: Size, only: str | None, form: str
) -> None:
    """The selected streams are split for a while, then return to their key, one draw further."""
    model, options = Holder(rngs=two_streams()), options_for(function, size, only)
    split = getattr(nnx, function)

    def inside(rngs: nnx.Rngs) -> None:
        assert (shapes(rngs), counts(rngs)) == (
            expected_shapes(size, only),
            dict.fromkeys(STREAMS, 0),
        )

    if form == "decorator":
        split(**options)(inside)(rngs=model.rngs)
    elif form == "with":
        with split(model, **options):
            inside(model.rngs)
    else:
        backups = split(model, **options)
        inside(model.rngs)
        nnx.restore_rngs(backups)
    assert counts(model.rngs) == {name: int(only in (None, name)) for name in STREAMS}
    assert all(bits(read(model.rngs[n].key)) == bits(read(two_streams()[n].key)) for n in STREAMS)


@law(
    sizes,
    selections,
    flags(),
    flags(),
    each=["split_rngs", "fork_rngs", "with_rngs"],
    needs=["nnx.with_rngs"],
    examples=10,
)
def test_functional_splits_return_a_copy(
    function: str, size: Size, only: str | None, graph: bool, decorate: bool
) -> None:
    """Without graph updates a split gives new streams, and only advances the original's."""
    rngs, split = two_streams(), getattr(nnx, function)
    options = options_for(function, size, only) | {"graph": graph, "graph_updates": False}
    made = split(**options)(lambda rngs: rngs)(rngs=rngs) if decorate else split(rngs, **options)
    assert (shapes(made), counts(made)) == (expected_shapes(size, only), dict.fromkeys(STREAMS, 0))
    assert [(made[name].key.tag, made[name].count.tag) for name in STREAMS] == [
        (n, n) for n in STREAMS
    ]
    assert shapes(rngs) == dict.fromkeys(STREAMS, ())
    assert counts(rngs) == {name: int(only in (None, name)) for name in STREAMS}


FILTERS = {
    "keys": nnx.RngKey,
    "counts": nnx.RngCount,
    "both": nnx.RngState,
    "path": nnx.PathContains("dropout"),
}


@law(st.sampled_from(list(FILTERS)), needs=["nnx.split_rngs(graph_updates)"], examples=4)
def test_every_split_selects_alike(only: str) -> None:
    """A filter selects the same streams for `split_rngs` and `fork_rngs`, in place or in a copy."""
    found = []
    for function in ("split_rngs", "fork_rngs"):
        split, options = getattr(nnx, function), options_for(function, 2, FILTERS[only])
        split(rngs := two_streams(), **options)
        found += [shapes(rngs), shapes(split(two_streams(), graph_updates=False, **options))]
    assert_same(found, found[:1] * 4)


@law(sizes, selections, each=METHODS, examples=8)
def test_methods_shape_the_selected_streams(method: str, size: Size, only: str | None) -> None:
    """A split's lanes all differ, a broadcast's are all alike, and the original keeps its shape."""
    rngs, wanted = two_streams(), {only: size} if only else size
    made = rngs.fork(split=wanted) if method == "fork" else getattr(rngs, method)(wanted)
    assert shapes(made) == expected_shapes(size, only)
    assert shapes(rngs) == dict.fromkeys(STREAMS, ())
    assert len(set(next_keys(made[only or "default"]))) == (1 if method == "broadcast" else 2)
    assert [made[name].key.tag for name in STREAMS] == list(STREAMS)


@law(each={name: row for name, row in METHODS.items() if name != "fork"}, examples=2)
def test_the_first_matching_size_wins(method: str) -> None:
    """With several filters the first match decides, and `None` leaves a stream whole."""
    made = getattr(two_streams(), method)({"dropout": None, ...: 2})
    assert shapes(made) == {"default": (2,), "dropout": ()}


@law(flags(), needs=["nnx.fork_rngs"], examples=2)
def test_fork_rngs_takes_the_first_matching_size(whole_first: bool) -> None:
    """`fork_rngs` forks a stream by the first filter that matches it, and restores it after."""
    rngs, sizes = two_streams(), [None, 2] if whole_first else [2, None]
    with nnx.fork_rngs(rngs, split=dict(zip(["dropout", ...], sizes, strict=True))):
        inside = shapes(rngs)["dropout"]
    restored = bits(read(rngs.dropout.key)) == bits(read(two_streams().dropout.key))
    assert_same(
        {"shape": str(inside), "is restored": restored},
        {"shape": str(() if whole_first else (2,)), "is restored": True},
    )


@law(st.permutations(["split", "broadcast", "fork"]), flags(), needs=["nnx.with_rngs"], examples=8)
def test_with_rngs_applies_one_rule_per_stream(rules: list[str], decorate: bool) -> None:
    """`with_rngs` splits, broadcasts or forks each stream as named; two names for one raise."""

    def apply(only: Any = ..., **names: str) -> Any:
        options = {rule: name if rule == "fork" else {name: 2} for rule, name in names.items()}
        with graph_mode(False):
            if decorate:
                return nnx.with_rngs(only=only, **options)(lambda rngs: rngs)(two_streams())
            return nnx.with_rngs(two_streams(), only=only, **options)

    made = apply(**dict(zip(rules, STREAMS, strict=False)))
    for rule, name in zip(rules, STREAMS, strict=False):
        keys = next_keys(made[name])
        assert (len(keys), len(set(keys))) == {
            "split": (2, 2),
            "broadcast": (2, 1),
            "fork": (1, 1),
        }[rule]
        assert bits(two_streams()[name]()) not in keys
    assert bits(apply(only="dropout", **{rules[0]: "default"})()) == bits(two_streams()())
    assert_raises(ValueError, apply, **dict.fromkeys(rules[:2], "dropout"))


@law(st.sampled_from(["...", "True"]), needs=["nnx.with_rngs"], examples=2)
def test_with_rngs_takes_a_catch_all_beside_a_name(rest: str) -> None:
    """A rule for every stream is no conflict with the rule for one that is named."""
    made = nnx.with_rngs(two_streams(), split={"dropout": 2}, fork=Rule(rest).build(), graph=False)
    assert_same(shapes(made), expected_shapes(2, "dropout"))
    assert bits(made()) != bits(two_streams()())


@law(flags(), flags(), needs=["nnx.split_rngs(graph_updates)"], examples=6)
def test_squeeze_forks_without_an_axis(in_place: bool, decorate: bool) -> None:
    """`squeeze=True` gives the key of a single split without its axis; with more it raises."""
    rngs, options = two_streams(), {"squeeze": True, "graph_updates": in_place}
    unsqueezed = nnx.split_rngs(two_streams(), splits=1, graph_updates=False)

    def inside(made: nnx.Rngs) -> None:
        assert shapes(made) == dict.fromkeys(STREAMS, ())
        assert bits(read(made.default.key)) == bits(read(unsqueezed.default.key))

    if decorate:
        nnx.split_rngs(splits=1, **options)(inside)(rngs)
    else:
        made = nnx.split_rngs(rngs, splits=1, **options)
        inside(rngs if in_place else made)
    assert_raises(ValueError, nnx.split_rngs, two_streams(), splits=2, **options)


@law(seeds(max_value=99), examples=2)
def test_backed_up_keys_are_restored(seed: int) -> None:
    """`restore_rngs` brings back the keys that `backup_keys` saved."""
    rngs = two_streams(seed)
    backups = nnx.rnglib.backup_keys(Holder(rngs=rngs))
    nnx.reseed(rngs, default=100, dropout=101)
    nnx.restore_rngs(backups)
    assert_same(snapshot(rngs), snapshot(two_streams(seed)))
