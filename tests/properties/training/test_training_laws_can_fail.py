"""Each kind of law about training and the bridges rejects a wrong variant of Flax."""

import pytest
from flax import nnx
from flax.nnx import bridge

from nnx_verify.flax_api import has, read, write
from nnx_verify.options import Options
from nnx_verify.plugin.items import checks_of
from nnx_verify.properties.bridges import test_to_linen, test_to_nnx
from nnx_verify.properties.training import test_ema, test_metrics, test_optimizer, test_train_state


def verdict(test):
    return checks_of(test)[0].run(Options(shrink=False)).status


def test_an_optimizer_that_forgets_its_state_fails(monkeypatch):
    update = nnx.Optimizer.update

    def forgetful(self, *arguments):
        before = nnx.clone(self.opt_state)
        update(self, *arguments)
        self.opt_state = before

    monkeypatch.setattr(nnx.Optimizer, "update", forgetful)
    assert verdict(test_optimizer.test_equals_optax) == "failed"


def test_a_train_state_that_stands_still_fails(monkeypatch):
    monkeypatch.setattr(nnx.TrainState, "apply_gradients", lambda self, grads, **_: self)
    assert verdict(test_train_state.test_equals_optax) == "failed"


def test_an_average_of_batch_means_fails(monkeypatch):
    def update(self, **given):
        value = given[self.argname]
        write(self.total, read(self.total) + (value.mean() if hasattr(value, "mean") else value))
        write(self.count, read(self.count) + 1)

    monkeypatch.setattr(nnx.metrics.Average, "update", update)
    assert verdict(test_metrics.test_average_equals_numpy) == "failed"


def test_a_welford_that_never_resets_fails_despite_its_known_failure(monkeypatch):
    monkeypatch.setattr(nnx.metrics.Welford, "reset", lambda self: None)
    assert verdict(test_metrics.test_welford_equals_numpy) == "failed"


@pytest.mark.skipif(not has("nnx.EMA"), reason="this Flax has no EMA")
def test_a_moving_average_with_its_decay_reversed_fails(monkeypatch):
    init = nnx.EMA.__init__
    monkeypatch.setattr(nnx.EMA, "__init__", lambda s, p, decay, **k: init(s, p, 1 - decay, **k))
    assert verdict(test_ema.test_equals_the_recurrence) == "failed"


def test_a_bridge_to_nnx_that_drops_updates_fails(monkeypatch):
    call = bridge.ToNNX.__call__

    def on_a_copy(self, *arguments, **options):
        return call(nnx.clone(self) if "mutable" in options else self, *arguments, **options)

    monkeypatch.setattr(bridge.ToNNX, "__call__", on_a_copy)
    assert verdict(test_to_nnx.test_equals_linen) == "failed"


def test_a_bridge_to_linen_that_drops_updates_fails(monkeypatch):
    store = bridge.ToLinen._update_variables

    def only_at_init(self, module):
        if self.is_initializing():
            store(self, module)

    monkeypatch.setattr(bridge.ToLinen, "_update_variables", only_at_init)
    assert verdict(test_to_linen.test_equals_nnx) == "failed"
