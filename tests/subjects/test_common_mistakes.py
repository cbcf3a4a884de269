"""Mistakes that people make in models. Each fails the law that names it, and its twin passes.

The line that a failure must point to ends in `# here`.
"""

from copy import deepcopy
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from nnx_verify import Subject, check

random = np.random.default_rng(1)
X = random.normal(size=(2, 6, 4)).astype(np.float32)
LONG = random.normal(size=(1, 600, 4)).astype(np.float32)
TOKENS = np.array([[3, 1, 4, 1, 0, 0], [5, 2, 6, 5, 3, 0]])
REAL = TOKENS > 0
HALF = {"dtype": jnp.bfloat16, "param_dtype": jnp.bfloat16}
MISTAKES = []


def mistake(law, message, inputs=(X,), **fields):
    def register(kind):
        subjects = [
            Subject(kind.__name__, partial(kind, wrong), inputs, **fields)
            for wrong in (True, False)
        ]
        MISTAKES.append(pytest.param(law, message, *subjects, id=kind.__name__))
        return kind

    return register


def linear(rngs, **options):
    return nnx.Linear(4, 4, rngs=rngs, **options)


class Model(nnx.Module):
    def __init__(self, wrong, rngs):
        self.wrong = wrong
        self.linear = linear(rngs, **getattr(self, "types", {}))
        self.prepare(rngs)

    def prepare(self, rngs):
        pass

    def __call__(self, x):
        return self.linear(x)


class Dropping(Model):
    def prepare(self, rngs):
        self.drop = nnx.Dropout(0.5, rngs=rngs)

    def __call__(self, x):
        return self.drop(self.linear(x))


class Normed(Model):
    def prepare(self, rngs):
        self.norm = nnx.BatchNorm(4, rngs=rngs)


@mistake("randomness_is_fresh", "at drop: each call draws")
class ConstantSeed(Dropping):
    def __call__(self, x):
        return self.drop(self.linear(x), rngs=nnx.Rngs(7) if self.wrong else None)  # here


@mistake("randomness_is_fresh", "each call draws", random_in_eval=True)
class KeptKey(Model):
    def prepare(self, rngs):
        self.key, self.rngs = nnx.Variable(rngs()), rngs.fork()

    def __call__(self, x):
        key = self.key[...] if self.wrong else self.rngs()
        return self.linear(x) + jax.random.normal(key, x.shape)  # here


@mistake("randomness_is_fresh", "same random key as", random_in_eval=True)
class OneKeyForTwoSites(Model):
    def prepare(self, rngs):
        self.rngs = rngs.fork()

    def __call__(self, x):
        key = self.rngs()
        x = x + jax.random.normal(key, x.shape)
        return self.linear(x) * jax.random.uniform(key if self.wrong else self.rngs(), (4,))  # here


@mistake("randomness_is_fresh", "same random key as")
class OneKeyForEachStep(Dropping):
    def __call__(self, x):
        keys = jax.random.split(self.drop.rngs(), 3)

        def step(x, key):
            return self.drop(self.linear(x), rngs=keys[0] if self.wrong else key), None  # here

        return jax.lax.scan(step, x, keys)[0]


@mistake("updates_are_kept", "at norm/mean: it is written to a copy")
class StatisticsInACopy(Normed):
    def __call__(self, x):
        norm = nnx.clone(self.norm) if self.wrong else self.norm
        return norm(self.linear(x))  # here


class Sower(nnx.Module):
    def __call__(self, x):
        self.sow(nnx.Intermediate, "balance", x.mean())
        return 2 * x


@mistake("updates_are_kept", "at inner/balance: it is sown in a copy")
class SownUnderPlainRemat(Model):
    def prepare(self, rngs):
        self.inner = Sower()

    def __call__(self, x):
        remat = jax.checkpoint if self.wrong else nnx.remat
        return remat(lambda inner, x: inner(x))(self.inner, self.linear(x))  # here


@mistake("every_param_trains", "at second/bias: no output depends")
class ResultDropped(Model):
    def prepare(self, rngs):
        self.second = linear(rngs)  # here

    def __call__(self, x):
        y = self.second(x := self.linear(x))
        return x if self.wrong else y


