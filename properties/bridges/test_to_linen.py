"""`ToLinen` behaves as the NNX module that it wraps, with its state in Linen's collections."""

from typing import Any

import jax
from flax import linen, nnx
from flax.core import meta
from flax.nnx import bridge
from hypothesis import strategies as st

from nnx_verify.assertions import assert_close, assert_differs, assert_same
from nnx_verify.engine.observation import outcome
from nnx_verify.flax_api import eager_sharding, read, variable_type, write
from nnx_verify.models.bridges import COLLECTIONS, NnxCell, NnxKeys, NnxNet, linen_leaves, sample
from nnx_verify.plugin.declarations import law, observation
from nnx_verify.snapshots import leaves, to_numpy, values
from nnx_verify.strategies.bridges import nnx_nets
from nnx_verify.strategies.scalars import flags, seeds


class LinenHost(linen.Module):
    net: NnxNet

    @linen.compact
    def __call__(self, x: Any) -> Any:
        return bridge.to_linen(NnxCell, self.net, name="guest")(x)


def started(net: NnxNet, **options: Any) -> tuple[Any, dict[str, Any]]:
    wrapped = bridge.to_linen(NnxCell, net, **options)
    return wrapped, wrapped.init(jax.random.key(0), sample())


def assert_holds(variables: Any, model: Any, under: tuple[str, ...] = ()) -> None:
    expected = {
        (COLLECTIONS[variable_type(leaf).__name__], *under, *path): read(leaf)
        for path, leaf in leaves(model)
    }
    assert_close(linen_leaves(meta.unbox(variables)), expected)


@law(nnx_nets(), st.integers(1, 3), flags(), examples=10)
def test_equals_nnx(net: NnxNet, calls: int, skip_rng: bool) -> None:
    """`init` gives the fresh state by collection, and `apply` what calls of the module give."""
    model, mutable = NnxCell(net, level=-1), COLLECTIONS[net.kind]
    wrapped = bridge.ToLinen(NnxCell, args=(net,), kwargs={"level": -1}, skip_rng=skip_rng)
    variables = wrapped.init(jax.random.key(0), sample())
    assert_holds(variables, model)
    for step in range(calls):
        output, changes = wrapped.apply(variables, sample(step), shift=0.5, mutable=[mutable])
        variables = variables | changes
        assert_close(output, model(sample(step), shift=0.5))
        assert_same(list(changes), [mutable])
        assert_holds(variables, model)


@law(nnx_nets(), examples=6)
def test_apply_uses_the_given_weights(net: NnxNet) -> None:
    """`apply` computes with the weights that it is given, and leaves its arguments alone."""
    model, (wrapped, variables) = NnxCell(net), started(net)
    variables["params"] = jax.tree.map(lambda weight: weight + 1.0, variables["params"])
    for _, leaf in leaves(model):
        if isinstance(leaf, nnx.Param):
            write(leaf, read(leaf) + 1.0)
    output = wrapped.apply(variables, sample())
    assert_holds(variables, model)
    assert_close(output, model(sample()))


@law(nnx_nets(), examples=2)
def test_works_inside_linen_under_jit(net: NnxNet) -> None:
    """As a named submodule of a jitted Linen module, it gives the outputs and state of NNX."""
    host, model = LinenHost(net), NnxCell(net)
    variables = host.init(jax.random.key(0), sample())
    step = jax.jit(lambda given: host.apply(given, sample(), mutable=[COLLECTIONS[net.kind]]))
    output, changes = step(variables)
    assert_close(output, model(sample()), rtol=1e-4, atol=1e-5)
    assert_holds(variables | changes, model, under=("guest",))


@law(nnx_nets(), flags(), examples=4)
def test_is_a_value(net: NnxNet, keywords: bool) -> None:
    """As with any Linen module, equal wrappers hash alike, so jit takes them as static."""
    one, other = (bridge.to_linen(NnxCell, net, **{"level": 1} if keywords else {}) for _ in "ab")
    assert one == other != bridge.to_linen(NnxCell, net, level=2)
    assert hash(one) == hash(other)


@law(nnx_nets(sharded=flags()), examples=8)
def test_metadata_is_boxed(net: NnxNet) -> None:
    """A Variable with metadata becomes a box that keeps it, its type and its partition spec."""
    with eager_sharding(False):
        wrapped, variables = started(net)
        _, changes = wrapped.apply(variables, sample(), mutable=True)
        for box in (variables["params"]["scale"], changes["params"]["scale"]):
            assert_same(isinstance(box, bridge.NNXMeta), bool(net.annotations()))
            if net.annotations():
                assert box.var_type is nnx.Param
                assert_same({k: box.metadata[k] for k in net.annotations()}, net.annotations())
            if net.sharded:
                assert_same(tuple(linen.get_partition_spec(box)), ("columns",))


@law(st.integers(0, 1), examples=3)
def test_boxes_follow_lifted_axes(index: int) -> None:
    """When a Linen transform adds or removes an axis, sharding names follow as in Linen's box."""
    named = {linen.PARTITION_NAME: "layers"}
    with eager_sharding(False):
        boxes = [started(NnxNet(sharded=True))[1]["params"]["scale"]]
        boxes.append(linen.Partitioned(sample(), ("columns",)))
        for change in (meta.add_axis, meta.remove_axis):
            boxes = change(boxes, index, named)
            bridged, native = (tuple(linen.get_partition_spec(box)) for box in boxes)
            assert_same(bridged, native)


