"""What Flax leaves open about its objects, and users come to rely on."""

import copy
import pickle
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import nnx, serialization, traverse_util

from nnx_verify.engine.observation import outcome
from nnx_verify.flax_api import attributes, data, metadata, read, read_raw, to_pure_dict, write
from nnx_verify.models.arrays import on_device
from nnx_verify.models.objects.graphs import Arr, Node, Same, Var
from nnx_verify.models.objects.mirror import Holder, listing_of
from nnx_verify.plugin.declarations import observation
from nnx_verify.snapshots import leaves, to_numpy, values


def param(value: float = 1, **entries: Any) -> nnx.Param:
    return nnx.Param(on_device(value), **entries)


def updated_from(model: Holder) -> Holder:
    other = Holder(w=param(0))
    nnx.update(other, nnx.state(model))
    return other


DERIVED: dict[str, Callable[[Any], Any]] = {
    "nnx.state(m)": nnx.state,
    "nnx.split(m)[1]": lambda m: nnx.split(m)[1],
    "nnx.variables(m)": lambda m: nnx.variables(m),
    "nnx.merge(*nnx.split(m))": lambda m: nnx.merge(*nnx.split(m)),
    "nnx.clone(m)": nnx.clone,
    "copy.copy(m)": copy.copy,
    "copy.deepcopy(m)": copy.deepcopy,
    "jax.tree.map(identity, m)": lambda m: jax.tree.map(lambda x: x, m),
    "nnx.update(other, nnx.state(m))": updated_from,
    "nnx.jit(identity)(m)": lambda m: nnx.jit(lambda m: m)(m),
}


@observation()
def test_aliasing() -> dict[str, Any]:
    """Whether what is derived from a module `m` shares its Variables, so that it sees a write."""

    def relation(derive: Callable[[Any], Any]) -> str:
        model = Holder(w=param(1))
        derived = derive(model)
        write(model.w, on_device(2))
        live = read(derived.w) == 2
        return "a live view that shares Variables with m" if live else "an independent snapshot"

    return {name: outcome(lambda d=derive: relation(d)) for name, derive in DERIVED.items()}  # type: ignore[misc]


@observation(impact="minor")
def test_buffer_sharing() -> dict[str, Any]:
    """Whether what is derived from a module holds the very same array, which donation deletes."""
    model = Holder(w=param())
    return {
        name: outcome(lambda d=derive: read_raw(d(model).w) is read_raw(model.w))  # type: ignore[misc]
        for name, derive in DERIVED.items()
    }


@observation(
    [
        Node({"a": Var()}),
        Node({"b": Var(), "a": Same()}),
        Node({"a": Node((Var(), None, 1), "list")}),
        Node({"a": Node((Var(),) * 11, "Sequential")}),
        Node({"a": Node({"b": Var(), "a": Var("BatchStat", "x")}, "dict")}),
        Node({"a": Arr()}),
        Node({"a": Node((Arr(),), "tuple")}),
        Node({"_a": Var(), "b": Node()}),
    ],
    impact="loud",
)
def test_state_layout(graph: Node) -> dict[Any, Any]:
    """The paths under which `nnx.state` lists what a module holds, and their order."""
    found = listing_of(nnx.state(graph.build()))
    return {**found, "order": list(found)}


@observation(impact="loud")
def test_pytree_layout() -> dict[str, Any]:
    """What JAX sees in a module, a State, a Variable and an Rngs: its leaves and their paths."""
    model = Holder(w=param(), size=3)
    things = {"module": model, "state": nnx.state(model), "Param": model.w, "Rngs": nnx.Rngs(0)}
    return {
        name: [
            f"{jax.tree_util.keystr(path)}: {'array' if isinstance(x, jax.Array) else 'itself'}"
            for path, x in jax.tree_util.tree_leaves_with_path(thing)
        ]
        for name, thing in things.items()
    }


