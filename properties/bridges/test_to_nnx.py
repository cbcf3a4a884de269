"""`ToNNX` behaves as the Linen module that it wraps, with its variables threaded through."""

from typing import Any

import jax
import numpy as np
from flax import linen, nnx
from flax.core import meta
from flax.nnx import bridge
from hypothesis import strategies as st

from nnx_verify.assertions import assert_close, assert_differs, assert_same, refused
from nnx_verify.engine.observation import outcome
from nnx_verify.flax_api import eager_sharding, metadata, read, sharding_key, variable_type, write
from nnx_verify.models.bridges import (
    COLLECTIONS,
    LinenCell,
    LinenKeys,
    LinenNet,
    linen_call,
    linen_leaves,
    sample,
)
from nnx_verify.plugin.declarations import law, observation
from nnx_verify.snapshots import leaves, to_numpy
from nnx_verify.strategies.bridges import linen_nets
from nnx_verify.strategies.scalars import flags, seeds

CALLS = st.tuples(*[st.sampled_from(["mutable", "all", "frozen"])] * 3)
BOXES = st.sampled_from(["partitioned", "logical", "custom"])


class Host(nnx.Module):
    def __init__(self, guest: Any) -> None:
        self.guest = guest

    def __call__(self, x: Any) -> Any:
        return self.guest(x)

    def run(self, x: Any) -> Any:
        return self.guest(x)


def both(net: LinenNet) -> tuple[Any, dict[str, Any]]:
    """The wrapped module, and the variables of a plain one."""
    wrapped = bridge.ToNNX(LinenCell(net), rngs=nnx.Rngs(0)).lazy_init(sample())
    return wrapped, LinenCell(net).init(jax.random.key(0), sample())


def held_by(wrapped: Any) -> dict[Any, Any]:
    return {
        (COLLECTIONS[variable_type(leaf).__name__], *path): read(leaf)
        for path, leaf in leaves(wrapped)
        if not isinstance(leaf, nnx.RngState)
    }


def assert_holds(wrapped: Any, variables: dict[str, Any]) -> None:
    assert_close(held_by(wrapped), linen_leaves(meta.unbox(variables)))


@law(linen_nets(), CALLS, examples=12, pinned=[(LinenNet(2), ("mutable",) * 2)])
def test_equals_linen(net: LinenNet, calls: tuple[str, ...]) -> None:
    """Repeated calls give the outputs and variables of `apply`, whatever is mutable."""
    wrapped, variables = both(net)
    for step, call in enumerate(calls):
        expected, variables = linen_call(net, variables, step, call)
        output = wrapped(sample(step), shift=0.5, **net.options(call))
        assert_close(
            {step: [output, held_by(wrapped)]}, {step: [expected, linen_leaves(variables)]}
        )


@law(linen_nets(), st.sampled_from(["clone", "merge", "same"]), examples=6)
def test_weights_are_live(net: LinenNet, via: str) -> None:
    """Weights written on the NNX side, also in a clone or a merge, are what the call uses."""
    wrapped, variables = both(net)
    if via != "same":
        wrapped = nnx.clone(wrapped) if via == "clone" else nnx.merge(*nnx.split(wrapped))
    for _, leaf in leaves(wrapped):
        if isinstance(leaf, nnx.Param):
            write(leaf, read(leaf) + 1.0)
    variables["params"] = jax.tree.map(lambda weight: weight + 1.0, variables["params"])
    assert_close(wrapped(sample()), LinenCell(net).apply(variables, sample()))


@law(linen_nets(), examples=2)
def test_trains_as_linen(net: LinenNet) -> None:
    """Under `nnx.jit` and `nnx.grad`, the gradients and updated variables are those of Linen."""
    wrapped, variables = both(net)

    def loss(params: Any) -> Any:
        given = variables | {"params": params}
        output, changes = LinenCell(net).apply(given, sample(), mutable=[net.collection])
        return output.sum(), changes

    grads = nnx.jit(nnx.grad(lambda m: m(sample(), mutable=[net.collection]).sum()))(wrapped)
    expected, changes = jax.jit(jax.grad(loss, has_aux=True))(variables["params"])
    got = {("params", *path): read(leaf) for path, leaf in leaves(grads)}
    assert_close(got, linen_leaves({"params": expected}), rtol=1e-4, atol=1e-5)
    assert_holds(wrapped, variables | changes)


@law(linen_nets(boxes=BOXES), examples=6)
def test_boxes_survive(net: LinenNet) -> None:
    """A parameter in any metadata box works as in Linen, and shows its metadata in NNX."""
    with eager_sharding(False):
        wrapped, variables = both(net)
        if net.box == "custom":
            assert_same(metadata(wrapped.scale)["label"], "mine")
        else:
            assert_same(metadata(wrapped.scale)[sharding_key()], variables["params"]["scale"].names)
            spec = nnx.get_partition_spec(nnx.state(wrapped, nnx.Param))["scale"]
            assert_same(tuple(read(spec)), ("columns",))
        assert_holds(wrapped, variables)
        assert_close(wrapped(sample()), LinenCell(net).apply(variables, sample()))
        assert_holds(wrapped, variables)