@mistake("every_param_trains", "starts dead")
class BothFactorsZero(Model):
    """With one factor at zero, and a zero gate besides, it wakes up."""

    def prepare(self, rngs):
        self.a = nnx.Param(jax.random.normal(rngs(), (4, 2)) * (not self.wrong))  # here
        self.b = nnx.Param(jnp.zeros((2, 4)))
        self.gate = nnx.Param(jnp.zeros(()))

    def __call__(self, x):
        return self.linear(x) + self.gate[...] * x + x @ self.a[...] @ self.b[...]


@mistake("every_param_trains", "at quantised/bias: its gradient is always zero")
class RoundsWithNoEstimator(Model):
    def prepare(self, rngs):
        self.quantised = linear(rngs)  # here

    def __call__(self, x):
        y = self.quantised(x)
        rounded = jnp.round(y) if self.wrong else y + jax.lax.stop_gradient(jnp.round(y) - y)
        return self.linear(rounded)


@mistake("layers_start_different", "same random draw as")
class CopiedLayer(Model):
    def prepare(self, rngs):
        self.second = deepcopy(self.linear) if self.wrong else linear(rngs)  # here
        self.rates, self.more_rates = (nnx.Param(jnp.arange(1.0, 5)) for _ in range(2))

    def __call__(self, x):
        return self.second(self.linear(x)) * self.rates[...] + self.more_rates[...]


@mistake("layers_start_different", "the layers of this stack")
class StackFromOneKey(Model):
    def prepare(self, rngs):
        keys = jax.random.split(rngs(), 3)
        make = nnx.vmap(lambda key: linear(nnx.Rngs(0 if self.wrong else key)))
        self.stack = make(keys)  # here

    def __call__(self, x):
        step = nnx.scan(lambda x, layer: layer(x), in_axes=(nnx.Carry, 0), out_axes=nnx.Carry)
        return step(self.linear(x), self.stack)


@mistake("modes_stick", "a call undoes eval()")
class TrainsItself(Dropping):
    def __call__(self, x):
        y = self.drop(self.linear(x))
        if self.wrong:
            self.drop.deterministic = False  # here
        return y


@mistake("modes_stick", "eval() misses a submodule")
class OverridesEval(Dropping):
    def prepare(self, rngs):
        self.drop = nnx.Dropout(0.5, rngs=rngs)  # here

    def eval(self):
        return self.linear.eval() if self.wrong else super().eval()


class Half(Model):
    types = HALF


@mistake("keeps_needed_precision", "neighbouring positions", (LONG,))
class HalfPrecisionPositions(Half):
    def __call__(self, x):
        at = jnp.arange(x.shape[1]).astype(jnp.bfloat16 if self.wrong else float)  # here
        return self.linear(x) * jnp.cos(at.astype(float))[:, None].astype(jnp.bfloat16)


@mistake("keeps_needed_precision", "the angles", (LONG[:, :64],))
class HalfPrecisionFrequencies(Half):
    def prepare(self, rngs):
        self.rates = nnx.Variable(
            (0.7 ** jnp.arange(4)).astype(jnp.bfloat16 if self.wrong else float)
        )

    def __call__(self, x):
        angles = jnp.arange(x.shape[1])[:, None] * self.rates[...].astype(float)
        return self.linear(x) * jnp.sin(angles).astype(jnp.bfloat16)  # here


@mistake("keeps_needed_precision", "at norm/mean: this running value is kept in bfloat16")
class HalfPrecisionStatistics(Half):
    def prepare(self, rngs):
        self.norm = RunningMean(jnp.bfloat16 if self.wrong else jnp.float32)

    def __call__(self, x):
        return self.norm(self.linear(x))


class RunningMean(nnx.Module):
    def __init__(self, dtype):
        self.mean, self.use_running_average = nnx.BatchStat(jnp.ones(4, dtype)), False  # here

    def __call__(self, x):
        if not self.use_running_average:
            self.mean[...] = 0.999 * self.mean[...] + 0.001 * x.mean((0, 1))
        return x - self.mean[...].astype(x.dtype)


@mistake("keeps_needed_precision", "scan is off by", (LONG,))
class HalfPrecisionAccumulator(Half):
    def __call__(self, x):
        terms = nnx.sigmoid(self.linear(x[0])).astype(jnp.bfloat16 if self.wrong else float)
        return jax.lax.scan(lambda total, x: (total + x, None), 0 * terms[0], terms)[0]  # here


