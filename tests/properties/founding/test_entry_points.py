import jax
import numpy as np
import pytest

from nnx_verify.models import add_layer_warm_start, conditional_forward

FORWARD = {"seed": 0, "x": [1, 2, 3], "hidden": 4, "use_extra": 1}
WARM = {"seed": 0, "x": [1, 2, 3], "num_old_layers": 2, "num_extra_layers": 1, "features": 4}
BAD_INPUTS = [[], [[]], 1.0, [1, np.nan], [np.inf], [1e39], ["a"], [1j], [[1], [1, 2]], None]
BAD_NUMBERS = [-1, 2.5, np.nan, np.inf, "3", None, [1, 2], 10**30]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, value) for name in ("seed", "hidden") for value in BAD_NUMBERS),
        *(("x", value) for value in BAD_INPUTS),
        ("hidden", 0),
        ("use_extra", np.nan),
        ("use_extra", "yes"),
    ],
)
def test_conditional_forward_names_a_bad_argument(name, value):
    with pytest.raises(ValueError, match=f"^{name} must"):
        conditional_forward(**FORWARD | {name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, value) for name in WARM if name != "x" for value in BAD_NUMBERS),
        *(("x", value) for value in BAD_INPUTS),
        ("features", 0),
        ("num_old_layers", 0),
    ],
)
def test_warm_start_names_a_bad_argument(name, value):
    with pytest.raises(ValueError, match=f"^{name} must"):
        add_layer_warm_start(**WARM | {name: value})


@pytest.mark.parametrize("scalar", [float, np.float32, np.int64, jax.numpy.float32])
def test_scalars_may_come_in_any_type(scalar):
    for function, arguments in [(conditional_forward, FORWARD), (add_layer_warm_start, WARM)]:
        converted = {name: v if name == "x" else scalar(v) for name, v in arguments.items()}
        np.testing.assert_array_equal(function(**converted), function(**arguments))


def test_the_flag_turns_on_at_one_half():
    off, low, edge, on = (conditional_forward(0, [1, 2, 3], 4, f) for f in (0, 0.3, 0.5, True))
    np.testing.assert_array_equal([low, edge], [off, on])
    assert not np.array_equal(off, on)


def test_a_traced_flag_is_a_tracing_error():
    with pytest.raises(jax.errors.TracerArrayConversionError):
        jax.jit(lambda flag: conditional_forward(0, [1.0], 1, flag))(1.0)
