"""Each kind of law about training and the bridges rejects a wrong variant of Flax."""

import pytest
from flax import nnx
from flax.nnx import bridge

from nnx_verify.flax_api import has, read, write
from nnx_verify.properties.bridges import test_to_linen, test_to_nnx
from nnx_verify.properties.training import test_ema, test_metrics, test_optimizer, test_train_state


def test_an_optimizer_that_forgets_its_state_fails(monkeypatch, assert_rejects):
    update = nnx.Optimizer.update

    def forgetful(self, *arguments):
        before = nnx.clone(self.opt_state)
        update(self, *arguments)
        self.opt_state = before

    monkeypatch.setattr(nnx.Optimizer, "update", forgetful)
    assert_rejects(test_optimizer.test_equals_optax, r"differs at \S*p\d")


def test_a_train_state_that_stands_still_fails(monkeypatch, assert_rejects):
    monkeypatch.setattr(nnx.TrainState, "apply_gradients", lambda self, grads, **_: self)
    assert_rejects(test_train_state.test_equals_optax, r"differs at \S*p\d")
    assert_rejects(test_train_state.test_is_a_pytree_of_its_arrays, r"differs at \S*p\d")


@pytest.mark.skipif(not has(test_metrics.MASKS), reason="this Flax has no masks")
def test_a_mask_that_only_selects_fails(monkeypatch, assert_rejects):
    update = nnx.metrics.Average.update
    monkeypatch.setattr(
        nnx.metrics.Average, "update", lambda self, mask, **given: update(self, mask > 0, **given)
    )
    assert_rejects(test_metrics.test_a_mask_multiplies_the_values, "value differs")


def test_an_average_of_batch_means_fails(monkeypatch, assert_rejects):
    def update(self, **given):
        value = given[self.argname]
        write(self.total, read(self.total) + (value.mean() if hasattr(value, "mean") else value))
        write(self.count, read(self.count) + 1)

    monkeypatch.setattr(nnx.metrics.Average, "update", update)
    assert_rejects(test_metrics.test_average_equals_numpy, "value differs", "plain")


def test_a_welford_that_never_resets_fails(monkeypatch, assert_rejects):
    monkeypatch.setattr(nnx.metrics.Welford, "reset", lambda self: None)
    assert_rejects(test_metrics.test_welford_equals_numpy, "value differs at mean")


@pytest.mark.skipif(not has("nnx.EMA"), reason="this Flax has no EMA")
def test_a_moving_average_with_its_decay_reversed_fails(monkeypatch, assert_rejects):
    init = nnx.EMA.__init__
    monkeypatch.setattr(nnx.EMA, "__init__", lambda s, p, decay, **k: init(s, p, 1 - decay, **k))
    assert_rejects(test_ema.test_equals_the_recurrence, r"differs at \S*p\d")


def test_a_bridge_to_nnx_that_drops_updates_fails(monkeypatch, assert_rejects):
    call = bridge.ToNNX.__call__

    def on_a_copy(self, *arguments, **options):
        return call(nnx.clone(self) if "mutable" in options else self, *arguments, **options)

    monkeypatch.setattr(bridge.ToNNX, "__call__", on_a_copy)
    assert_rejects(test_to_nnx.test_equals_linen, r"at \d/1/(batch_stats|cache)/total")


def test_a_bridge_to_linen_that_drops_updates_fails(monkeypatch, assert_rejects):
    store = bridge.ToLinen._update_variables

    def only_at_init(self, module):
        if self.is_initializing():
            store(self, module)

    monkeypatch.setattr(bridge.ToLinen, "_update_variables", only_at_init)
    assert_rejects(
        test_to_linen.test_equals_nnx,
        r"length differs.*got: +\[\]|differs at (batch_stats|cache)/total",
    )
