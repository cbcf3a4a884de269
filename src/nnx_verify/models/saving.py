"""A training run with all that makes a checkpoint hard, and the guides' ways through Orbax."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import optax
from flax import nnx

from nnx_verify.flax_api import module_list, optimizer_step, read, write
from nnx_verify.models.arrays import noise, on_device
from nnx_verify.models.transforms.programs import ModuleWith


@dataclass(frozen=True)
class SavedRun:
    streams: bool = False
    optimizer: bool = False
    shared: bool = False
    layers: int = 0  # in a list; from eleven on, indices sort otherwise as text
    dtype: str = "float32"

    def build(self, seed: int) -> Any:
        def weight(number: int) -> Any:
            return nnx.Param(on_device(noise((3,), 100 * seed + number), self.dtype))

        layers = module_list(ModuleWith(weight=weight(at + 1)) for at in range(self.layers))
        model = ModuleWith(weight=weight(0), total=nnx.BatchStat(on_device(seed)), layers=layers)
        if self.shared:
            model.tied = ModuleWith(weight=model.weight)
        run = ModuleWith(model=model)
        if self.streams:
            run.rngs = nnx.Rngs(seed, dropout=seed + 1)
        if self.optimizer:
            run.optimizer = nnx.Optimizer(model, optax.adam(0.25, eps=0.01), wrt=nnx.Param)
        return run

    def step(self, run: Any) -> Any:
        """What comes next depends on all that the run holds."""
        if self.optimizer:
            optimizer_step(run.optimizer, run.model, nnx.state(run.model, nnx.Param))
        draw = jax.random.uniform(run.rngs.dropout()) if self.streams else 1
        write(run.model.total, read(run.model.total) + draw)
        write(run.model.weight, 2 * read(run.model.weight))
        return run


def through_disk(saved: Any, target: Any = None, *, managed: bool = False) -> Any:
    """`managed` keeps numbered steps, as a training loop does."""
    import orbax.checkpoint as ocp  # here, since the import takes a second

    with TemporaryDirectory() as folder:
        if managed:
            with ocp.CheckpointManager(folder) as manager:
                manager.save(7, args=ocp.args.StandardSave(saved))
                manager.wait_until_finished()
                return manager.restore(7, args=ocp.args.StandardRestore(target))
        with ocp.StandardCheckpointer() as checkpointer:
            checkpointer.save(Path(folder, "state"), saved)
            checkpointer.wait_until_finished()
            return checkpointer.restore(Path(folder, "state"), target)
