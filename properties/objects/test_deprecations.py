"""A deprecated spelling does what its replacement does, and only the old one warns."""

import warnings
from collections.abc import Callable
from itertools import product
from typing import Any

from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same
from nnx_verify.flax_api import eager_sharding, metadata, with_hooks
from nnx_verify.models.objects.streams import bits, two_streams
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.rows import Row

ANNOTATIONS: dict[str, Callable[[Any, str], object]] = {
    "constructor": lambda variable, key: variable.copy_from(nnx.Param(0, **{key: ("rows",)})),
    "keyword": lambda variable, key: variable.set_metadata(**{key: ("rows",)}),
    "pair": lambda variable, key: variable.set_metadata(key, ("rows",)),
    "whole": lambda variable, key: variable.set_metadata({key: ("rows",)}),
}
EVENTS = ["get_value", "set_value", "create_value", "add_axis", "remove_axis"]


def annotated(old: bool, way: str, key: str) -> Any:
    with eager_sharding(False):
        ANNOTATIONS[way](variable := nnx.Param(0), key if old else "out_sharding")
    return metadata(variable)


def split(old: bool, of_stream: bool) -> Any:
    source = (two_streams().default if of_stream else two_streams()).fork()  # not deprecated
    made = source.fork(split=2) if old else source.split(2)
    return bits((made if of_stream else made.default).key[...])


def hooked(old: bool, event: str, in_initialiser: bool) -> Any:
    def hook(_: Any, value: Any, *__: Any) -> Any:
        return value

    if in_initialiser:
        return (with_hooks(int, event, hook) if old else nnx.with_metadata(int))().raw_value
    return nnx.Param(0, **{f"on_{event}": hook} if old else {}).get_value()


# Each spelling: a use of it or of its replacement, when it was deprecated, and the use's options.
SPELLINGS: dict[str, tuple[Callable[..., Any], str, list[Any]]] = {
    "sharding": (
        annotated,
        "deprecation of sharding",
        list(product(ANNOTATIONS, ["sharding", "sharding_names"])),
    ),
    "fork": (split, "nnx.RngStream.split", [(False,), (True,)]),
    "hooks": (hooked, "deprecation of hooks", list(product(EVENTS, [False, True]))),
}
ROWS = {
    name: Row(st.just(name), st.sampled_from(options), needs=[need], examples=len(options))
    for name, (_, need, options) in SPELLINGS.items()
}


@law(each=ROWS)
def test_old_spellings_work_and_warn(spelling: str, options: tuple[Any, ...]) -> None:
    """A deprecated spelling warns and gives what its replacement gives without a warning."""

    def use(old: bool) -> dict[str, Any]:
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = SPELLINGS[spelling][0](old, *options)
        return {"result": result, "warns": any("deprecated" in str(w.message) for w in caught)}

    new = use(old=False)
    assert_same([use(old=True), new["warns"]], [new | {"warns": True}, False])
