"""What a constructor makes of its arguments."""

import warnings
from math import prod
from typing import Any

import jax
import numpy as np
from flax import nnx
from hypothesis import strategies as st
from jax.nn import initializers

from nnx_verify.assertions import assert_close, assert_same
from nnx_verify.flax_api import accepts, is_variable, metadata, read_raw, variable_type
from nnx_verify.models.layers.case import LayerCase, initialisers_of, keywords_of, meaning
from nnx_verify.models.layers.data import FillInit
from nnx_verify.models.layers.examples import EXAMPLES, PLAIN_LINEAR
from nnx_verify.models.layers.oracle import definition_of
from nnx_verify.models.layers.running import abstractly, param_dtypes
from nnx_verify.models.layers.twins import WITHOUT_TWIN, twin_of
from nnx_verify.plugin.declarations import law
from nnx_verify.properties.layers.rows import example_rows, rows, taking
from nnx_verify.reference.layers.definition import Slot, as_tuple, flat
from nnx_verify.snapshots import leaves, to_numpy, values
from nnx_verify.strategies.layers.cases import layer_cases
from nnx_verify.strategies.layers.recurrent import CELLS
from nnx_verify.strategies.layers.table import LAYERS
from nnx_verify.strategies.rows import Row

INITIALISED = taking("_init", "_initializer")
HOLDING = [*taking("_init", "_initializer", "_metadata"), "SpectralNorm"]


def as_held(leaf: Any) -> dict[str, Any]:
    value = read_raw(leaf) if is_variable(leaf) else leaf
    return {
        "type": variable_type(leaf).__name__ if is_variable(leaf) else "array",
        "shape": value.shape,
        "dtype": value.dtype.name,
        "metadata": metadata(leaf) if is_variable(leaf) else {},
        "filled with": float(value.flat[0]) if isinstance(value, np.ndarray) else None,
    }


def as_defined(slot: Slot) -> dict[str, Any]:
    init = FillInit() if slot.init is None else slot.init
    note = {"note": init.note} if getattr(init, "note", None) else {}
    described = {"type": slot.kind, "shape": slot.shape, "dtype": slot.dtype}
    return described | {
        "metadata": {**slot.metadata, **note},
        "filled with": getattr(init, "value", None),
    }


@law(each=rows(HOLDING, times=1.5, mixed=st.just(True), fitted=True))
def test_variables_follow_the_options(case: LayerCase) -> None:
    """Each Variable has the type, shape, dtype, initial value and metadata that was asked for."""
    slots = flat(definition_of(case).slots())

    def held() -> dict[Any, Any]:
        return {
            path: as_held(leaf)
            for path, leaf in leaves(case.build())
            if path in slots
            or (isinstance(leaf, nnx.Param | nnx.BatchStat) and read_raw(leaf) is not None)
        }

    got, expected = abstractly(held), {path: as_defined(slot) for path, slot in slots.items()}
    for path in got.keys() & expected.keys():
        if expected[path]["filled with"] is None:  # the layer's own constant, which was only traced
            got[path]["filled with"] = None
    assert_same(got, expected)


def comparable(value: Any) -> Any:
    return () if value is None else as_tuple(value)


@law(each=rows(LAYERS, fitted=True), examples=4)
def test_options_become_attributes(case: LayerCase) -> None:
    """A layer's attribute is the option that it was given, or else the documented default."""
    layer = abstractly(case.build)
    for name, value in definition_of(case).attributes().items():
        if accepts(case.name, name):
            wanted = meaning(name, value, None) if isinstance(value, str) else value
            assert_same({name: comparable(getattr(layer, name))}, {name: comparable(wanted)})


def documented_initialiser(option: str) -> Any:
    return {
        "kernel_init": initializers.lecun_normal(),
        "recurrent_kernel_init": initializers.orthogonal(),
        "embedding_init": initializers.variance_scaling(1.0, "fan_in", "normal", out_axis=0),
        "a_initializer": initializers.he_uniform(),
        "scale_init": initializers.ones,
    }.get(option.removeprefix("lora_"), initializers.zeros)


@law(each=example_rows(INITIALISED))
def test_default_initialisers(case: LayerCase) -> None:
    """Leaving an initialiser out gives the same weights as passing the documented one."""
    options = initialisers_of(getattr(nnx, case.name))
    explicit = case.but(**{option: documented_initialiser(option) for option in options})
    assert_close(values(case.build(blank=False)), values(explicit.build(blank=False)))


@law(
    each=example_rows(["BatchNorm", "SpectralNorm", "PReLU"])
    | {"MultiHeadAttention": Row(st.just(EXAMPLES["MultiHeadAttention"].but(normalize_qk=True)))}
)
def test_fixed_initial_values(case: LayerCase) -> None:
    """What has no initialiser starts as documented: a mean at 0, a variance or a scale at 1."""
    held = values(case.build())
    for path, slot in flat(definition_of(case).slots()).items():
        if isinstance(slot.init, float) and not np.isnan(slot.init):
            assert_close({path: held[path]}, {path: np.full(slot.shape, slot.init)})