@law(linen_nets(), st.sampled_from(["__call__", "run"]), examples=4)
def test_lazy_init_reaches_submodules(net: LinenNet, method: str) -> None:
    """`lazy_init` of a module or of its method initialises the wrappers inside it, once."""
    host = Host(bridge.ToNNX(LinenCell(net), rngs=nnx.Rngs(0)))
    bridge.lazy_init(host if method == "__call__" else host.run, sample())
    variables = LinenCell(net).init(jax.random.key(0), sample())
    write(host.guest.scale, sample(9))
    variables["params"]["scale"] = sample(9)
    assert_close(host(sample()), LinenCell(net).apply(variables, sample()))
    with refused((ValueError, AttributeError), "NNX Module|__self__"):
        bridge.lazy_init(sample)


@law(linen_nets(), flags(), examples=3)
def test_method_argument_selects_a_method(net: LinenNet, by_name: bool) -> None:
    """`method`, a name or a function, runs that method of the Linen module."""
    wrapped, variables = both(net)
    got = wrapped(sample(), method="twice" if by_name else LinenCell.twice)
    assert_close(got, 2 * LinenCell(net).apply(variables, sample()))


@law(linen_nets(), examples=2, needs=["nnx.bridge.ToNNX.__getattr__"])
def test_methods_are_forwarded(net: LinenNet) -> None:
    """The Linen module's methods are the wrapper's too, and other names are missing."""
    wrapped, variables = both(net)
    assert_close(wrapped.twice(sample()), 2 * LinenCell(net).apply(variables, sample()))
    assert not hasattr(wrapped, "thrice")


@law(seeds(), flags(), examples=4)
def test_keys_are_fresh_and_repeatable(seed: int, at_call: bool) -> None:
    """Each call and stream gets a new key, decided by the Rngs of the call or else the wrapper."""

    def keys(own: int, given: int) -> list[Any]:
        rngs = nnx.Rngs(own, dropout=own ^ 1, noise=own ^ 2)
        wrapped = bridge.ToNNX(LinenKeys(), rngs=rngs).lazy_init()
        options = {"rngs": nnx.Rngs(dropout=given ^ 1, noise=given ^ 2)} if at_call else {}
        return [key for _ in range(2) for key in wrapped("dropout", "noise", **options)[1]]

    first = keys(seed, seed)
    assert_same(len({to_numpy(key).tobytes() for key in first}), 4)
    assert_same(keys(seed ^ 8, seed) if at_call else keys(seed, seed ^ 8), first)
    assert_differs(keys(seed, seed ^ 8)[0] if at_call else keys(seed ^ 8, seed)[0], first[0])


@law(seeds(), examples=2, needs=["nnx.bridge.ToNNX(rngs=key)"])
def test_a_bare_key_seeds_as_in_linen(seed: int) -> None:
    """A key in place of Rngs, given to `lazy_init`, gives the weights that Linen's `init` gives."""
    wrapped = bridge.ToNNX(LinenKeys()).lazy_init(rngs=jax.random.key(seed))
    assert_same(read(wrapped.made), LinenKeys().init(jax.random.key(seed))["params"]["made"])


@observation()
def test_seeded_keys() -> dict[str, Any]:
    """The keys that a seed gives a wrapped Linen module, and how far the caller's Rngs move."""
    rngs = nnx.Rngs(0, dropout=1)
    wrapped = bridge.ToNNX(LinenKeys(), rngs=rngs).lazy_init()
    made, (drawn,) = wrapped("dropout")
    return {"parameter": made, "dropout": drawn, "caller's count": read(rngs.dropout.count)}


@observation([LinenNet(1), LinenNet(collection="linen_only"), LinenNet(box="logical")])
def test_state_layout(net: LinenNet) -> dict[Any, Any]:
    """The paths, types and metadata names in a wrapper's state, which checkpoints store."""
    with eager_sharding(False):
        state = nnx.state(both(net)[0])
    return {p: [variable_type(x).__name__, *sorted(metadata(x))] for p, x in leaves(state)}


@observation()
def test_side_effects_of_a_call() -> dict[str, Any]:
    """Whether a mutable call keeps the Variable objects, and what becomes of sown values."""

    class Sower(linen.Module):
        @linen.compact
        def __call__(self, x: Any) -> Any:
            self.sow("intermediates", "seen", x)
            return x

    def sown() -> int:
        sower = bridge.ToNNX(Sower(), rngs=nnx.Rngs(0)).lazy_init(sample())
        for _ in range(2):
            sower(sample(), mutable=["intermediates"])
        return int(np.size(jax.tree.leaves(nnx.state(sower, nnx.Intermediate)))) // 3

    wrapped, _ = both(LinenNet())
    total = wrapped.total
    wrapped(sample(), mutable=["batch_stats"])
    return {"keeps Variables": wrapped.total is total, "sown after two calls": outcome(sown)}
