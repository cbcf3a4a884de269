"""Each kind of transform law rejects a transform that is wrong in the way that it is about."""

import jax
import pytest
from flax import nnx

from nnx_verify.models.transforms import options as table
from nnx_verify.properties.transforms import test_axis_metadata as axis_metadata
from nnx_verify.properties.transforms import test_custom_derivatives as custom
from nnx_verify.properties.transforms import test_derivatives as derivatives
from nnx_verify.properties.transforms import test_jit_arguments as jit_arguments
from nnx_verify.properties.transforms import test_mapped_axes as mapped_axes
from nnx_verify.properties.transforms import test_prefixes as prefixes
from nnx_verify.properties.transforms import test_transform_effects as effects
from nnx_verify.properties.transforms import test_transform_options as options
from nnx_verify.properties.transforms import test_transform_refusals as refusals
from nnx_verify.properties.transforms import test_transformed_callables as callables
from nnx_verify.snapshots import leaves


@pytest.fixture
def plant(monkeypatch):
    """Replace a transform by `fault(real)`, in its direct and its decorator form."""

    def replace(name, fault):
        wrong = fault(getattr(nnx, name))

        def transform(f=None, **keywords):
            return wrong(f, **keywords) if f else lambda f: wrong(f, **keywords)

        monkeypatch.setattr(nnx, name, transform)

    return replace


def on_copies(real):
    return lambda f, **_: lambda *args, **kwargs: f(*nnx.clone(args), **nnx.clone(kwargs))


def untransformed(real):
    return lambda f, **_: f


def misreading_a_lone_axis(real):
    return lambda f, in_axes, **keywords: real(f, in_axes=in_axes or 1, **keywords)


def ignoring(option):
    return lambda real: lambda f, **kw: real(f, **{k: v for k, v in kw.items() if k != option})


def doubling(real):
    def wrong(f, **keywords):
        if keywords.get("has_aux"):
            return real(f, **keywords)
        return real(lambda *args: 2 * f(*args), **keywords)

    return wrong


def afterwards(change):
    """`change(arguments, result)` gives the result in place of the real one."""

    def fault(real):
        return lambda f, **keywords: lambda *args: change(args, real(f, **keywords)(*args))

    return fault


def deleting_all(args, result):
    for _, variable in leaves(args[0]):
        variable.get_value().delete()
    return result


def noting(args, result):
    args[1].held.set_metadata(stray=1)
    return result


def renaming(args, result):
    args[0].Param.set_metadata(out_sharding=("rows", "layers"))
    return result


def doubled_aux(args, result):
    return *result[:2], jax.tree.map(lambda x: 2 * x, result[2])


def ignoring_rules(real):
    def wrong(f, **keywords):
        f.defvjp = lambda **rules: None
        return f

    return wrong


def crashing(real):
    def wrong(f, **keywords):
        raise ValueError("bound method, in the words of a refusal")

    return wrong


