"""For each law, a module with one fault that the law rejects, naming the place."""

import itertools
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from nnx_verify import Subject, check
from nnx_verify.subjects.causes import BY_LAW
from nnx_verify.subjects.laws.catalogue import LAWS

X = np.linspace(-1, 2, 6, dtype=np.float32).reshape(2, 3)


class Sound(nnx.Module):
    def __init__(self, rngs):
        self.linear = nnx.Linear(3, 3, rngs=rngs)
        self.prepare(rngs)

    def prepare(self, rngs):
        pass

    def __call__(self, x):
        return self.linear(x)


class Raises(Sound):
    def prepare(self, rngs):
        raise RuntimeError("no such config")


class TakesLogOfNegative(Sound):
    def __call__(self, x):
        return jnp.log(x)


class IgnoresItsSeed(Sound):
    def prepare(self, rngs):
        self.shift = nnx.Param(jnp.asarray(random.random()))


class DrawsFromNumpy(Sound):
    def __call__(self, x):
        return x + 1e-3 * np.random.default_rng().normal(size=x.shape)


class ReturnsNothing(Sound):
    def __call__(self, x):
        self.linear(x)


class SharesDefault(Sound):
    def prepare(self, rngs, shift=nnx.Param(np.ones(3, np.float32))):  # noqa: B008
        self.shift = shift


class Holder:
    def __init__(self, layer):
        self.layer = layer


class HidesLayer(Sound):
    def prepare(self, rngs):
        self.holder = Holder(nnx.Linear(3, 3, rngs=rngs))


class SkipsLayerWhenAbstract(Sound):
    def prepare(self, rngs):
        if not isinstance(self.linear.kernel[...], jax.core.Tracer):
            self.shift = nnx.Param(jnp.ones(3))


class ClosesOverItself(Sound):
    def prepare(self, rngs):
        self.forward = lambda x: self.linear(x)

    def __call__(self, x):
        return self.forward(x)


class SharesStaticList(Sound):
    def prepare(self, rngs):
        self.calls = Holder([])

    def __call__(self, x):
        self.calls.layer.append(None)
        return x * len(self.calls.layer)


class CachesKernelOutsideState(Sound):
    def prepare(self, rngs):
        self.cached = Holder(self.linear.kernel[...])

    def __call__(self, x):
        return x @ self.cached.layer


class KeysOnIdentity(Sound):
    def prepare(self, rngs):
        self.owner = id(self)

    def __call__(self, x):
        return x * (self.owner == id(self))


class ReadsPreviousBuild(Sound):
    last = None

    def prepare(self, rngs):
        self.other, type(self).last = Holder(type(self).last or self.linear), self.linear

    def __call__(self, x):
        return x + (self.other.layer.bias[...] == 7)


class CountsInPython(Sound):
    steps = 0

    def __call__(self, x):
        self.steps += 1
        return x * self.steps


class ScalesWhenAbstract(Sound):
    def prepare(self, rngs):
        self.scale = 1 if isinstance(self.linear.kernel[...], jax.core.Tracer) else 2

    def __call__(self, x):
        return x * self.scale


class TiesByValue(Sound):
    def prepare(self, rngs):
        self.head = nnx.Param(self.linear.kernel[...])


class UntiesInCall(Sound):
    def prepare(self, rngs):
        self.head = self.linear.kernel

    def __call__(self, x):
        self.head = nnx.Param(self.head[...])
        return x


class DrawsInPython(Sound):
    """Right the first time; a transform then repeats the first draw."""

    def prepare(self, rngs):
        self.draws = Holder(itertools.count(1))

    def __call__(self, x):
        return x * next(self.draws.layer)


class SlightlyOffWhenTraced(Sound):
    def __call__(self, x):
        return self.linear(x) * (1.001 if isinstance(x, jax.core.Tracer) else 1)


class OffBesideMask(SlightlyOffWhenTraced):
    def __call__(self, x):
        return super().__call__(x).at[:, 1:].set(-1e9)


