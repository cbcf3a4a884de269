"""For each law, a module with one fault that the law rejects, naming the place."""

import itertools
import random
from pathlib import Path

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


class NegatedBesideFloatMask(Sound):
    def __call__(self, x, keep):
        y = nnx.softmax(self.linear(x) + (1 - keep) * -1e9)
        return -y if isinstance(x, jax.core.Tracer) else y


class ShiftsTokensWhenTraced(Sound):
    """Rounding flips a few of its many near ties, and that excuses no other token."""

    def prepare(self, rngs):
        self.head = nnx.Linear(3, 200, dtype=jnp.bfloat16, rngs=rngs)

    def __call__(self, x):
        tokens = self.head(jnp.sin(jnp.arange(900.0) ** 2).reshape(-1, 3) + x[0]).argmax(-1)
        return tokens.at[:20].add(1) if isinstance(x, jax.core.Tracer) else tokens


class OffBesideSmallMask(SlightlyOffWhenTraced):
    def __call__(self, x):
        return super().__call__(x) + np.float32([0, -500, -500])


class OffBehindTinyScale(SlightlyOffWhenTraced):
    def prepare(self, rngs):
        self.scale = nnx.Param(jnp.array([1e-7, 1e-12, 1e-20]))

    def __call__(self, x):
        return x + self.scale[...] * super().__call__(x)


class OffBehindShutGate(SlightlyOffWhenTraced):
    def prepare(self, rngs):
        self.logit = nnx.Param(jnp.full(3, -20.0))

    def __call__(self, x):
        return x + nnx.sigmoid(self.logit[...]) * super().__call__(x)


class NanInStateLater(Sound):
    def prepare(self, rngs):
        self.left, self.root = nnx.Variable(jnp.array(2.0)), nnx.Variable(jnp.array(0.0))

    def __call__(self, x):
        self.left[...] -= 1
        self.root[...] = jnp.sqrt(self.left[...])
        return x


class DividesByBatchSize(Sound):
    def __call__(self, x):
        return x / len(x)


class ShiftsByBatchMinimum(Sound):
    def __call__(self, x):
        return x - x.min()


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
    ("jit_equals_eager", NegatedBesideFloatMask, {"inputs": (X, np.float32(X < 1))}, "at output"),
    ("jit_equals_eager", ShiftsTokensWhenTraced, {}, "differs at output"),
    ("jit_equals_eager", OffBesideSmallMask, {}, "differs at output"),
    ("jit_equals_eager", OffBehindTinyScale, {}, "differs at output"),
    ("jit_equals_eager", OffBehindShutGate, {}, "differs at output"),
    ("call_gives_no_nan", NanInStateLater, {}, "in call 3, at root: NaN"),
    ("rows_are_independent", DividesByBatchSize, {"independent_rows": True}, "one more row"),
    ("rows_are_independent", ShiftsByBatchMinimum, {"independent_rows": True}, "other rows"),
    ("builds", Raises, {}, "RuntimeError: no such config"),
    ("call_gives_no_nan", TakesLogOfNegative, {}, "at output: NaN"),
    ("same_seed_same_state", IgnoresItsSeed, {}, "differs at shift"),
    ("same_seed_same_state", DrawsFromNumpy, {}, "differs at output"),
    ("jit_equals_eager", DrawsFromNumpy, {}, "differs at output"),
    ("call_gives_no_nan", ReturnsNothing, {}, "nothing to compare"),
    ("builds_share_no_variable", SharesDefault, {}, "at shift: two builds"),
    ("state_holds_every_variable", HidesLayer, {}, "at holder/layer/"),
    ("eval_shape_equals_build", SkipsLayerWhenAbstract, {}, "differs at shift"),
    ("clone_is_independent", SharesStaticList, {}, "differs at output"),
    ("clone_is_independent", ClosesOverItself, {}, "after the original changed"),
    ("deepcopy_is_independent", ClosesOverItself, {}, "after the original changed"),
    ("copy_by_value_is_independent", ReadsPreviousBuild, {}, "after the source changed"),
    ("split_merge_round_trip", KeysOnIdentity, {}, "on calling the merged model"),
    ("pure_dict_round_trip", CachesKernelOutsideState, {}, "after restoring, value"),
    ("checkpoint_round_trip", CountsInPython, {}, "on calling the restored model"),
    ("checkpoint_restores_into_abstract_model", ScalesWhenAbstract, {}, "differs at output"),
    ("tied_weights_stay_tied", TiesByValue, {"tied": [("linear/kernel", "head")]}, "at head"),
    ("tied_weights_stay_tied", UntiesInCall, {}, "after a call, at linear/kernel"),
    ("jit_equals_eager", DrawsInPython, {}, "in the second call, value"),
    ("jit_equals_eager", SlightlyOffWhenTraced, {}, "in the first call, value"),
    ("jit_equals_eager", OffBesideMask, {}, "in the first call, value"),
    ("jit_equals_eager", OffBehindZeroGate, {}, "in the first call, value"),
    ("jit_equals_eager", SkipsUpdateWhenTraced, {}, "differs at total"),
    ("jit_equals_eager", OpaqueSkipsUpdate, {}, "differs at total"),
    ("jit_equals_eager", BranchesOnValue, {}, "reads the value of a traced array"),
    ("remat_equals_eager", SkipsUpdateWhenTraced, {}, "differs at total"),
    ("vmap_equals_eager", BatchesWrongly, {}, "differs at output"),
    ("equal_builds_do_not_retrace", MakesLambda, {}, "at activation: the static value"),
    ("repeated_calls_do_not_retrace", CountsInPython, {}, "at steps: the static value"),
    ("no_tracer_leaks", LeaksTracer, {}, "Leaked trace"),
    ("call_leaves_params_alone", DecaysKernel, {}, "differs at linear/kernel"),
    ("eval_is_deterministic", AlwaysNoisy, {}, "differs at output"),
    ("eval_changes_no_state", SkipsUpdateWhenTraced, {}, "differs at total"),
    ("gradients_are_finite", NormOfZero, {}, "at linear/bias: the gradient is not finite"),
    ("optimizer_step_touches_only_its_params", HoldsStuckParam, {}, "at shift: the Param did not"),
    ("zero_input_gives_zero", AddsOne, {"zero_collapses": True}, "differs at output"),
    ("rows_are_independent", CentresBatch, {"independent_rows": True}, "differs at output"),
    ("flag_adds_only_its_part", Extra, flag(Extra), "with the flag off, at extra/"),
    ("flag_keeps_earlier_weights", Sound, flag(ExtraFirst, flag_keeps=["linear"]), "linear/kernel"),
    ("flag_survives_split_and_jit", Sound, flag(FlagInArray), "TracerBoolConversionError"),
    (
        "warm_start_copies_by_value",
        Sound,
        {"grown": Extra, "warm_start": share_layer},
        "after the grown model changed, value",
    ),
    (
        "warm_start_copies_by_value",
        Sound,
        {"grown": Extra, "warm_start": forget_bias},
        "differs at linear/bias",
    ),
]