FAULTS = {
    "lost writes": (effects.test_equals_plain_python, "remat", "remat", on_copies, "at b/held"),
    "no refusal": (
        *(refusals.test_mutating_a_captured_module_is_refused, "", "jit", untransformed),
        "expected: a refusal",
    ),
    "lost option": (
        *(options.test_option_means_what_it_does_in_jax, "scan", "scan", ignoring("unroll")),
        "expected: unroll=3",
    ),
    "wrong order": (
        *(mapped_axes.test_scan_stacks_layers_by_default, "", "scan", ignoring("reverse")),
        r"differs at 1\b.*also at 2",
    ),
    "no bound on positions": (
        *(jit_arguments.test_static_positions_must_exist, "", "jit", ignoring("static_argnums")),
        "expected: a refusal",
    ),
    "carry that is sliced too": (
        *(prefixes.test_a_carried_variable_has_no_other_axis, "", "scan", untransformed),
        "expected: a refusal",
    ),
    "captured result": (
        *(refusals.test_other_results_may_not_be_captured_either, "", "scan", untransformed),
        "expected: a refusal",
    ),
    "lone prefix": (
        *(prefixes.test_a_prefix_covers_all_that_is_below_it, "", "vmap", misreading_a_lone_axis),
        "transpose|length differs",
    ),
    "wrong gradient": (
        *(derivatives.test_gradient_equals_the_hand_derivative, "grad", "grad", doubling),
        r"at weight\s+expected: 17.5\s+got: +35",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_law_rejects(plant, assert_rejects, name):
    law, subject, transform, fault, message = FAULTS[name]
    plant(transform, fault)
    assert_rejects(law, message, subject)


# Each case shows a silent known bug, and the fault comes on top of it.
SECOND_FAULTS = {
    "jit-drops-metadata-update": (
        *(effects.test_metadata_changes_reach_the_caller, "jit", "jit", afterwards(noting)),
        'call=TransformedCall(Transform("jit"), Program(edits=("change metadata",)))',
        "also at b/held",
    ),
    "donation-deletes-unwritten-variables": (
        *(jit_arguments.test_a_donated_module_stays_usable, "", "jit", afterwards(deleting_all)),
        'transform=Transform("jit", Style("tree")), donated="donate_argnames", listed=False',
        "got: +deleted.*also at",
    ),
    "scan-misaligns-axis-names": (
        *(axis_metadata.test_names_follow_each_filter, "", "scan", afterwards(renaming)),
        'transform=Transform("scan"), axes=(0, None, 1)',
        "differs at 0/0/0",
    ),
    "linearisation-leaves-aux-flat": (
        derivatives.test_linearisation_equals_the_hand_derivative,
        *("vjp", "vjp", afterwards(doubled_aux)),
        'transform="vjp", case=(Style("graph"), Product()), aux="module"',
        r"at held\s+expected: 52.5\s+got: +105",
    ),
    "attribute-f-replaces-callable, in a rule": (
        *(custom.test_attributes_of_the_rules_do_not_matter, "", "custom_vjp", ignoring_rules),
        "style=Style()",
        r"got: +\[\]",
    ),
    "attribute-f-replaces-callable": (
        *(callables.test_attributes_of_the_function_do_not_matter, "", "vmap"),
        lambda real: lambda f, **_: lambda *args: None,
        'transform=Transform("vmap")',
        r"got: +set\(\)",
    ),
}


@pytest.mark.parametrize("bug", SECOND_FAULTS)
def test_a_known_bug_hides_no_second_fault(plant, assert_rejects, bug):
    law, subject, transform, fault, case, message = SECOND_FAULTS[bug]
    plant(transform, fault)
    assert_rejects(law, message, subject, case)


def test_an_error_from_outside_flax_is_no_refusal(plant, assert_rejects):
    plant("jit", crashing)
    with pytest.raises(ValueError, match="in the words of a refusal"):
        assert_rejects(refusals.test_bound_methods_are_current_or_refused, "")


@pytest.mark.parametrize(
    ("law", "subject", "transform", "fault", "case", "message"),
    [
        (
            *(effects.test_structure_changes_reach_the_caller, "", "jit", on_copies),
            'call=TransformedCall(Transform("jit"), Program(edits=("delete",)))',
            "differs at a/held",
        ),
        (
            *(mapped_axes.test_equals_the_python_loop, "scan", "scan"),
            afterwards(lambda args, result: (2 * result[0],)),
            'case=MappedStep("scan", total=None)',
            "differs at y",
        ),
    ],
    ids=["a removed Variable", "a broadcast Variable"],
)
def test_the_rest_is_checked_where_flax_promises_less(
    plant, assert_rejects, law, subject, transform, fault, case, message
):
    plant(transform, fault)
    assert_rejects(law, message, subject, case)


@pytest.mark.parametrize("transform", ["jit", "remat", "vmap", "scan", "grad", "checkify"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_each_option_changes_what_jax_stages(transform):
    """Otherwise the comparison with JAX could not notice that NNX had dropped the option."""

    def program(option, **settings):
        lift, f = table.in_jax(transform), table.function_for(transform, option)
        try:
            return table.staged(lambda: lift(f, **settings)(*table.operands(transform, option)))
        except (*options.JAX_REFUSALS, NameError) as error:  # an axis without its name
            return type(error)

    assert isinstance(program("none"), list)
    # Recent JAX accepts _split_transpose and ignores it.
    for option in set(table.OPTIONS[transform]) - {"_split_transpose"}:
        assert program(option) != program(option, **{option: table.setting(option)}), option
