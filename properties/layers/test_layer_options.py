"""Options that a layer only passes on arrive where they should. Tracing alone shows it."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from flax import nnx
from flax.nnx.nn import dtypes
from hypothesis import strategies as st

from nnx_verify.assertions import NothingToCheck, assert_same
from nnx_verify.flax_api import accepts
from nnx_verify.models.layers.case import LayerCase, Sightings, specs_in
from nnx_verify.models.layers.data import SpyHook
from nnx_verify.models.layers.examples import EXAMPLES, PLAIN_RNN, routes
from nnx_verify.models.layers.oracle import definition_of
from nnx_verify.models.layers.running import equations, traced
from nnx_verify.plugin.declarations import law
from nnx_verify.properties.layers.rows import taking
from nnx_verify.reference.layers.definition import flat
from nnx_verify.strategies.layers.cases import fitted_cases
from nnx_verify.strategies.layers.table import LAYERS, TABLE
from nnx_verify.strategies.rows import Row

PRODUCTS = ("dot_general", "conv_general_dilated")
# WeightNorm never calls its hook, which `hooks_are_used` reports.
PROMOTING = [name for name in taking("promote_dtype") if name != "WeightNorm"]
NORMS = [name for name in PROMOTING if name.endswith("Norm")]


def route_rows(names: Iterable[str], strategy: Any = st.sampled_from) -> dict[str, Row]:
    """Each layer along each of its code paths."""
    return {
        name: Row(strategy(routes(name)), needs=[f"nnx.{name}"], examples=4 * len(routes(name)))
        for name in names
    }


def in_bfloat16(case: LayerCase) -> LayerCase:
    names = ["dtype", "lora_dtype"] if case.name == "LoRALinear" else ["dtype"]
    return case.asking(**dict.fromkeys(names, "bfloat16"))


def products_with(case: LayerCase, **options: Any) -> list[Any]:
    program, _ = traced(case.asking(**options))
    return [step for step in equations(program) if step.primitive.name in PRODUCTS]


@law(each=route_rows(taking("promote_dtype"), fitted_cases))
def test_hooks_are_used(case: LayerCase) -> None:
    """A function given as `promote_dtype`, `dot_general` or the like gets each array it covers."""
    seen: Sightings = {}
    traced(case, seen)
    # A wrapped layer has hooks of its own.
    slots = [x for at, x in flat(definition_of(case).slots()).items() if at[0] not in case.options]
    hooks = [name for name, value in (case.options | case.keywords).items() if value == SpyHook()]
    if not hooks:
        raise NothingToCheck("the layer takes no such function in this release")
    for hook in (hook for hook in hooks if f"{hook}_cls" not in hooks):
        covered = [slot for slot in slots if hook in slot.hooks]
        wanted = Counter(
            x.shape for x in (covered if case.name in LAYERS else specs_in(case.inputs))
        )
        missed = list(wanted - Counter(seen.get(hook, [])))
        assert_same({f"shapes kept from {hook}": missed}, {f"shapes kept from {hook}": []})


@law(each=route_rows(PROMOTING), needs=["nnx.LayerNorm(promote_dtype)"])
def test_dtype_reaches_every_promotion(case: LayerCase) -> None:
    """Each `promote_dtype` of a layer or of its parts is asked for the layer's `dtype`."""
    asked = set()

    def promote(arrays: Any, *, dtype: Any = None, **options: Any) -> Any:
        asked.add(dtype and np.dtype(dtype).name)
        return dtypes.promote_dtype(arrays, dtype=dtype, **options)

    hooks = [name for name in TABLE[case.name].fittings.split() if name.endswith("promote_dtype")]
    traced(in_bfloat16(case).asking(**dict.fromkeys(hooks, promote)))
    assert_same({"dtypes": asked}, {"dtypes": {"bfloat16"}})


