"""Which of the constructor, `train`, `eval`, a view and the call decides a layer's mode."""

from typing import Any

import jax
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same, refused
from nnx_verify.flax_api import has, is_variable, read_raw, view
from nnx_verify.models.layers.examples import EXAMPLES
from nnx_verify.models.layers.running import abstractly
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import leaves
from nnx_verify.strategies.rows import Row

# For each switch: the layer, its flag, the flag's documented default, and what a view calls it.
SWITCHES = {
    "Dropout": (EXAMPLES["Dropout"], "deterministic", False, "deterministic"),
    "BatchNorm": (EXAMPLES["BatchNorm"], "use_running_average", False, "use_running_average"),
    "SpectralNorm": (EXAMPLES["SpectralNorm"], "update_stats", True, "use_running_average"),
    "MultiHeadAttention": (
        EXAMPLES["MultiHeadAttention"].but(dropout_rate=0.5),
        "deterministic",
        None,
        "deterministic",
    ),
}
VIEWS = [(flag, on) for flag in ("deterministic", "use_running_average") for on in (False, True)]
STEPS = ["train", "eval", *([*VIEWS, ("decode", False)] if has("nnx.view") else [])]
FLAGS = st.sampled_from([None, False, True])


def changes_state(layer: Any, call: Any) -> bool:
    """Whether a call draws a key, updates a statistic or fills a cache."""
    held = [x for _, x in leaves(layer) if is_variable(x) and not isinstance(x, nnx.Param)]
    before = [read_raw(variable) for variable in held]
    call(layer)
    return any(read_raw(variable) is not old for variable, old in zip(held, before, strict=True))


@law(
    FLAGS,
    st.lists(st.sampled_from(STEPS), max_size=2).map(tuple),
    st.sampled_from([None, False, None, True]),
    each={name: Row(st.just(name), needs=[f"nnx.{name}"]) for name in SWITCHES},
    examples=16,
)
def test_last_word_decides_the_mode(
    name: str, built: bool | None, steps: tuple[Any, ...], called: bool | None
) -> None:
    """The call's flag wins, then the last `train`, `eval` or view, then the constructor's."""
    case, flag, default, viewed = SWITCHES[name]
    case = case if built is None else case.but(**{flag: built})
    # Every flag but `update_stats` says that the layer is frozen.
    words = [default if built is None else built]
    for step in steps:
        if isinstance(step, str) or step[0] == viewed:
            frozen = step == "eval" if isinstance(step, str) else step[1]
            words.append(frozen != (flag == "update_stats"))
    last = words[-1] if called is None else called

    def is_active() -> bool:
        layer = case.build(blank=False)
        for step in steps:
            if isinstance(step, str):
                getattr(layer, step)()
            else:
                layer = view(layer, raise_if_not_found=False, **dict([step]))
        return changes_state(layer, case.called_with(**{flag: called}).call)

    if last is None:
        with refused(ValueError, flag):
            abstractly(is_active)
    else:
        assert_same({"active": abstractly(is_active)}, {"active": last == (flag == "update_stats")})


@law(st.booleans(), each=["Dropout", "BatchNorm", "MultiHeadAttention"], needs=["nnx.view"])
def test_a_view_overrules_the_constructor(name: str, frozen: bool) -> None:
    """A view freezes a layer that was built active, and the reverse, and leaves the original."""
    case, flag, _, viewed = SWITCHES[name]

    def active() -> list[bool]:
        layer = case.but(**{flag: not frozen}).build()
        return [changes_state(each, case.call) for each in (view(layer, **{viewed: frozen}), layer)]

    assert_same({"active": abstractly(active)}, {"active": [not frozen, frozen]})


@law(st.booleans(), FLAGS if has("nnx.view") else st.none(), FLAGS, examples=8)
def test_last_word_decides_decoding(built: bool, viewed: bool | None, called: bool | None) -> None:
    """Attention fills its cache if the call, or else the view or constructor, says `decode`."""

    def decodes() -> bool:
        layer = EXAMPLES["MultiHeadAttention"].but(decode=built).build()
        layer.init_cache((2, 3, 4))
        layer = layer if viewed is None else view(layer, decode=viewed)
        return changes_state(layer, lambda it: it(jax.numpy.ones((2, 1, 4)), decode=called))

    last = next(flag for flag in (called, viewed, built) if flag is not None)
    assert_same({"decodes": abstractly(decodes)}, {"decodes": last})


@law(st.sampled_from([2, (), (3, 2)]), st.sampled_from([1, 3]), needs=["nnx.view"], examples=3)
def test_decoding_view_is_ready(batch_size: Any, max_length: int) -> None:
    """A view with `decode=True` and the sizes of a cache can decode a token at once."""
    token = (*([batch_size] if isinstance(batch_size, int) else batch_size), 1, 4)

    def shapes() -> Any:
        layer = EXAMPLES["MultiHeadAttention"].build()
        decoder = view(layer, decode=True, batch_size=batch_size, max_length=max_length)
        return decoder(jax.numpy.ones(token)).shape, read_raw(decoder.cached_key).shape

    assert_same(abstractly(shapes), (token, (*token[:-2], max_length, 2, 2)))
