"""Random streams: no key twice, independence, replay."""

from typing import Any

import jax
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_raises, assert_same
from nnx_verify.flax_api import has, metadata, read
from nnx_verify.models.arrays import on_device
from nnx_verify.models.objects.mirror import Holder
from nnx_verify.models.objects.streams import STREAMS, Move, bits, repeats, shapes, two_streams
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import snapshot
from nnx_verify.strategies.scalars import flags, seeds

ARRIVING = {
    "fork": "nnx.RngStream.fork",
    "fork_split": "nnx.RngStream.fork",
    "fork_rngs": "nnx.fork_rngs",
    "split": "nnx.RngStream.split",
    "with_rngs": "nnx.with_rngs",
}
OPS = ["draw", "draw", "split_rngs", *(op for op, name in ARRIVING.items() if has(name))]
moves = st.builds(Move, st.sampled_from(OPS), st.integers(0, 2), st.sampled_from([None, *STREAMS]))
seed_values = seeds(max_value=2**31 - 2)
SAMPLERS = ["normal", "uniform", "bits", "cauchy", "exponential", "gumbel", "laplace", "logistic"]
INITIALISERS = [
    f"{a}_{b}"
    for a in ("glorot", "he", "lecun", "kaiming", "xavier")
    for b in ("normal", "uniform")
]


@law(seed_values, st.lists(moves, min_size=2, max_size=6), examples=40)
def test_no_key_is_issued_twice(seed: int, program: list[Move]) -> None:
    """No sequence of draws, forks, splits and restores issues the same key twice."""
    pool = [two_streams(seed)]
    issued = [key for move in [*program, Move("draw")] for key in move.run(pool)]
    assert_same({"draws with the same key": repeats(issued)}, {"draws with the same key": []})


@law(seed_values, st.lists(st.sampled_from(STREAMS), max_size=6), examples=10)
def test_streams_are_independent(seed: int, order: list[str]) -> None:
    """A stream's keys depend on its own seed and draws, not on its name or on other streams."""
    rngs, alone = two_streams(seed), {"default": nnx.Rngs(seed), "dropout": nnx.Rngs(seed + 1)}
    for name in order:
        assert bits(getattr(rngs, name)()) == bits(alone[name]())
    assert [read(rngs[name].count) for name in STREAMS] == [order.count(name) for name in STREAMS]


@law(seeds(), st.sampled_from(["key", "PRNGKey", "mapping"]), examples=6)
def test_seed_forms_agree(seed: int, form: str) -> None:
    """An integer, its typed key, its raw key and a mapping of it seed a stream alike."""
    given = {"default": seed} if form == "mapping" else getattr(jax.random, form)(seed)
    assert bits(nnx.Rngs(given)()) == bits(nnx.Rngs(seed)())


@law(st.sampled_from(["float32", "int32", "text"]), needs=["refusal of wrong seeds"], examples=3)
def test_what_is_no_seed_is_refused(kind: str) -> None:
    """A seed that is neither a Python integer nor a key raises at once."""
    assert_raises(ValueError, nnx.Rngs, default=kind if kind == "text" else on_device([0, 1], kind))


@law(st.sampled_from(["threefry2x32", "rbg"]), examples=3)
def test_any_key_implementation_works(implementation: str) -> None:
    """A stream takes a key of any JAX implementation, and issues different keys of that kind."""
    key = jax.random.key(0, impl=implementation)
    rngs = nnx.Rngs(key)
    first, second = rngs(), rngs()
    assert first.dtype == key.dtype and bits(first) != bits(second)


