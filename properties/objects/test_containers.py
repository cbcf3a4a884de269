"""`nnx.List`, `nnx.Dict` and `Sequential` behave like a list, a dict and function composition."""

from collections.abc import Callable
from itertools import product
from typing import Any

import jax
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same, refused
from nnx_verify.flax_api import read
from nnx_verify.models.objects.containers import Edit, history, item, items, label
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import values
from nnx_verify.strategies.containers import dict_edits, list_edits
from nnx_verify.strategies.scalars import flags, layer_counts


@law(layer_counts(min_value=0), list_edits(), flags(), needs=["nnx.List"], examples=120)
def test_list_behaves_like_a_list(length: int, edits: list[Edit], mixed: bool) -> None:
    """After any edits, with layers and functions mixed or not, an `nnx.List` equals a list."""
    start = items(length, mixed)
    assert_same(history(nnx.List(iter(start)), edits, mixed), history(start, edits, mixed))


@law(layer_counts(min_value=0), list_edits(), needs=["nnx.List"], examples=30)
def test_list_state_follows_its_items(length: int, edits: list[Edit]) -> None:
    """After any edits, the state and the JAX leaves of an `nnx.List` are its items, in order."""
    real = nnx.List(items(length))
    history(real, edits)
    held = {(index,): read(x) for index, x in enumerate(real)}
    keyed = {(path[0].idx,): x for path, x in jax.tree_util.tree_leaves_with_path(real)}
    assert_same(
        [values(nnx.state(real)), list(keyed.items()), jax.tree.leaves(real)],
        [held, list(held.items()), list(held.values())],
    )


@law(layer_counts(max_value=3), st.integers(0, 2), needs=["nnx.List"], examples=6)
def test_update_fills_a_shorter_list(length: int, missing: int) -> None:
    """Updating an `nnx.List` from a longer one's state writes its items and appends the rest."""
    real, longer = (
        nnx.List(item(0) for _ in range(length)),
        nnx.List(map(item, range(length + missing))),
    )
    first = real[0]
    nnx.update(real, nnx.state(longer))
    assert_same(label(list(real)), label(list(longer)))
    assert real[0] is first and all(x is not y for x, y in zip(real, longer, strict=True))


@law(dict_edits(), needs=["nnx.Dict"], examples=80)
def test_dict_behaves_like_a_dict(edits: list[Edit]) -> None:
    """After any edits, an `nnx.Dict` equals a dict in results, length, order and state."""
    real = nnx.Dict({"b": item(0)}, a=item(1))
    assert_same(history(real, edits), history({"b": item(0), "a": item(1)}, edits))
    assert_same(values(nnx.state(real)), {(key,): read(x) for key, x in real.items()})


@law(st.permutations(["a", "b", "c"]), needs=["nnx.Dict"], examples=4)
def test_dict_keeps_its_order_through_jit(keys: list[str]) -> None:
    """Passing an `nnx.Dict` to a jitted function that only reads it does not reorder it."""
    real = nnx.Dict({key: item(0) for key in keys})
    nnx.jit(lambda _: None)(real)
    assert_same([key for key in real if key in keys], keys)


@law(layer_counts(), st.sampled_from(["value", "tuple", "dict"]))
def test_sequential_is_composition(length: int, passing: str) -> None:
    """`Sequential` composes its layers in order, spreading a tuple or a dict into the next."""

    def packed(trail: str) -> Any:
        return {"value": trail, "tuple": (trail, ","), "dict": {"mark": ",", "trail": trail}}[
            passing
        ]

    def layer(index: int) -> Callable[..., Any]:
        return lambda trail, mark="": packed(f"{trail}{mark}{index}")

    trail = ("" if passing == "value" else ",").join(map(str, range(length)))
    assert nnx.Sequential(*map(layer, range(length)))("") == packed(trail)


@law(st.integers(0, 2), needs=["empty Sequential"], examples=4)
def test_empty_sequential_is_identity(count: int) -> None:
    """A `Sequential` without layers returns what it is given."""
    arguments = tuple(range(1, count + 1))
    assert nnx.Sequential()(*arguments) == (arguments if count > 1 else 1 if count else None)
    assert nnx.Sequential()(x=count) == {"x": count}


@law(st.lists(st.sampled_from(list(range(5))), min_size=1, max_size=4), examples=15)
def test_sequential_passes_rngs_to_those_that_take_them(forms: list[int]) -> None:
    """`rngs` reaches exactly the layers that name it."""
    rngs, seen = nnx.Rngs(), list[Any]()

    def passing(x: int, got: Any) -> int:
        seen.append(got)
        return x

    layers: list[Callable[..., Any]] = [
        lambda x: passing(x, None),
        lambda x, rngs=None: passing(x, rngs),
        lambda x, *, rngs: passing(x, rngs),
        lambda x, /, other=0, rngs=None: passing(x, rngs),
        lambda x, other=None: passing(x, other),
    ]
    assert nnx.Sequential(*(layers[form] for form in forms))(7, rngs=rngs) == 7
    assert [x is rngs for x in seen] == [form in (1, 2, 3) for form in forms]


@law(
    st.lists(st.sampled_from(list(range(7))), min_size=1, max_size=3),
    needs=["Sequential forwards keywords"],
    examples=25,
)
def test_sequential_forwards_keywords(forms: list[int]) -> None:
    """Each keyword reaches the layers that accept it and have not got it by position."""
    layers: list[tuple[Callable[..., Any], int]] = [
        (lambda x: x + 1, 1),
        (lambda x, gain=0: x + gain, 10),
        (lambda x, /, *, gain: x + gain, 10),
        (lambda x, /, gain=0: x + gain, 10),
        (lambda x, **rest: x + rest["gain"] + len(rest), 11),
        (lambda gain: gain + 2, 2),
        (lambda gain, **rest: gain + 3 + len(rest), 3),
    ]
    sequential = nnx.Sequential(*(layers[form][0] for form in forms))
    assert sequential(0, gain=10) == sum(layers[form][1] for form in forms)
    assert list(sequential) == [layers[form][0] for form in forms]
    with refused(TypeError, "multiple values"):
        nnx.Sequential(lambda x: {"x": x, "gain": 0}, layers[1][0])(0, gain=10)


SIGNATURES: list[Callable[..., Any]] = [
    lambda a, b, c: [a, b, c],
    lambda a, /, b, c: [a, b, c],
    lambda a, b, *, c: [a, b, c],
    lambda a, b, c, **rest: [a, b, c, *rest],
]


@law(
    st.sampled_from(list(product(range(len(SIGNATURES)), [1, 2]))),
    needs=["Sequential forwards keywords"],
    examples=8,
)
def test_sequential_prefers_positions_to_keywords(call: tuple[int, int]) -> None:
    """A layer gets its leading arguments by position, and just the others from the keywords."""
    form, count = call
    got = nnx.Sequential(SIGNATURES[form])(*range(count), a="a", b="b", c="c")
    assert_same(got, [*range(count), *"abc"[count:]])