class OffBehindZeroGate(SlightlyOffWhenTraced):
    def prepare(self, rngs):
        self.gate = nnx.Param(jnp.zeros(3))

    def __call__(self, x):
        return self.gate[...] * super().__call__(x)


class SkipsUpdateWhenTraced(Sound):
    def prepare(self, rngs):
        self.total = nnx.BatchStat(jnp.zeros(()))

    def __call__(self, x):
        if not isinstance(x, jax.core.Tracer):
            self.total[...] += x.sum()
        return x


class OpaqueSkipsUpdate(SkipsUpdateWhenTraced, pytree=False):
    pass


class BranchesOnValue(Sound):
    def __call__(self, x):
        return x if x.sum() > 0 else -x


@jax.custom_batching.custom_vmap
def double(x):
    return 2 * x


@double.def_vmap
def double_first_lane(size, batched, x):
    return jnp.broadcast_to(2 * x[0], x.shape), True


class BatchesWrongly(Sound):
    def __call__(self, x):
        return double(x)


class MakesLambda(Sound):
    def prepare(self, rngs):
        self.activation = lambda x: x


class LeaksTracer(Sound):
    def __call__(self, x):
        type(self).last_input = x
        return x


class DecaysKernel(Sound):
    def __call__(self, x):
        self.linear.kernel[...] *= 0.999
        return x


class AlwaysNoisy(Sound):
    def prepare(self, rngs):
        self.rngs = rngs.fork()

    def __call__(self, x):
        return x + jax.random.normal(self.rngs(), x.shape)


class NormOfZero(Sound):
    def __call__(self, x):
        return jnp.sqrt(0 * self.linear(x))


class Stuck(nnx.Param):
    def set_raw_value(self, value, **_):
        pass


class HoldsStuckParam(Sound):
    def prepare(self, rngs):
        self.shift = Stuck(jnp.ones(3))


class AddsOne(Sound):
    def __call__(self, x):
        return self.linear(x) + 1


class CentresBatch(Sound):
    def __call__(self, x):
        return x - x.mean(0)


class Extra(Sound):
    def prepare(self, rngs):
        self.extra = nnx.Linear(3, 3, rngs=rngs)


class ExtraFirst(Sound):
    def __init__(self, rngs):
        self.extra = nnx.Linear(3, 3, rngs=rngs)
        super().__init__(rngs)


class FlagInArray(Extra):
    def __call__(self, x):
        return self.extra(x) if self.extra.bias[...].any() else x


def share_layer(source, target):
    target.linear = source.linear


def forget_bias(source, target):
    target.linear.kernel[...] = source.linear.kernel[...]


def flag(on, **more):
    return {"flag_on": on, "flag_adds": ["extra"], **more}