@law(each=example_rows(INITIALISED))
def test_default_initialisers_take_bfloat16(case: LayerCase) -> None:
    """A layer can be built in bfloat16 without choosing initialisers."""
    dtypes = [name for name in keywords_of(getattr(nnx, case.name)) if name.endswith("param_dtype")]
    narrow = case.but(**dict.fromkeys(dtypes, "bfloat16"))
    if "layer_instance" in case.options:
        narrow = narrow.but(layer_instance=PLAIN_LINEAR.but(param_dtype="bfloat16"))
    got = param_dtypes(narrow)
    assert_same(got, dict.fromkeys(got or ["some Param"], "bfloat16"))


@law(each=example_rows(INITIALISED))
def test_each_initialiser_gets_its_own_key(case: LayerCase) -> None:
    """Every parameter is drawn with a random key, and no two with the same."""
    keys = []

    def record(key: Any, *arguments: Any) -> Any:
        keys.append(key)
        return FillInit().make()(key, *arguments)

    case.but(**dict.fromkeys(initialisers_of(getattr(nnx, case.name)), record)).build()
    others = [type(key).__name__ for key in keys if not isinstance(key, jax.Array)]
    assert_same({"given in place of a key": others}, {"given in place of a key": []})
    distinct = {to_numpy(key).tobytes() for key in keys if isinstance(key, jax.Array)}
    assert_same(
        {"distinct keys": len(distinct)}, {"distinct keys": max(len(keys), 1) - len(others)}
    )


@law(each=example_rows(INITIALISED))
def test_initialisers_leave_no_trace(case: LayerCase) -> None:
    """Layers that differ only in their initialisers have equal graphdefs, so jit traces one."""
    options = initialisers_of(getattr(nnx, case.name))
    one, other = (case.but(**dict.fromkeys(options, FillInit(x).make())) for x in (1.0, 2.0))
    first, again, second = (nnx.graphdef(each.build()) for each in (one, one, other))
    equal = {"same initialisers": first == again, "other initialisers": first == second}
    assert_same({"equal graphdefs": equal}, {"equal graphdefs": dict.fromkeys(equal, True)})


@law(layer_cases(name="LinearGeneral"), examples=12)
def test_general_kernel_is_drawn_as_a_matrix(case: LayerCase) -> None:
    """LinearGeneral shows its initialiser inputs by outputs, from which fan-in is worked out."""
    shapes = []

    def record(key: Any, shape: Any, dtype: Any) -> Any:
        shapes.append(tuple(shape))
        return np.zeros(shape, dtype)

    size = read_raw(case.but(kernel_init=record).build().kernel).size
    outputs = prod(as_tuple(case.options["out_features"]))
    assert_same(shapes, [(size // outputs, outputs)])


@law(each=example_rows(name for name in LAYERS if name not in WITHOUT_TWIN))
def test_as_many_parameters_as_linen(case: LayerCase) -> None:
    """A layer has as many trainable numbers as its Linen twin."""
    twin, (inputs, _) = twin_of(case), case.arrays()
    keywords = {
        "BatchNorm": {"use_running_average": False},
        "SpectralNorm": {"update_stats": False},
    }
    theirs = jax.eval_shape(
        lambda *inputs: twin.init(jax.random.key(0), *inputs, **keywords.get(case.name, {})),
        *inputs,
    )
    ours = jax.eval_shape(lambda: nnx.state(case.build(), nnx.Param))
    ours, theirs = (sum(x.size for x in jax.tree.leaves(tree)) for tree in (ours, theirs["params"]))
    assert_same({"parameters": ours}, {"parameters": theirs})


@law(
    each={
        "LoRA": Row(st.just(EXAMPLES["LoRA"].but(base_module=PLAIN_LINEAR))),
        "LoRALinear": Row(st.just(EXAMPLES["LoRALinear"])),
    }
)
def test_new_adapter_changes_nothing(case: LayerCase) -> None:
    """A freshly built LoRA layer computes the same function as its base layer."""
    layer, ((x,), _) = case.build(blank=False), case.arrays()
    base = values(getattr(layer, "base_module", layer))
    assert_close(layer(x), x @ base["kernel",] + base["bias",], atol=1e-5)


@law(
    st.sampled_from([None, "carry_init", "keep_rngs"]),
    each=example_rows(CELLS),
    examples=3,
    needs=["deprecation of cell options"],
)
def test_cells_warn_of_deprecated_options(case: LayerCase, option: str | None) -> None:
    """A cell warns of `carry_init` or `keep_rngs` just when its constructor is given one."""
    deprecated = {"carry_init": FillInit(), "keep_rngs": True}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        abstractly((case.but(**{option: deprecated[option]}) if option else case).build)
    named = [name for name in deprecated if any(name in str(each.message) for each in caught)]
    assert_same({"warned of": named}, {"warned of": [option] if option else []})