@law(nnx_nets(), flags(), examples=4, needs=["nnx.bridge.to_linen(metadata_fn)"])
def test_metadata_fn_makes_the_leaves(net: NnxNet, given: bool) -> None:
    """`metadata_fn` turns each Variable into its Linen leaf; with None the leaves are bare."""
    box = (lambda variable: linen.Partitioned(read(variable), (None,))) if given else None
    _, variables = started(net, metadata_fn=box)
    for leaf in linen_leaves(variables).values():
        assert isinstance(leaf, linen.Partitioned if given else jax.Array), type(leaf)
    assert_holds(variables, NnxCell(net))


@law(
    nnx_nets(),
    st.sampled_from(["name", "function", "attribute"]),
    examples=4,
    needs=["nnx.bridge.ToLinen.__call__(nnx_method)"],
)
def test_other_methods_can_be_applied(net: NnxNet, by: str) -> None:
    """`nnx_method`, or the method of the same name on the wrapper, runs that NNX method."""
    wrapped, variables = started(net)
    ways: dict[str, dict[str, Any]] = {
        "name": {"nnx_method": "twice"},
        "function": {"nnx_method": NnxCell.twice},
        "attribute": {"method": lambda module, x: module.twice(x)},
    }
    assert_close(wrapped.apply(variables, sample(), **ways[by]), 2 * NnxCell(net)(sample()))


@law(seeds(), examples=3)
def test_keys_come_from_linen(seed: int) -> None:
    """The keys given to `init` decide the weights, and those given to `apply` its random draws."""

    def run(at_init: int, at_apply: int) -> Any:
        wrapped, key = bridge.to_linen(NnxKeys), jax.random.key
        variables = wrapped.init({"params": key(at_init), "dropout": key(at_init)})
        rngs = {"params": key(at_apply), "dropout": key(at_apply)}
        return wrapped.apply(variables, "dropout", "dropout", rngs=rngs)

    (made, drawn), (other_made, same_drawn) = run(seed, seed), run(seed ^ 1, seed)
    same_made, other_drawn = run(seed, seed ^ 1)
    assert_same((same_made, same_drawn), (made, drawn))
    assert_differs(other_made, made)
    assert_same(len({to_numpy(key).tobytes() for key in [*drawn, *other_drawn]}), 4)


@law(nnx_nets(), examples=4)
def test_round_trip_equals_nnx(net: NnxNet) -> None:
    """An NNX module carried to Linen and back computes and updates as it did."""
    model = NnxCell(net)
    back = bridge.ToNNX(bridge.to_linen(NnxCell, net), rngs=nnx.Rngs(0)).lazy_init(sample())
    for step in range(2):
        assert_close(back(sample(step), mutable=[COLLECTIONS[net.kind]]), model(sample(step)))
    assert_close(values(back, nnx.Param), values(model, nnx.Param))


@law(nnx_nets(), flags(), examples=3)
def test_functional_equals_nnx(net: NnxNet, with_rngs: bool) -> None:
    """`bridge.functional` gives the module's state from `init`, and its calls from `apply`."""
    model, pure = NnxCell(net, level=1), bridge.functional(NnxCell)(net, level=1)
    output, (_, state) = pure.apply(pure.init(rngs=nnx.Rngs(0) if with_rngs else None))(sample())
    assert_close(output, model(sample()))
    assert_close(values(state), values(model))


@observation()
def test_variables_layout() -> dict[Any, Any]:
    """The collections, paths and boxes that `init` returns, which Linen checkpoints store."""
    _, variables = started(NnxNet(1, holder="list", note="mine"))
    with_rngs = bridge.to_linen(NnxKeys).init(jax.random.key(0))
    return {
        "collections": sorted(variables),
        "collections with Rngs": sorted(with_rngs),
        "box metadata": sorted(variables["params"]["scale"].metadata),
        **{path: meta.is_axis_metadata(leaf) for path, leaf in linen_leaves(variables).items()},
    }


@observation()
def test_seeded_keys() -> dict[str, Any]:
    """The keys that a wrapped NNX module gets from Linen's keys, and when `apply` has none."""
    wrapped, rngs = bridge.to_linen(NnxKeys), {"dropout": jax.random.key(1)}
    variables = wrapped.init({"params": jax.random.key(0), **rngs})
    return {
        "parameter": meta.unbox(variables["params"]["made"]),
        "dropout": outcome(lambda: wrapped.apply(variables, "dropout", rngs=rngs)[1][0]),
        "no keys": outcome(lambda: wrapped.apply(variables, "dropout")[1][0]),
    }


@observation(["missing", "unknown"])
def test_mismatched_variables(entry: str) -> dict[str, Any]:
    """What `apply` does when a parameter is missing, or one is there that the module lacks."""
    wrapped, variables = started(NnxNet())
    variables["params"] = {} if entry == "missing" else {**variables["params"], "extra": sample()}
    return {"output": wrapped.apply(variables, sample())}
