"""What real models do, and what must raise no alarm."""

import dataclasses
from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from nnx_verify import Subject, check

X = np.linspace(-1, 2, 6, dtype=np.float32).reshape(2, 3)


def linear(rngs, **options):
    return nnx.Linear(3, 3, rngs=rngs, **options)


def alarms(subject, **options):
    return {f.id: f.detail for f in check(subject, **options) if f.status in ("failed", "known")}


@dataclasses.dataclass
class Config:
    sizes: list


@dataclasses.dataclass
class Output:
    logits: jax.Array
    extras: dict


class Busy(nnx.Module, pytree=False):
    """Streams, statistics, sown values, ties, an idle Param and an unhashable config."""

    def __init__(self, rngs):
        self.config = Config([3])
        self.layers = [linear(rngs), linear(rngs)]
        self.layers[1].kernel = self.layers[0].kernel
        self.norm = nnx.BatchNorm(3, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)
        self.idle = nnx.Param(jnp.zeros(3))

    def encode(self, batch, scale, mode, train):
        assert mode == "dense"
        x = self.norm(self.layers[0](batch.pop("x")), use_running_average=not train)
        self.sow(nnx.Intermediate, "hidden", x)
        logits = self.layers[1](self.dropout(x, deterministic=not train)) * scale
        masked = jnp.where(batch["mask"], logits, -jnp.inf)
        return Output(masked, {"cache": None, "rate": 0.5, "name": mode, "cancels": x.mean()})


def test_a_busy_model():
    subject = Subject(
        name="busy",
        build=Busy,
        inputs=({"x": X, "mask": X > 0}, 2.0, "dense"),
        call=lambda model, *inputs: model.encode(*inputs, train=True),
        eval_call=lambda model, *inputs: model.encode(*inputs, train=False),
        rngs=lambda seed: nnx.Rngs(params=seed, dropout=seed + 1),
        untrained=["idle"],
        tied=[("layers/0/kernel", "layers/1/kernel")],
    )
    assert alarms(subject) == {}


def test_a_class_made_at_each_build_and_a_call_without_arguments():
    def build(rngs):
        class Local(nnx.Module):
            def __init__(self):
                self.variance = nnx.Param(jnp.full(3, 1e-3))

            def __call__(self):
                return jnp.log(self.variance[...])

        return Local()

    assert alarms(Subject("local", build)) == {}


def test_a_sampler_that_is_given_its_rngs_and_one_that_keeps_them():
    class Sampler(nnx.Module):
        def __init__(self, rngs):
            self.rngs = rngs

        def __call__(self, rngs, key):
            return [jax.random.key_data(k) for k in (self.rngs(), rngs(), key)]

    inputs = (nnx.Rngs(1), jax.random.key(2))
    assert alarms(Subject("sampler", Sampler, inputs, random_in_eval=True)) == {}


def test_a_decoder_may_move_its_cache_in_eval():
    class Decoder(nnx.Module):
        def __init__(self, rngs):
            self.index = nnx.Cache(0)

        def __call__(self, x):
            self.index.set_value(self.index.get_value() + 1)
            return x * self.index.get_value()

    assert alarms(Subject("decoder", Decoder, (X,))) == {}


class Narrow(nnx.Module):
    """Its weights, inputs and outputs are all float32, and yet it rounds as bfloat16."""

    def __init__(self, rngs):
        self.linear = linear(rngs, dtype=jnp.bfloat16)

    def __call__(self, x):
        y = self.linear(x).astype(jnp.float32)
        return y * 1.004 if isinstance(x, jax.core.Tracer) else y


@pytest.mark.parametrize(
    ("tolerance", "status"),
    [({}, "passed"), ({"rtol": 1e-4}, "failed"), ({"rtol": 0, "atol": 0.1}, "passed")],
)
def test_tolerance_follows_the_narrowest_dtype_unless_it_is_given(tolerance, status):
    (finding,) = check(Subject("narrow", Narrow, (X,), **tolerance), only="jit_equals_eager")
    assert finding.status == status


def test_laws_run_inside_the_context():
    inside = []

    @contextmanager
    def context():
        inside.append(True)
        yield
        inside.pop()

    def build(rngs):
        assert inside
        return linear(rngs)

    assert alarms(Subject("context", build, (X,), context=context), only="*round_trip") == {}
    assert not inside


def test_a_model_sharded_over_a_mesh():
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), ("model",))
    init = nnx.with_partitioning(nnx.initializers.lecun_normal(), (None, "model"))
    subject = Subject(
        "sharded",
        lambda rngs: linear(rngs, kernel_init=init),
        (X,),
        context=lambda: jax.set_mesh(mesh),
    )
    assert alarms(subject) == {}


def test_a_model_that_the_user_keeps_is_never_written_to():
    kept = nnx.Sequential(linear(nnx.Rngs(0)), nnx.BatchNorm(3, rngs=nnx.Rngs(0)))
    before = jax.tree.leaves(nnx.state(kept))
    assert list(alarms(Subject("kept", lambda _: kept, (X,)))) == [
        "subjects.builds_share_no_variable[kept]"
    ]
    assert all(a is b for a, b in zip(jax.tree.leaves(nnx.state(kept)), before, strict=True))
    assert not kept.layers[1].use_running_average


