"""Every law for any module, by name. One that names a cause stands before those it would fail."""

from collections.abc import Callable
from functools import partial, update_wrapper

from nnx_verify.subjects.laws import (
    building,
    copies,
    derivatives,
    hints,
    learning,
    loops,
    modes,
    placement,
    positions,
    precision,
    randomness,
    training,
    transforms,
    variants,
)
from nnx_verify.subjects.subject import Subject

ModuleLaw = Callable[..., None]

# What Flax must do for any module.
OF_FLAX: list[ModuleLaw] = [
    building.builds,
    building.call_gives_no_nan,
    building.same_seed_same_state,
    building.builds_share_no_variable,
    building.state_holds_every_variable,
    modes.call_leaves_params_alone,
    modes.modes_stick,
    transforms.jit_equals_eager,
    transforms.remat_equals_eager,
    transforms.vmap_equals_eager,
    copies.clone_is_independent,
    copies.deepcopy_is_independent,
    copies.copy_by_value_is_independent,
    copies.split_merge_round_trip,
    copies.pure_dict_round_trip,
    copies.checkpoint_round_trip,
    copies.tied_weights_stay_tied,
    transforms.equal_builds_do_not_retrace,
    transforms.repeated_calls_do_not_retrace,
    transforms.no_tracer_leaks,
    modes.eval_is_deterministic,
    modes.eval_changes_no_state,
    training.gradients_are_finite,
    training.optimizer_step_touches_only_its_params,
    building.eval_shape_equals_build,
    copies.checkpoint_restores_into_abstract_model,
]
GENERAL: list[ModuleLaw] = [
    *OF_FLAX,
    modes.updates_are_kept,
    randomness.randomness_is_fresh,
    randomness.layers_start_different,
    learning.every_param_trains,
    precision.keeps_needed_precision,
    hints.facts_are_declared,
]
# Each with the field of `Subject` that asks for it.
OPT_IN: dict[ModuleLaw, str] = {
    variants.same_as: "same_as",
    positions.no_output_looks_ahead: "causal_axis",
    positions.padding_reaches_nothing: "real_positions",
    positions.rows_are_independent: "independent_rows",
    precision.computes_in_its_dtype: "dtype",
    derivatives.gradients_are_exact: "exact_gradients",
    placement.sharded_equals_unsharded: "mesh",
    placement.arrays_lie_as_annotated: "mesh",
    loops.training_step_does_not_retrace: "train_step",
    loops.training_step_lowers_the_loss: "train_step",
    loops.training_step_leaves_frozen_weights_alone: "train_step",
    loops.resumed_run_equals_uninterrupted: "save",
    variants.zero_input_gives_zero: "zero_collapses",
    variants.flag_adds_only_its_part: "flag_on",
    variants.flag_keeps_earlier_weights: "flag_keeps",
    variants.flag_survives_split_and_jit: "flag_on",
    variants.warm_start_copies_by_value: "grown",
}
NEED_NO_INPUTS = {
    building.builds,
    building.builds_share_no_variable,
    building.state_holds_every_variable,
    building.eval_shape_equals_build,
    randomness.layers_start_different,
    training.optimizer_step_touches_only_its_params,
    variants.flag_adds_only_its_part,
    variants.flag_keeps_earlier_weights,
    variants.warm_start_copies_by_value,
}
# A strategy's simplest inputs are all zeros, on which nothing trains and a loss need not fall.
NEED_USUAL_INPUTS = {
    learning.every_param_trains,
    derivatives.gradients_are_exact,
    precision.keeps_needed_precision,
    hints.facts_are_declared,
    loops.training_step_lowers_the_loss,
}
LAWS = {law.__name__: law for law in [*GENERAL, *OPT_IN]}


def is_declared(value: object) -> bool:
    return not (
        value is None or value is False or (isinstance(value, list | tuple | dict) and not value)
    )


def laws_of(subject: Subject) -> dict[str, ModuleLaw]:
    """The laws that apply to a subject, by name."""
    laws = [
        *GENERAL,
        *(law for law, field in OPT_IN.items() if is_declared(getattr(subject, field))),
    ]
    if subject.random_in_eval:
        laws.remove(modes.eval_is_deterministic)
    named: dict[str, ModuleLaw] = {}
    for law in laws:
        if law is variants.same_as:
            named |= {f"same_as.{name}": one_way(name) for name in subject.same_as}
        else:
            named[law.__name__] = law
    return named


def one_way(name: str) -> ModuleLaw:
    return update_wrapper(partial(variants.same_as, name=name), variants.same_as)


def inputs_of(law: ModuleLaw) -> str:
    return "none" if law in NEED_NO_INPUTS else "example" if law in NEED_USUAL_INPUTS else "all"
