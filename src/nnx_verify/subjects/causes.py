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
    "modes_stick": (
        "a call switches the mode and does not switch it back, or an override of `eval` or `train` "
        "leaves a submodule out. Pass the flag to that one call, or use a view."
    ),
    "updates_are_kept": (
        "the module is called as a copy: one from nnx.merge or nnx.clone, or an argument of a "
        "JAX transform. Use the NNX transform, or write the new state back with nnx.update."
    ),
    "randomness_is_fresh": (
        "a key or an Rngs is made from a constant or kept and used again, or a stream advances "
        "only in a copy. Draw a new key from the model's own stream for each use."
    ),
    "layers_start_different": (
        "each layer gets the same key or a new Rngs of one seed, or one layer is copied. To tie "
        "weights, share the Variable; name a copy that is meant, such as a target, in `untrained`."
    ),
    "every_param_trains": (
        "the layer is never called or its result is dropped, a stop_gradient or a rounding cuts "
        "it off, or several factors all start at zero. If that is meant, name it in `untrained`."
    ),
    "keeps_needed_precision": (
        "a value is made in, or cast to, the model's half-precision dtype too early. Compute and "
        "keep it in float32, and cast the result."
    ),
    "same_as": (
        "the two ways differ in a position, an offset, a mask or a scale. With a cache, see that "
        "each of these counts from the start of the sequence and not of the call." + ROUNDING
    ),
    "no_output_looks_ahead": (
        "a causal mask is missing or off by one, a convolution pads on both sides, or a norm or "
        "pooling takes in the time axis."
    ),
    "padding_reaches_nothing": (
        "padded positions are masked too late or not at all: before each convolution, attention, "
        "recurrence, batch statistic and pooling, and in the count that a mean divides by."
    ),
    "computes_in_its_dtype": (
        "a layer is not given `dtype`, or a float32 array or NumPy number meets an activation. "
        "Where float32 is meant, ask for it with `astype` or the layer's `dtype`, and cast back."
    ),
    "gradients_are_exact": "a custom derivative rule is wrong, or a stop_gradient drops a term.",
    "sharded_equals_unsharded": "code under shard_map lacks a collective, or sees only its shard.",
    "arrays_lie_as_annotated": (
        "the array was replaced or placed after it was annotated, or was stacked without a name "
        "for the new axis."
    ),
    "training_step_does_not_retrace": (
        "the step jits a new function at each call, or changes a static attribute, or lets sown "
        "values pile up."
    ),
    "training_step_lowers_the_loss": (
        "the update never reaches the model, as under jax.jit or on a copy; or it has the wrong "
        "sign, or a learning rate of zero or far too much."
    ),
    "training_step_leaves_frozen_weights_alone": (
        "the optimizer covers the frozen Params too, and weight decay moves them with no gradient."
    ),
    "resumed_run_equals_uninterrupted": (
        "the checkpoint leaves out random streams, statistics or the optimizer's state."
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
# State outside the Variables fails most of these, each of which sees only that outputs differ.
OF_OUTPUTS = {
    *(law for law, cause in BY_LAW.items() if cause in (OUTSIDE_STATE, SHARED, SIDE_EFFECT)),
    *("same_seed_same_state", "state_holds_every_variable", "vmap_equals_eager"),
    *("equal_builds_do_not_retrace", "repeated_calls_do_not_retrace", "no_tracer_leaks"),
    *("modes_stick", "eval_is_deterministic", "saved_state_restores"),
}
NEEDS_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


def likely_cause(law: str, error: BaseException) -> str:
    law = law.partition(".")[0]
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
