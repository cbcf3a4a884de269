"""What is most often wrong with a model that fails a law."""

import re

import jax

from nnx_verify.flax_api import config_flags

ROUNDING = " If the gap is only rounding, set rtol or atol."
OUTSIDE_STATE = (
    "the model depends on something that is not in its state, such as a Python attribute that a "
    "call changes, a random static value, or a closure over a layer. Keep it in a Variable."
)
SHARED = (
    "the copy and the original share something mutable: a lambda or bound method that closes over "
    "the original, or a static list, dict or NumPy array that a call changes."
)
SIDE_EFFECT = (
    "Python code in the call runs only while tracing, so its side effects and its random numbers "
    "are frozen. Keep changing values in Variables, and draw from an nnx.Rngs." + ROUNDING
)
UNTRACEABLE = (
    "Python or NumPy reads the value of a traced array, as `if x > 0`, `int(x)` and "
    "`np.asarray(x)` do. Use jax.numpy, jax.lax or plain Python numbers; if an input is meant to "
    "be static, close over it in `call`."
)
TREE_MODE = (
    "in tree mode, or without graph updates, a model cannot share a Variable, opt out of being a "
    "pytree, or change its attributes inside a transform."
)
WHOLE_TREE_GRADIENT = (
    "in tree mode, `nnx.grad` differentiates all that the model holds, RNG counts included. Split "
    "off the Params, and differentiate with respect to those."
)
BY_LAW = {
    "builds": "`build` does not fit the model's constructor, or needs `rngs` or `context`.",
    "call_gives_no_nan": (
        "`inputs` or `call` do not fit the model. If its Params must keep their initial values, "
        "set perturb=0."
    ),
    "same_seed_same_state": (
        "randomness that does not come from the given Rngs, such as `random` or `numpy.random`, "
        "or global state that a build or a call changes."
    ),
    "builds_share_no_variable": (
        "a layer or Variable is made once, as a default argument, a class attribute or a global. "
        "To check a model that is already built, use `lambda rngs: nnx.clone(model)`."
    ),
    "state_holds_every_variable": (
        "it is inside a static attribute or an object that NNX does not enter, so it is neither "
        "trained nor saved. Hold it in a Module, an nnx.List or an nnx.Dict."
    ),
    "eval_shape_equals_build": "the constructor does other things when its arrays are abstract.",
    "clone_is_independent": SHARED,
    "deepcopy_is_independent": SHARED,
    "copy_by_value_is_independent": OUTSIDE_STATE,
    "split_merge_round_trip": OUTSIDE_STATE,
    "pure_dict_round_trip": OUTSIDE_STATE,
    "checkpoint_round_trip": OUTSIDE_STATE,
    "checkpoint_restores_into_abstract_model": OUTSIDE_STATE,
    "tied_weights_stay_tied": (
        "the value was copied where the Variable itself should be shared, or a call or a copy puts "
        "a new Variable in its place."
    ),
    "jit_equals_eager": SIDE_EFFECT,
    "remat_equals_eager": SIDE_EFFECT,
    "vmap_equals_eager": "an operation has no batching rule, or a wrong one. Otherwise, "
    + SIDE_EFFECT,
    "equal_builds_do_not_retrace": (
        "each build makes a static value that equals only itself, such as a lambda, a partial or "
        "an object without __eq__, so each is compiled anew. Make it once, outside the constructor."
    ),
    "repeated_calls_do_not_retrace": (
        "each call changes a static attribute or the shape of the state, so each is compiled anew."
    ),
    "no_tracer_leaks": "a call keeps an array in a global, a cache or a static container.",
    "call_leaves_params_alone": (
        "a call writes to a Param or makes one. Keep running values in another type of Variable, "
        "and finish lazy initialisation in `build`."
    ),
    "eval_is_deterministic": (
        "a random layer does not follow `model.eval()`. If the model has its own switch, set "
        "`eval` or `eval_call`; if it samples on purpose, set random_in_eval=True."
    ),
    "eval_changes_no_state": (
        "a layer updates its statistics after `model.eval()`. If the model has its own switch, set "
        "`eval` or `eval_call`."
    ),
    "gradients_are_finite": (
        "a square root, norm, logarithm or division at zero, even in the branch of jnp.where that "
        "is not taken; or an integer Param, which has no gradient."
    ),
    "optimizer_step_touches_only_its_params": (
        "a Variable's hook or subclass drops a write, changes its dtype or passes it on."
    ),
    "zero_input_gives_zero": "a bias starts above or below zero, or an activation does not fix 0.",
    "rows_are_independent": "a mean, norm, softmax or reshape takes in the batch axis." + ROUNDING,
    "flag_adds_only_its_part": "a layer is built whatever the flag says, or depends on it.",
    "flag_keeps_earlier_weights": "the optional part draws its keys before these layers do.",
    "flag_survives_split_and_jit": "the flag is an array or a Variable. Keep it a Python bool.",
    "warm_start_copies_by_value": (
        "the warm start leaves out a Param, such as a bias, or assigns a layer or Param where it "
        "should copy the value with `target[...] = source[...]`."
    ),
    "saved_state_restores": (
        "the two releases lay out this model's state differently, or compute other outputs from "
        "it. A checkpoint needs converting, or restoring with a filter such as nnx.Param."
    ),
}
NEEDS_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


def likely_cause(law: str, error: BaseException) -> str:
    if isinstance(error, NEEDS_VALUES):
        return UNTRACEABLE
    if isinstance(error, jax.errors.UnexpectedTracerError):
        return BY_LAW["no_tracer_leaks"]
    in_tree_mode = not all(config_flags().get(f"nnx_graph_{x}", True) for x in ("mode", "updates"))
    if re.search("(?i)tree.mode|graph=True", str(error)):
        return TREE_MODE
    if in_tree_mode and "grad requires real- or complex-valued inputs" in str(error):
        return WHOLE_TREE_GRADIENT
    return f"{BY_LAW[law]} Or else, {TREE_MODE}" if in_tree_mode else BY_LAW[law]
