"""Laws about the project's own training step and checkpoints."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.assertions import assert_close, assert_same, differences
from nnx_verify.flax_api import is_object
from nnx_verify.snapshots import is_inexact
from nnx_verify.subjects.calls import is_on_one_cpu
from nnx_verify.subjects.contents import (
    Contents,
    as_contents,
    contents,
    numbers_in,
    values_of,
)
from nnx_verify.subjects.places import Fault, line_that_defines
from nnx_verify.subjects.specimen import Specimen

STEPS = 30
COMPILING = "/jax/core/compile/jaxpr_to_mlir_module_duration"
compilations: list[int] = []  # JAX has no public way to remove a listener, so one serves all


def copied(state: Any) -> Any:
    return jax.tree.map(lambda x: x.copy() if isinstance(x, jax.Array) else x, state)


class Training:
    """A model and its optimizer. With no `train_step`, a step is a call."""

    def __init__(self, specimen: Specimen, model: Any) -> None:
        self.specimen, self.subject = specimen, specimen.subject
        # A step may donate its arrays, and clones share theirs.
        nnx.update(model, copied(nnx.state(model)))
        self.model = model
        self.optimizer = self.subject.optimizer(model) if self.subject.optimizer else None

    def step(self) -> dict[str, Any]:
        arrays = [x.copy() for x in self.specimen.arrays]
        if not self.subject.train_step:
            return self.specimen.run(self.model, arrays)
        return numbers_in(
            self.subject.train_step(self.model, self.optimizer, *self.specimen.arguments(arrays))
        )

    def loss(self) -> float:
        losses = [x for x in self.step().values() if is_inexact(x) and x.size == 1]
        assert losses, "train_step must return the loss, alone or first"
        return float(losses[0].reshape(()))

    @property
    def state(self) -> Contents:
        held = {f"optimizer/{path}": x for path, x in contents(self.optimizer).items()}
        return contents(self.model, without=nnx.Intermediate) | held


def training_step_does_not_retrace(specimen: Specimen) -> None:
    """After its second run on one batch, `train_step` compiles nothing more."""
    if not compilations:
        compilations.append(0)
        jax.monitoring.register_event_duration_secs_listener(count_compilation)
    training = Training(specimen, specimen.builds.initial())
    training.step()
    training.step()
    before = compilations[0]
    training.step()
    training.step()
    if compilations[0] > before:
        problem = "train_step is traced and compiled again at its third or fourth step"
        raise Fault({"": problem}, "", line_that_defines(specimen.subject.train_step))


def count_compilation(event: str, *_: Any, **__: Any) -> None:
    compilations[0] += event == COMPILING


def training_step_lowers_the_loss(specimen: Specimen) -> None:
    """Repeated on one batch, `train_step` gives a lower loss than the untrained model has."""
    training, control = (Training(specimen, specimen.builds.initial()) for _ in range(2))
    trained, untrained = [], []
    for step in range(STEPS):
        trained.append(training.loss())
        # The control gets the same random draws, and its first weights back before each step.
        nnx.update(control.model, copied(nnx.state(specimen.builds.first, nnx.Param)))
        untrained.append(control.loss())
        if step >= 2 and np.isfinite(trained).all() and np.less(trained, untrained)[-3:].all():
            return
    reached, unaided = np.mean(trained[-10:]), np.mean(untrained[-10:])
    if not reached < unaided:
        problem = f"after {STEPS} steps the loss is {reached:.6g}; with no training, {unaided:.6g}"
        raise Fault({"": problem}, "", line_that_defines(specimen.subject.train_step))


def training_step_leaves_frozen_weights_alone(specimen: Specimen) -> None:
    """`train_step` changes no Param under `untrained` or outside its optimizer's `wrt`."""
    training = Training(specimen, specimen.fresh())
    chosen = contents(nnx.state(training.model, getattr(training.optimizer, "wrt", nnx.Param)))
    before = {
        path: leaf
        for path, leaf in contents(nnx.state(specimen.fresh(), nnx.Param)).items()
        if path not in chosen or specimen.subject.is_untrained(path)
    }
    for _ in range(3):
        training.step()
    after = contents(training.model, nnx.Param)
    assert_same({path: after.get(path) for path in before}, before, "a frozen weight moved")


def resumed_run_equals_uninterrupted(specimen: Specimen) -> None:
    """After `save` and `load`, a new model and optimizer carry on as the old ones do."""
    subject, running = specimen.subject, Training(specimen, specimen.fresh())
    assert subject.save and subject.load
    running.step()
    running.step()
    resumed = Training(specimen, specimen.builds.new(seed_offset=1))
    with TemporaryDirectory() as folder:
        subject.save(running.model, running.optimizer, Path(folder))
        loaded = subject.load(resumed.model, resumed.optimizer, Path(folder))
    if is_object(loaded):
        resumed.model = loaded
    elif isinstance(loaded, tuple) and loaded and is_object(loaded[0]):
        resumed.model, resumed.optimizer = loaded
    lost = differences(resumed.state, running.state)
    for _ in range(2):
        got, expected = (
            as_contents(each.step()) | contents(each.model, nnx.Param)
            for each in (resumed, running)
        )
        try:
            if all(map(is_on_one_cpu, values_of(got).values())):
                assert_same(got, expected)
            else:
                assert_close(got, expected, rtol=1e-3, atol=1e-5)
        except AssertionError as error:
            problem = (
                "`load` does not restore it, so a resumed run parts from one that never stopped"
            )
            problems = dict.fromkeys(lost, problem) or {"": f"a resumed run parts: {error}"}
            raise Fault(problems, "", line_that_defines(subject.save)) from None