@mistake("keeps_needed_precision", "is off by", (X + 30,))
class HalfPrecisionVariance(Half):
    def __call__(self, x):
        x = x.astype(jnp.bfloat16 if self.wrong else float)
        variance = (x * x).mean(-1, keepdims=True) - x.mean(-1, keepdims=True) ** 2  # here
        return self.linear(x) * variance.astype(jnp.bfloat16)


@mistake("computes_in_its_dtype", "at second: this promotes", dtype=jnp.bfloat16)
class LayerWithDefaultTypes(Half):
    def prepare(self, rngs):
        self.second = linear(rngs, **({} if self.wrong else HALF))
        self.norm = nnx.LayerNorm(4, **HALF, rngs=rngs)
        self.head = linear(rngs, dtype=jnp.float32)

    def __call__(self, x):
        x = self.second(self.linear(x))  # here
        return self.head(self.norm(x)).astype(jnp.float32)


@mistake("computes_in_its_dtype", "this promotes", dtype=jnp.bfloat16)
class WideTable(Half):
    def prepare(self, rngs):
        self.second = linear(rngs, param_dtype=jnp.bfloat16)

    def __call__(self, x):
        x = self.linear(x) + jnp.linspace(0, 1, 4)  # here
        return self.second(x if self.wrong else x.astype(jnp.bfloat16))


def decode(model, x):  # here
    return jnp.concatenate([model(x[:, [t]], decode=True) for t in range(x.shape[1])], axis=1)


@mistake("same_as.cached", "computed as 'cached'", same_as={"cached": decode})
class PositionRestartsWhileDecoding(Model):
    def prepare(self, rngs):
        self.index = nnx.Cache(jnp.array(0))

    def __call__(self, x, decode=False):
        start = self.index[...] if decode and not self.wrong else 0
        self.index[...] += decode
        return self.linear(x) + 0.01 * (start + jnp.arange(x.shape[1]))[:, None]


@mistake("no_output_looks_ahead", "conv lets the change through", causal_axis=1)
class PadsBothSides(Model):
    def prepare(self, rngs):
        self.conv = nnx.Conv(4, 4, 3, padding="SAME" if self.wrong else "CAUSAL", rngs=rngs)

    def __call__(self, x):
        x = self.conv(x)  # here
        return self.linear(x).cumsum(1), x.mean(1)


@mistake("no_output_looks_ahead", "positions from", causal_axis=-2)
class MaskOffByOne(Model):
    def __call__(self, x):
        scores = jnp.where(jnp.tri(x.shape[1], k=int(self.wrong)) > 0, self.linear(x) @ x.mT, -1e9)
        return nnx.softmax(scores) @ x  # here


class Embedding(Model):
    def prepare(self, rngs):
        self.embed = nnx.Embed(8, 4, rngs=rngs)


PADDED = {"inputs": (TOKENS, REAL), "real_positions": lambda _, real: real}


@mistake("padding_reaches_nothing", "when the padding changes", **PADDED)
class TrustsPaddingToComeLast(Embedding):
    def __call__(self, tokens, real):
        x = self.linear(self.embed(tokens))
        return (x if self.wrong else x * real[..., None]).cumsum(1)  # here


@mistake("padding_reaches_nothing", "with less padding", (TOKENS,), real_positions=lambda t: t > 0)
class MeanOverPadding(Embedding):
    def __call__(self, tokens):  # here
        real = tokens[..., None] > 0
        total = (self.linear(self.embed(tokens)) * real).sum(1)
        return total / (tokens.shape[1] if self.wrong else real.sum(1))


@mistake("rows_are_independent", "when other rows change", independent_rows=True)
class ClipsAtTheBatchMedian(Model):
    def __call__(self, x):
        top = jnp.median(abs(x), axis=None if self.wrong else (1, 2), keepdims=True)
        return self.linear(jnp.minimum(x, 9 * top))  # here


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def cube(wrong, x):
    return x**3


cube.defvjp(lambda _, x: (x**3, x), lambda wrong, x, g: ((3 - wrong / 100) * x * x * g,))


@mistake("gradients_are_exact", "finite differences give", exact_gradients=True)
class WrongBackwardRule(Model):
    def prepare(self, rngs):
        self.first = linear(rngs, dtype=jnp.bfloat16)  # here

    def __call__(self, x):
        return self.linear(cube(self.wrong, nnx.relu(self.first(x))))