@law(each=route_rows(NORMS), needs=["nnx.LayerNorm(promote_dtype)"])
def test_norm_gives_its_dtype_however_it_promotes(case: LayerCase) -> None:
    """A norm's `dtype` is that of its result, even if its `promote_dtype` leaves the input wide."""
    _, result = traced(in_bfloat16(case).but(promote_dtype=lambda arrays, **_: arrays))
    assert_same({"dtype": result["output"].dtype.name}, {"dtype": "bfloat16"})


@law(each=route_rows(taking("precision")))
def test_precision_reaches_every_product(case: LayerCase) -> None:
    """Each matrix product and convolution of a layer runs in the `precision` that was asked for."""
    used = [str(step.params["precision"]) for step in products_with(case, precision="high")]
    asked = str((jax.lax.Precision.HIGH,) * 2)
    assert_same({"precision": used}, {"precision": [asked] * max(len(used), 1)})


@law(each=route_rows(taking("kernel_init", "a_initializer", "precision")))
def test_dtype_reaches_every_product(case: LayerCase) -> None:
    """With float32 weights and inputs, each product of a layer takes operands of its `dtype`."""
    products = products_with(in_bfloat16(case))
    used = {operand.aval.dtype.name for step in products for operand in step.invars}
    assert_same({"operands": used}, {"operands": {"bfloat16"}})


@law(st.sampled_from([None, 2, 3]), examples=3)
def test_rnn_unrolls(unroll: int | None) -> None:
    """An RNN's scan is unrolled as asked, and by default not at all."""
    program, _ = traced(PLAIN_RNN.but(unroll=unroll) if unroll else PLAIN_RNN)
    scans = [step for step in equations(program) if step.primitive.name == "scan"]
    assert_same([scan.params["unroll"] for scan in scans], [unroll or 1])


@law(
    st.sampled_from([0.0, 0.25]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
    st.booleans(),
    examples=8,
)
def test_attention_function_gets_the_options(
    rate: float, broadcast: bool, deterministic: bool, sow: bool, narrow: bool
) -> None:
    """MultiHeadAttention hands its `attention_fn` the options of `dot_product_attention`."""
    got: dict[str, Any] = {}

    def attention_fn(query: Any, key: Any, value: Any, **keywords: Any) -> Any:
        got.update(keywords, dropout_rng=keywords.get("dropout_rng") is not None)
        got["module"] = isinstance(keywords.get("module"), nnx.MultiHeadAttention)
        return query

    options = {
        "dropout_rate": rate,
        "broadcast_dropout": broadcast,
        "precision": jax.lax.Precision.HIGH,
    }
    options |= {"dtype": np.float16 if narrow else None}
    case = EXAMPLES["MultiHeadAttention"].but(attention_fn=attention_fn, **options)
    positioned = sow and accepts(case.name, "input_positions", method="__call__")
    extra = {"input_positions": (0, 1, 2)} if positioned else {}
    traced(case.called_with(deterministic=deterministic, sow_weights=sow, **extra))
    drops = rate > 0 and not deterministic
    wanted = options | extra | {"deterministic": not drops, "dropout_rng": drops, "module": sow}
    assert_same({name: got.get(name, "left out") for name in wanted}, wanted)


class Recorder(nnx.Module):
    def __call__(self, x: Any, *arguments: Any, **keywords: Any) -> Any:
        self.call = repr((arguments, keywords))
        return x


@law(
    each={
        "WeightNorm": Row(
            st.just(("WeightNorm", "layer_instance", (1,))), needs=["nnx.WeightNorm"]
        ),
        "LoRA": Row(st.just(("LoRA", "base_module", ())), needs=["keywords through LoRA"]),
    }
)
def test_wrapper_passes_arguments_on(wrapping: tuple[str, str, tuple[int, ...]]) -> None:
    """A wrapper calls its layer with the further arguments that it was called with."""
    name, option, arguments = wrapping
    case, inner = EXAMPLES[name], Recorder()
    case.but(**{option: inner}).build()(*case.arrays()[0], *arguments, train=True)
    assert_same(inner.call, repr((arguments, {"train": True})))
