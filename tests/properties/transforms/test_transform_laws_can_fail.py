"""Each kind of transform law rejects a transform that is wrong in the way that it is about."""

import pytest
from flax import nnx

from nnx_verify.models.transforms import options as table
from nnx_verify.options import Options
from nnx_verify.plugin.items import checks_of
from nnx_verify.properties.transforms import test_derivatives as derivatives
from nnx_verify.properties.transforms import test_mapped_axes as mapped_axes
from nnx_verify.properties.transforms import test_transform_effects as effects
from nnx_verify.properties.transforms import test_transform_options as options
from nnx_verify.properties.transforms import test_transform_refusals as refusals


def direct_and_decorator(wrong):
    def transform(f=None, **keywords):
        return wrong(f, **keywords) if f else lambda f: wrong(f, **keywords)

    return transform


def on_copies(real):
    return lambda f, **_: lambda *args, **kwargs: f(*nnx.clone(args), **nnx.clone(kwargs))


def untransformed(real):
    return lambda f, **_: f


def ignoring(option):
    return lambda real: lambda f, **kw: real(f, **{k: v for k, v in kw.items() if k != option})


def doubling(real):
    def wrong(f, **keywords):
        if keywords.get("has_aux"):
            return real(f, **keywords)
        return real(lambda *args: 2 * f(*args), **keywords)

    return wrong


@pytest.mark.parametrize(
    ("law", "subject", "name", "fault", "evidence"),
    [
        (effects.test_equals_plain_python, "[remat]", "remat", on_copies, "differs"),
        (refusals.test_mutating_a_captured_module_is_refused, "", "jit", untransformed, "RAISE"),
        (
            options.test_option_means_what_it_does_in_jax,
            "[scan]",
            "scan",
            ignoring("unroll"),
            "unroll",
        ),
        (
            mapped_axes.test_scan_stacks_layers_by_default,
            "",
            "scan",
            ignoring("reverse"),
            "differs",
        ),
        (
            derivatives.test_gradient_equals_the_hand_derivative,
            "[grad]",
            "grad",
            doubling,
            "differs",
        ),
    ],
    ids=["lost writes", "no refusal", "lost option", "wrong order", "wrong gradient"],
)
def test_law_rejects(monkeypatch, law, subject, name, fault, evidence):
    check = next(check for check in checks_of(law) if check.id.endswith(subject))
    monkeypatch.setattr(nnx, name, direct_and_decorator(fault(getattr(nnx, name))))
    finding = check.run(Options(shrink=False))
    assert finding.status == "failed"
    assert evidence in finding.detail


@pytest.mark.parametrize("transform", ["jit", "remat", "vmap", "scan", "grad", "checkify"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_each_option_changes_what_jax_stages(transform):
    """Otherwise the comparison with JAX could not notice that NNX had dropped the option."""

    def program(option, **settings):
        lift, f = table.in_jax(transform), table.function_for(transform, option)
        return table.staged(lambda: lift(f, **settings)(*table.operands(transform, option)))

    assert not program("none")[0].startswith("raises")
    # Recent JAX accepts _split_transpose and ignores it.
    for option in set(table.OPTIONS[transform]) - {"_split_transpose"}:
        assert program(option) != program(option, **{option: table.setting(option)}), option