def adam(model):
    return nnx.Optimizer(model, optax.adamw(0.01), wrt=nnx.Param)


def step(model, optimizer, x):  # here
    loss, grads = nnx.value_and_grad(lambda model: (model(x) ** 2).mean())(model)
    optimizer.update(model, grads)
    return loss


JITTED = nnx.jit(step)


def pick(wrong_step):
    def train_step(model, *rest):  # here
        return (wrong_step if model.wrong else JITTED)(model, *rest)

    return {"optimizer": adam, "train_step": train_step}


@mistake("training_step_lowers_the_loss", "with no training", **pick(jax.jit(step)))
class StepUnderPlainJit(Dropping):
    pass


@mistake(
    "training_step_does_not_retrace",
    "compiled again",
    **pick(lambda *a: nnx.jit(partial(step))(*a)),
)
class JitsAtEachStep(Model):
    pass


def decaying(model):
    trained = nnx.Param if model.wrong else nnx.All(nnx.Param, nnx.PathContains("linear"))
    return nnx.Optimizer(model, optax.adamw(0.01, weight_decay=0.1), wrt=trained)


@nnx.jit
def partial_step(model, optimizer, x):
    trained = nnx.DiffState(0, optimizer.wrt)
    loss, grads = nnx.value_and_grad(lambda m: (m(x) ** 2).mean(), argnums=trained)(model)
    optimizer.update(model, grads)
    return loss


FROZEN = {"optimizer": decaying, "train_step": partial_step, "untrained": ["base"]}


@mistake("training_step_leaves_frozen_weights_alone", "a frozen weight moved", **FROZEN)
class DecaysFrozenWeights(Model):
    def prepare(self, rngs):
        self.base = linear(rngs)  # here

    def __call__(self, x):
        return self.linear(jax.lax.stop_gradient(self.base(x)))


@mistake("every_param_trains", "at router/")
class SoftmaxOfOneExpert(Model):
    def prepare(self, rngs):
        self.router = linear(rngs)  # here

    def __call__(self, x):
        best, _ = jax.lax.top_k(self.router(x), 1 if self.wrong else 2)
        return nnx.softmax(best)[..., :1] * self.linear(x)


@mistake("eval_is_deterministic", "in another call")
class RareDropInEval(Model):
    def prepare(self, rngs):
        self.rngs = rngs.fork()

    def __call__(self, x):  # here
        kept = jax.random.bernoulli(self.rngs(), 0.95, (len(x), 1, 1))
        return self.linear(x) * (kept if self.wrong else 1)


@mistake("eval_changes_no_state", "at seen")
@mistake("checkpoint_round_trip", "a new build has no place")
class CountMadeByTheFirstCall(Model):
    def __call__(self, x):
        before = self.seen[...] if self.wrong and hasattr(self, "seen") else 0
        self.seen = nnx.Variable(before + x.sum())  # here
        return self.linear(x)


def resuming(leaving_out):
    folders = {}

    def save(model, optimizer, folder):  # here
        kept = nnx.Not(leaving_out) if model.wrong else ...
        folders[folder] = jax.tree.map(lambda x: x, nnx.state((model, optimizer), kept))

    def load(model, optimizer, folder):
        nnx.update((model, optimizer), folders.pop(folder))

    return {"save": save, "load": load, "optimizer": adam, "train_step": JITTED}


@mistake("resumed_run_equals_uninterrupted", "at drop/rngs/", **resuming(nnx.RngState))
class ResumesWithoutStreams(Dropping):
    pass


@mistake("resumed_run_equals_uninterrupted", "at optimizer/", **resuming(nnx.OptState))
class ResumesWithoutOptimizer(Dropping):
    pass


@pytest.mark.parametrize(("law", "message", "faulty", "twin"), MISTAKES)
def test_the_mistake_fails_at_its_line_and_the_twin_passes(law, message, faulty, twin):
    (finding,) = check(faulty, only=law)
    assert finding.status == "failed", finding.detail
    assert message in finding.detail
    assert "test_common_mistakes.py:" in finding.detail and "# here\n" in finding.detail
    (finding,) = check(twin, only=law)
    assert finding.status == "passed", finding.detail