@observation(impact="loud")
def test_attribute_rules() -> dict[str, Any]:
    """What becomes of each kind of attribute: state, static, or an error."""
    kinds: dict[str, Callable[[], Any]] = {
        "array": lambda: on_device(1),
        "NumPy array": lambda: np.ones(1),
        "NumPy scalar": lambda: np.float32(1),
        "list of Params": lambda: [param()],
        "tuple of modules": lambda: (Holder(w=param()),),
        "dict of arrays": lambda: {"a": on_device(1)},
        "list of numbers": lambda: [1, 2],
        "Param(None)": lambda: nnx.Param(None),
        "data(1.5)": lambda: data(1.5),
        "data(None)": lambda: data(None),
        "State": lambda: nnx.state(Holder(w=param())),
        "Rngs": lambda: nnx.Rngs(0),
    }

    def fate(make: Callable[[], Any], before: dict[str, Any]) -> str:
        model = Holder(**before)
        model.a = make()
        return "state" if "a" in nnx.state(model) else "static"

    return {
        f"{name}{suffix}": outcome(lambda m=make, b=before: fate(m, b))  # type: ignore[misc]
        for name, make in kinds.items()
        for suffix, before in [("", {}), (", assigned over None", {"a": None})]
    }


@observation()
def test_variable_conventions() -> dict[str, Any]:
    """How Variables compare, hash and convert, and what they hand out."""

    def after(variable: Any, action: Callable[[Any], Any], look: Callable[[Any], Any]) -> Any:
        action(variable)
        return look(variable)

    def assigned(value: Any) -> str:
        held = after(nnx.Param(on_device([1, 2])), lambda v: v.__setitem__(..., value), read)
        return f"{held.dtype}{held.shape}"

    facts: dict[str, Callable[[], Any]] = {
        "Param(1) == Param(1)": lambda: bool(param() == param()),
        "Param(1) != Param(1)": lambda: bool(param() != param()),
        "Param(1) < 2": lambda: bool(param() < 2),
        "len({Param(1), Param(1)})": lambda: len({param(), param()}),
        "bool(Param(0))": lambda: bool(param(0)),
        "np.asarray(Param(1)).dtype": lambda: str(np.asarray(param()).dtype),
        "v += 1": lambda: type(param().__iadd__(1)).__name__,
        "v[...] = an int": lambda: assigned(3),
        "v[...] = a longer array": lambda: assigned(on_device([1, 2, 3])),
        "v[...] = another dtype": lambda: assigned(on_device([1, 2], np.float16)),
        "v.value.append(1)": lambda: after(nnx.Variable([]), lambda v: v.value.append(1), read),
        "v.note = 'b'": lambda: after(param(), lambda v: setattr(v, "note", "b"), metadata),
        "v.get_metadata()['note'] = 'b'": lambda: after(
            param(note="a"), lambda v: v.get_metadata().update(note="b"), lambda v: v.note
        ),
        "v.value = Param(2)": lambda: after(param(), lambda v: write(v, param(2)), listing_of),
        "v.replace(Param(2))": lambda: type(read_raw(param().replace(param(2)))).__name__,
        "Param(Param(1))": lambda: type(read_raw(nnx.Param(param()))).__name__,
        "metadata of a fresh Param": lambda: sorted(param().get_metadata()),
        "leaf type in a State": lambda: type(nnx.state(Holder(w=param()))["w"]).__name__,
    }
    return {name: outcome(fact) for name, fact in facts.items()}