@law(flags(), st.sampled_from(["params", "noise", "__noise", "noise__"]), examples=8)
def test_missing_streams_fall_back_to_default(has_default: bool, name: str) -> None:
    """A name without a stream means `default`, and without that it is a lookup error."""
    rngs = two_streams() if has_default else nnx.Rngs(dropout=1)
    names = sorted(STREAMS) if has_default else ["dropout"]
    assert (sorted(rngs), len(rngs), "dropout" in rngs, name in rngs) == (
        names,
        len(names),
        True,
        False,
    )
    assert (
        [metadata(rngs[n].key)["tag"] for n in names]
        == [metadata(rngs[n].count)["tag"] for n in names]
        == names
    )
    if has_default:
        assert rngs[name] is getattr(rngs, name) is rngs.default
    else:
        assert_raises(KeyError, rngs.__getitem__, name)
        assert not hasattr(rngs, name)


@law(st.sampled_from(["__array__", "__jax_array__", "__wrapped__", "__fspath__"]), examples=5)
def test_protocol_lookups_are_no_streams(name: str) -> None:
    """Python's special names are not answered with a stream."""
    assert_same(type(getattr(nnx.Rngs(0), name, None)), type(None))


@law(seeds(), st.integers(0, 3), st.sampled_from(STREAMS), examples=8)
def test_reseeding_replays(seed: int, draws: int, name: str) -> None:
    """Reseeding a stream gives the same keys whatever came before, and touches no other stream."""
    fresh, used = Holder(rngs=two_streams(1)), Holder(rngs=two_streams(5))
    for _ in range(draws):
        used.rngs(), used.rngs.dropout()
    other = used.rngs[STREAMS[name == "default"]]
    before = snapshot(other)
    for model in (fresh, used):
        nnx.reseed(model, **{name: seed})
    assert [bits(used.rngs[name]()) for _ in range(2)] == [
        bits(fresh.rngs[name]()) for _ in range(2)
    ]
    assert_same(snapshot(other), before)


@law(seeds(), needs=["nnx.reseed(policy)"], examples=2)
def test_reseeding_split_streams_follows_the_policy(seed: int) -> None:
    """A split stream is reseeded only under a policy, which decides its new keys."""
    rngs, key = two_streams(), jax.random.split(jax.random.key(seed), 2)
    nnx.split_rngs(rngs, splits=2, only="dropout")
    assert_raises(ValueError, nnx.reseed, rngs, dropout=seed)
    assert_raises(ValueError, nnx.reseed, rngs, policy="other", dropout=seed)
    nnx.reseed(rngs, policy="match_shape", dropout=seed, default=seed)
    assert shapes(rngs) == {"default": (), "dropout": (2,)}
    nnx.reseed(rngs, policy=lambda path, new, shape: key[: shape[0]], dropout=0)
    assert bits(read(rngs.dropout.key)) == bits(key)


@law(st.sampled_from(SAMPLERS), flags(), needs=["nnx.Rngs.normal"], examples=9)
def test_samplers_equal_jax_on_the_next_key(name: str, on_stream: bool) -> None:
    """`rngs.normal(...)` and its kin are `jax.random`'s function on the stream's next key."""

    def by_method(key: Any) -> Any:
        rngs = nnx.Rngs(key)
        return getattr(rngs.default if on_stream else rngs, name)(shape=(3,))

    def by_function(key: Any) -> Any:
        return getattr(jax.random, name)(nnx.Rngs(key)(), shape=(3,))

    assert_same(*(str(jax.make_jaxpr(f)(jax.random.key(0))) for f in (by_method, by_function)))


@law(st.sampled_from(INITIALISERS), flags(), needs=["nnx.Rngs.he_normal"], examples=11)
def test_initialisers_equal_jax_on_the_next_key(name: str, on_stream: bool) -> None:
    """`rngs.he_normal(...)` and its kin are JAX's initialiser on the stream's next key."""

    def by_method(key: Any) -> Any:
        rngs = nnx.Rngs(key)
        return getattr(rngs.default if on_stream else rngs, name)(in_axis=1)(
            (3, 4), dtype="float16"
        )

    def by_function(key: Any) -> Any:
        return getattr(jax.nn.initializers, name)(in_axis=1)(
            nnx.Rngs(key)(), (3, 4), dtype="float16"
        )

    assert_same(*(str(jax.make_jaxpr(f)(jax.random.key(0))) for f in (by_method, by_function)))