def test_tokens_stay_within_bounds():
    tokens = st.tuples(arrays(np.int32, (2, 3), elements=st.integers(0, 4)))
    subject = Subject("embed", lambda rngs: nnx.Embed(5, 3, rngs=rngs), tokens)
    assert alarms(subject, profile="quick") == {}


def test_a_strategy_finds_and_shrinks_the_failing_input():
    inputs = st.tuples(arrays(np.float32, (2, 3), elements=st.floats(-8, 8, width=32)))
    subject = Subject("root", linear, inputs, call=lambda _, x: jnp.sqrt(x))
    (finding,) = check(subject, only="call_gives_no_nan")
    assert finding.status == "failed"
    assert "Smallest inputs: float32[2, 3]" in finding.detail
    assert "-1." in finding.detail


class Positions(nnx.Module):
    def __init__(self, rngs, faulty=False):
        self.tables = nnx.data([jnp.arange(3.0)])
        if faulty and not isinstance(self.tables[0], jax.core.Tracer):
            self.shift = nnx.Param(jnp.ones(3))


@pytest.mark.parametrize(
    ("faulty", "status", "message"),
    [(False, "known", "Known Flax bug: nnx.eval_shape"), (True, "failed", "differs at shift")],
)
def test_a_flax_bug_is_named_and_hides_no_other_fault(faulty, status, message):
    subject = Subject("bare", lambda rngs: Positions(rngs, faulty))
    (finding,) = check(subject, only="eval_shape_equals_build")
    assert (finding.status, message in finding.detail) == (status, True)


def test_a_dict_in_a_variable_meets_only_a_known_bug():
    class Table(nnx.Module):
        def __init__(self, rngs):
            self.table = nnx.Param({"a": jnp.ones(3), "b": jnp.zeros(3)})

        def __call__(self, x):
            return x * self.table.get_value()["a"]

    findings = check(Subject("table", Table, (X,)), only="*_round_trip")
    assert [finding.status for finding in findings] == ["passed", "known", "passed"]


def test_a_get_hook_meets_only_a_known_bug():
    class Doubled(nnx.Param):
        def on_get_value(self, value):
            return 2 * value

    def build(rngs):
        layer = linear(rngs)
        layer.kernel = Doubled(layer.kernel[...])
        return layer

    found = alarms(Subject("hooked", build, (X,)))
    assert list(found) == ["subjects.pure_dict_round_trip[hooked]"]
    assert "applies the hook again" in found["subjects.pure_dict_round_trip[hooked]"]


@pytest.mark.parametrize("wrapper", [nnx.WeightNorm, nnx.SpectralNorm])
@pytest.mark.parametrize(("shift", "status"), [(0, "passed"), (0.01, "failed")])
def test_a_norm_may_rescale_its_kernel_and_no_more(wrapper, shift, status):
    def call(model, x):
        y = model(x)
        model.layer_instance.kernel[...] += shift
        return y

    subject = Subject("normed", lambda rngs: wrapper(linear(rngs), rngs=rngs), (X,), call)
    (finding,) = check(subject, only="call_leaves_params_alone")
    assert finding.status == status


@pytest.mark.parametrize(
    "fields",
    [
        {"call": lambda model, x: model(x, rngs=nnx.Rngs(0))},
        {"call": lambda model, x, key: model(x, rngs=key), "inputs": (X, jax.random.key(0))},
        {"call": lambda model, x, rngs: model(x, rngs=rngs), "inputs": (X, nnx.Rngs(0))},
    ],
    ids=["made by the call", "a key", "an Rngs"],
)
@pytest.mark.parametrize(("sites", "status"), [(1, "passed"), (2, "failed")])
def test_a_key_from_the_subject_may_repeat_between_calls_but_not_sites(fields, sites, status):
    class Noisy(nnx.Module):
        def __call__(self, x, rngs):
            key = rngs() if isinstance(rngs, nnx.Rngs) else rngs
            return x + sum(jax.random.normal(key, x.shape) for _ in range(sites))

    subject = Subject("given", lambda _: Noisy(), **{"inputs": (X,)} | fields)
    assert check(subject, only="randomness_is_fresh")[0].status == status


@pytest.mark.parametrize(("cut_off", "status"), [(False, "skipped"), (True, "failed")])
def test_an_expert_that_is_never_chosen_is_no_fault(cut_off, status):
    class Experts(nnx.Module):
        def __init__(self, rngs):
            self.one, self.other = linear(rngs), linear(rngs)

        def __call__(self, x):
            first = jax.lax.stop_gradient(self.one(x)) if cut_off else self.one(x)
            return jnp.where(x.argmax(-1, keepdims=True) == 2, first, self.other(x))

    assert (
        check(Subject("experts", Experts, (np.sort(X),)), only="every_param_trains")[0].status
        == status
    )


def test_signs_of_an_undeclared_fact_name_its_field():
    class Decoder(nnx.Module):
        def __init__(self, rngs):
            self.linear = linear(rngs, param_dtype=jnp.bfloat16)
            self.seen = nnx.Cache(jnp.zeros(3))

        def __call__(self, x, real):
            return self.linear(x) * real

    (finding,) = check(Subject("signs", Decoder, (X, X > 0)), only="facts_are_declared")
    assert finding.status == "skipped" and "\n" not in finding.detail
    assert all(f"`{field}`" in finding.detail for field in ("same_as", "real_positions", "dtype"))