@observation(impact="loud")
def test_loading_conventions() -> dict[str, Any]:
    """What loading does with a state that does not fit, and which forms can be saved."""
    model = Holder(w=param())
    graphdef, state = nnx.split(model)

    def update(new: Any) -> Any:
        target = Holder(w=param(0, note="old"))
        nnx.update(target, new)
        return list(listing_of(target).items())

    facts: dict[str, Callable[[], Any]] = {
        "update, extra key": lambda: update(nnx.state(Holder(w=param(), v=param()))),
        "update, other type": lambda: update(nnx.state(Holder(w=nnx.BatchStat(on_device(1))))),
        "update, other metadata": lambda: update(nnx.state(Holder(w=param(note="new")))),
        "update, other shape": lambda: update({"w": on_device([1, 2])}),
        "update, pure dict": lambda: update(to_pure_dict(state)),
        "merge, renamed key": lambda: list(listing_of(nnx.merge(graphdef, {"v": state["w"]}))),
        "merge, missing key": lambda: list(listing_of(nnx.merge(graphdef, nnx.State({})))),
        "to_state_dict(state)": lambda: list(dict(leaves(serialization.to_state_dict(state)))),
        "to_bytes(state)": lambda: bool(serialization.to_bytes(state)),
        "pickle(graphdef)": lambda: pickle.loads(pickle.dumps(graphdef)) == graphdef,
        "State is a dict": lambda: isinstance(state, dict),
        "type of flat_state": lambda: type(state.flat_state()).__name__,
    }
    return {name: outcome(fact) for name, fact in facts.items()}


@observation()
def test_ordering() -> dict[str, Any]:
    """The order in which attributes and keys come back from a round trip, and are iterated."""
    model = Holder(b=Holder(w=param()), a=Holder(w=param()))

    def jitted(node: Any) -> Any:
        nnx.jit(lambda node: None)(node)
        return node

    facts: dict[str, Callable[[], Any]] = {
        "attributes after clone": lambda: list(attributes(nnx.clone(model))),
        "dict after clone": lambda: list(nnx.clone(Holder(d=data({"b": param(), "a": 1}))).d),
        "nnx.Dict after jit": lambda: [
            k for k in jitted(nnx.Dict(b=param(), a=param())) if k in "ab"
        ],
        "iter_graph": lambda: [p for p, x in nnx.iter_graph(model) if isinstance(x, Holder)],
        "iter_modules": lambda: [path for path, _ in model.iter_modules()],
    }
    return {name: outcome(fact) for name, fact in facts.items()}


@observation([{"a/b": 1}, {"a": {}}, {"a": {1: 2}}, {"": {"b": 1}}], impact="loud")
def test_flatten_dict(tree: dict[Any, Any]) -> dict[str, Any]:
    """What `flatten_dict` makes of awkward keys, such as one that contains the separator."""
    return {
        "flatten_dict(tree)": outcome(lambda: str(traverse_util.flatten_dict(tree))),
        "flatten_dict(tree, sep='/')": outcome(
            lambda: str(traverse_util.flatten_dict(tree, sep="/"))
        ),
    }


@observation()
def test_key_derivation() -> dict[str, Any]:
    """The keys that seed 0 gives, under one fixed setting of JAX's key derivation."""

    def reseeded() -> Any:
        rngs = nnx.Rngs(default=5)
        nnx.reseed(rngs, default=0)
        return rngs()

    def split() -> Any:
        rngs = nnx.Rngs(0)
        backups = nnx.split_rngs(rngs, splits=2)
        return read((backups if isinstance(backups, nnx.Rngs) else rngs).default.key)

    facts: dict[str, Callable[[], Any]] = {
        "first two draws": lambda: np.array([to_numpy(draw()) for draw in [nnx.Rngs(0)] * 2]),
        "a named stream": lambda: nnx.Rngs(params=0).params(),
        "an unnamed stream": lambda: nnx.Rngs(0).dropout(),
        "a raw PRNGKey": lambda: nnx.Rngs(jax.random.PRNGKey(0))(),
        "after fork": lambda: nnx.Rngs(0).fork()(),
        "after reseed": reseeded,
        "after split_rngs": split,
    }
    with jax.threefry_partitionable(True):
        return {name: outcome(fact) for name, fact in facts.items()}


@observation(impact="loud")
def test_rng_state() -> dict[Any, Any]:
    """The state paths, types and metadata of an Rngs."""
    state = nnx.state(nnx.Rngs(0, dropout=1))
    shapes = {path: f"{value.dtype}{value.shape}" for path, value in values(state).items()}
    return {path: f"{shapes[path]} {metadata(leaf)}" for path, leaf in leaves(state)}
