"""Every law for any module, by name."""

from collections.abc import Callable

from nnx_verify.subjects.laws import building, copies, opt_in, training, transforms
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.subject import Subject

ModuleLaw = Callable[[Specimen], None]

GENERAL: list[ModuleLaw] = [
    building.builds,
    building.call_gives_no_nan,
    building.same_seed_same_state,
    building.builds_share_no_variable,
    building.state_holds_every_variable,
    copies.clone_is_independent,
    copies.deepcopy_is_independent,
    copies.copy_by_value_is_independent,
    copies.split_merge_round_trip,
    copies.pure_dict_round_trip,
    copies.checkpoint_round_trip,
    copies.tied_weights_stay_tied,
    transforms.jit_equals_eager,
    transforms.remat_equals_eager,
    transforms.vmap_equals_eager,
    transforms.equal_builds_do_not_retrace,
    transforms.repeated_calls_do_not_retrace,
    transforms.no_tracer_leaks,
    training.call_leaves_params_alone,
    training.eval_is_deterministic,
    training.eval_changes_no_state,
    training.gradients_are_finite,
    training.optimizer_step_touches_only_its_params,
    building.eval_shape_equals_build,
    copies.checkpoint_restores_into_abstract_model,
]
# Each with the field of `Subject` that asks for it.
OPT_IN: dict[ModuleLaw, str] = {
    opt_in.zero_input_gives_zero: "zero_collapses",
    opt_in.rows_are_independent: "independent_rows",
    opt_in.flag_adds_only_its_part: "flag_on",
    opt_in.flag_keeps_earlier_weights: "flag_keeps",
    opt_in.flag_survives_split_and_jit: "flag_on",
    opt_in.warm_start_copies_by_value: "grown",
}
NEED_NO_INPUTS = {
    building.builds,
    building.builds_share_no_variable,
    building.state_holds_every_variable,
    building.eval_shape_equals_build,
    training.optimizer_step_touches_only_its_params,
    opt_in.flag_adds_only_its_part,
    opt_in.flag_keeps_earlier_weights,
    opt_in.warm_start_copies_by_value,
}
LAWS = {law.__name__: law for law in [*GENERAL, *OPT_IN]}


def laws_of(subject: Subject) -> dict[str, ModuleLaw]:
    """The laws that apply to a subject, by name."""
    laws = [*GENERAL, *(law for law, field in OPT_IN.items() if getattr(subject, field))]
    if subject.random_in_eval:
        laws.remove(training.eval_is_deterministic)
    return {law.__name__: law for law in laws}