FAULTS = [
    ("builds", Raises, {}, "RuntimeError: no such config"),
    ("call_gives_no_nan", TakesLogOfNegative, {}, "at output: NaN"),
    ("same_seed_same_state", IgnoresItsSeed, {}, "at shift: value"),
    ("same_seed_same_state", DrawsFromNumpy, {}, "at output: value"),
    ("jit_equals_eager", DrawsFromNumpy, {}, "at output: value"),
    ("call_gives_no_nan", ReturnsNothing, {}, "nothing to compare"),
    ("builds_share_no_variable", SharesDefault, {}, "at shift: two builds"),
    ("state_holds_every_variable", HidesLayer, {}, "at holder/layer/"),
    ("eval_shape_equals_build", SkipsLayerWhenAbstract, {}, "at shift: missing"),
    ("clone_is_independent", SharesStaticList, {}, "at output: value"),
    ("clone_is_independent", ClosesOverItself, {}, "after the original changed"),
    ("deepcopy_is_independent", ClosesOverItself, {}, "after the original changed"),
    ("copy_by_value_is_independent", ReadsPreviousBuild, {}, "after the source changed"),
    ("split_merge_round_trip", KeysOnIdentity, {}, "on calling the merged model"),
    ("pure_dict_round_trip", CachesKernelOutsideState, {}, "after restoring, at output"),
    ("checkpoint_round_trip", CountsInPython, {}, "on calling the restored model"),
    ("checkpoint_restores_into_abstract_model", ScalesWhenAbstract, {}, "at output: value"),
    ("tied_weights_stay_tied", TiesByValue, {"tied": [("linear/kernel", "head")]}, "at head"),
    ("tied_weights_stay_tied", UntiesInCall, {}, "after a call, at linear/kernel"),
    ("jit_equals_eager", DrawsInPython, {}, "in the second call, at output"),
    ("jit_equals_eager", SlightlyOffWhenTraced, {}, "in the first call, at output"),
    ("jit_equals_eager", OffBesideMask, {}, "in the first call, at output"),
    ("jit_equals_eager", OffBehindZeroGate, {}, "in the first call, at output"),
    ("jit_equals_eager", SkipsUpdateWhenTraced, {}, "at total: value"),
    ("jit_equals_eager", OpaqueSkipsUpdate, {}, "at total: value"),
    ("jit_equals_eager", BranchesOnValue, {}, "reads the value of a traced array"),
    ("remat_equals_eager", SkipsUpdateWhenTraced, {}, "at total: value"),
    ("vmap_equals_eager", BatchesWrongly, {}, "at output: value"),
    ("equal_builds_do_not_retrace", MakesLambda, {}, "at activation: the static value"),
    ("repeated_calls_do_not_retrace", CountsInPython, {}, "at steps: the static value"),
    ("no_tracer_leaks", LeaksTracer, {}, "Leaked trace"),
    ("call_leaves_params_alone", DecaysKernel, {}, "at linear/kernel: value"),
    ("eval_is_deterministic", AlwaysNoisy, {}, "at output: value"),
    ("eval_changes_no_state", SkipsUpdateWhenTraced, {}, "at total: value"),
    ("gradients_are_finite", NormOfZero, {}, "at linear/bias: the gradient is not finite"),
    ("optimizer_step_touches_only_its_params", HoldsStuckParam, {}, "at shift: the Param did not"),
    ("zero_input_gives_zero", AddsOne, {"zero_collapses": True}, "at output: value"),
    ("rows_are_independent", CentresBatch, {"independent_rows": True}, "at output: value"),
    ("flag_adds_only_its_part", Extra, flag(Extra), "with the flag off, at extra/"),
    ("flag_keeps_earlier_weights", Sound, flag(ExtraFirst, flag_keeps=["linear"]), "linear/kernel"),
    ("flag_survives_split_and_jit", Sound, flag(FlagInArray), "TracerBoolConversionError"),
    (
        "warm_start_copies_by_value",
        Sound,
        {"grown": Extra, "warm_start": share_layer},
        "after the grown model changed, at linear/",
    ),
    (
        "warm_start_copies_by_value",
        Sound,
        {"grown": Extra, "warm_start": forget_bias},
        "at linear/bias: value",
    ),
]


@pytest.mark.parametrize(
    ("law", "module", "fields", "message"),
    FAULTS,
    ids=[f"{law}-{module.__name__}" for law, module, *_ in FAULTS],
)
def test_law_rejects_fault(law, module, fields, message):
    (finding,) = check(Subject("faulty", module, (X,), **fields), only=law)
    assert finding.status == "failed"
    assert finding.detail.startswith(finding.statement)
    assert message in finding.detail
    assert "Likely cause: " in finding.detail


def test_every_law_has_a_fault_and_a_cause():
    assert {law for law, *_ in FAULTS} == set(LAWS) <= set(BY_LAW)


def test_the_module_without_faults_obeys_every_law():
    subject = Subject(
        "sound",
        Sound,
        (X,),
        zero_collapses=True,
        independent_rows=True,
        grown=Extra,
        **flag(Extra, flag_keeps=["linear"]),
    )
    statuses = {finding.id: finding.status for finding in check(subject)}
    assert statuses == {f"subjects.{law}[sound]": "passed" for law in LAWS}
