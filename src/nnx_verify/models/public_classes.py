"""One use of each public NNX class that holds state and is no layer: how to build and call it."""

from collections.abc import Callable
from typing import Any

import jax
import optax
from flax import linen, nnx
from flax.nnx import bridge

from nnx_verify.flax_api import optimizer_step, read
from nnx_verify.models.arrays import noise
from nnx_verify.models.transforms.programs import ModuleWith

ROWS = noise((2, 4))
RULE = optax.sgd(0.5, momentum=0.75)  # made once, so that two builds are equal


class Use:
    def __init__(self, build: Callable[[Any], Any], call: Callable[..., Any], needs: str) -> None:
        self.build, self.call, self.needs = build, call, needs


def linear(rngs: Any) -> Any:
    return nnx.Linear(4, 4, rngs=rngs)


def measure(metric: Any, x: Any) -> Any:
    metric.update(values=x, logits=x, labels=(x[:, 0] > 0).astype("int32"))
    return metric.compute()


def with_weights(make: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The helper, beside the weights that it follows. They are no Params, which a call may move."""

    def build(rngs: Any) -> Any:
        model = ModuleWith(weight=nnx.Cache(jax.random.normal(rngs.params(), ROWS.shape)))
        return ModuleWith(model=model, helper=make(model))

    return build


def gradients(x: Any) -> Any:
    return nnx.state(ModuleWith(weight=nnx.Cache(x)))


def train(pair: Any, x: Any) -> Any:
    optimizer_step(pair.helper, pair.model, gradients(x))
    return read(pair.model.weight)


def train_own_model(pair: Any, x: Any) -> Any:
    pair.helper.update(gradients(x))
    return read(pair.model.weight)


def follow(pair: Any, x: Any) -> Any:
    pair.helper.update(ModuleWith(weight=nnx.Cache(x)))
    return read(pair.helper.params.weight)


def draw(key: Any, x: Any) -> Any:
    return x + jax.random.normal(key, x.shape)


ALWAYS = "nnx.Param"
USES = {
    "Average": Use(lambda _: nnx.metrics.Average(), measure, ALWAYS),
    "Accuracy": Use(lambda _: nnx.metrics.Accuracy(), measure, ALWAYS),
    "Welford": Use(lambda _: nnx.metrics.Welford(), measure, ALWAYS),
    "MultiMetric": Use(lambda _: nnx.MultiMetric(mean=nnx.metrics.Average()), measure, ALWAYS),
    "Sequential": Use(lambda r: nnx.Sequential(linear(r), nnx.relu), lambda m, x: m(x), ALWAYS),
    "List": Use(lambda r: nnx.List([linear(r), linear(r)]), lambda m, x: m[1](m[0](x)), "nnx.List"),
    "Dict": Use(lambda r: nnx.Dict(only=linear(r)), lambda m, x: m["only"](x), "nnx.List"),
    "Rngs": Use(lambda r: nnx.Rngs(r.params()), lambda m, x: draw(m.noise(), x), ALWAYS),
    "RngStream": Use(lambda r: nnx.Rngs(r.params()).default, lambda m, x: draw(m(), x), ALWAYS),
    "Optimizer": Use(with_weights(lambda m: nnx.Optimizer(m, RULE, wrt=nnx.Cache)), train, ALWAYS),
    "ModelAndOptimizer": Use(
        with_weights(lambda model: nnx.ModelAndOptimizer(model, RULE, wrt=nnx.Cache)),
        train_own_model,
        "nnx.ModelAndOptimizer",
    ),
    "EMA": Use(with_weights(lambda m: nnx.EMA(m, 0.75, only=nnx.Cache)), follow, "nnx.EMA"),
    "ToNNX": Use(
        lambda rngs: bridge.ToNNX(linen.Dense(4), rngs=rngs).lazy_init(ROWS),
        lambda model, x: model(x),
        ALWAYS,
    ),
}