@pytest.mark.parametrize(
    ("law", "module", "fields", "message"),
    FAULTS,
    ids=[f"{law}-{module.__name__}" for law, module, *_ in FAULTS],
)
def test_law_rejects_fault(law, module, fields, message):
    (finding,) = check(Subject("faulty", module, **{"inputs": (X,)} | fields), only=law)
    assert finding.status == "failed"
    assert finding.detail.startswith(finding.statement)
    assert message in finding.detail
    assert "Likely cause: " in finding.detail


def test_every_law_has_a_fault_and_a_cause():
    tests = "".join(file.read_text() for file in Path(__file__).parent.glob("test_*.py"))
    assert [law for law in LAWS if f'"{law}' not in tests] == []
    assert set(LAWS) - set(BY_LAW) == {"facts_are_declared"}


@pytest.mark.parametrize(
    ("module", "law"),
    [
        (DrawsFromNumpy, "same_seed_same_state"),
        (CountsInPython, "checkpoint_round_trip"),
        (BranchesOnValue, "jit_equals_eager"),
        (HidesLayer, "state_holds_every_variable"),
    ],
)
def test_one_cause_gives_one_failure(module, law):
    findings = check(Subject("once", module, (X,), untrained=["linear"]))
    assert [each.id for each in findings if each.status == "failed"] == [f"subjects.{law}[once]"]


def test_two_causes_give_two_failures():
    class Both(DecaysKernel, MakesLambda):
        pass

    findings = check(Subject("both", Both, (X,), untrained=["linear"]))
    assert sum(each.status == "failed" for each in findings) == 2


def test_the_submodule_that_parts_first_is_named():
    def build(rngs):
        return nnx.Sequential(Sound(rngs), SlightlyOffWhenTraced(rngs), Sound(rngs))

    (finding,) = check(Subject("deep", build, (X,)), only="jit_equals_eager")
    assert "The first submodule to differ is layers/1.\n  in tests/subjects/" in finding.detail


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
    others = {each.id: each.detail for each in check(subject) if each.status != "passed"}
    assert list(others) == ["subjects.tied_weights_stay_tied[sound]"]
    assert "Nothing to check" in others["subjects.tied_weights_stay_tied[sound]"]
