"""One step of work, repeated along an axis by `vmap`, `pmap` or `scan`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from flax import nnx

from nnx_verify.flax_api import read, write
from nnx_verify.models.arrays import on_device
from nnx_verify.models.transforms.meshes import devices
from nnx_verify.models.transforms.prefixes import by_type
from nnx_verify.models.transforms.programs import ModuleWith
from nnx_verify.models.transforms.styles import Style
from nnx_verify.snapshots import values

Axis = int | str | None  # an index, None for "the same at every step", or scan's "carry"
WIDTH = 3


@dataclass(frozen=True)
class MappedStep:
    transform: str
    style: Style = Style()  # noqa: RUF009
    weight: Axis = 0  # of a Param that the step reads
    total: Axis = 0  # of a BatchStat that it writes
    x: Axis = 0
    out: int = 0
    made: int | None = None  # the axis of a new module's Param, if the step returns one
    carry: str = "none"  # scan also threads an "array" or a "module" through the steps
    carry_at: int = 0  # its place among the arguments and, as far as they go, the results
    reverse: bool = False

    @property
    def steps(self) -> int:
        return min(2, len(devices())) if self.transform == "pmap" else 2

    @property
    def writes_total(self) -> bool:
        """With graph updates, scan takes what it broadcasts for a constant."""
        return not (self.transform == "scan" and self.total is None and self.style.updates)

    def start(self) -> dict[str, np.ndarray]:
        """Small whole numbers, on which float32 is exact. No two steps see the same ones."""
        axes = {"weight": self.weight, "total": self.total, "x": self.x, "carry": None}
        found = {}
        for offset, (name, axis) in enumerate(axes.items()):
            rows = np.arange(self.steps * WIDTH, dtype=np.float32).reshape(-1, WIDTH) + offset
            found[name] = np.moveaxis(rows, 0, axis) if isinstance(axis, int) else rows[0]
        return found

    def step(self, model: Any, x: Any, carry: Any = None) -> tuple[Any, ...]:
        """`reference.transforms.python_loop` says the same in NumPy."""
        y = read(model.weight) * x
        shared = self.total is None  # then it must come out the same for every step
        if self.writes_total:
            write(model.total, 2 * read(model.total) + (1 if shared else y))
        if self.carry == "module":
            write(carry.held, 3 * read(carry.held) + y)
        elif self.carry == "array":
            carry = 3 * carry + y
        made = [] if self.made is None else [ModuleWith(new=nnx.Param(-y), stat=nnx.BatchStat(y))]
        return self.with_carry((y, *made), carry)

    def with_carry(self, items: tuple[Any, ...], carry: Any) -> tuple[Any, ...]:
        if self.carry == "none":
            return items
        return (*items[: self.carry_at], carry, *items[self.carry_at :])

    def axes(self, model: Any) -> dict[str, Any]:
        total = nnx.Carry if self.total == "carry" else self.total
        choices = {nnx.Param: self.weight, nnx.BatchStat: total}
        in_axes = by_type(self.style, model, choices, nnx.StateAxes), self.x
        out_axes: tuple[Any, ...] = (self.out,)
        if self.made is not None:
            example = ModuleWith(new=nnx.Param(on_device(0)), stat=nnx.BatchStat(on_device(0)))
            choices = {nnx.Param: self.made, nnx.BatchStat: self.out}
            out_axes += (by_type(self.style, example, choices, nnx.StateAxes),)
        return {
            "in_axes": self.with_carry(in_axes, nnx.Carry),
            "out_axes": self.with_carry(out_axes, nnx.Carry),
        }

    def transformed(self) -> dict[str, Any]:
        start = {name: on_device(array) for name, array in self.start().items()}
        model = ModuleWith(weight=nnx.Param(start["weight"]), total=nnx.BatchStat(start["total"]))
        carry = (
            ModuleWith(held=nnx.Cache(start["carry"])) if self.carry == "module" else start["carry"]
        )

        def step(*args: Any) -> tuple[Any, ...]:
            rest = list(args)
            carried = None if self.carry == "none" else rest.pop(self.carry_at)
            return self.step(rest[0], rest[1], carried)

        with self.style.defaults():
            options = self.axes(model)
            if not any(isinstance(axis, int) for axis in (self.weight, self.total, self.x)):
                options["length" if self.transform == "scan" else "axis_size"] = self.steps
            if self.reverse:
                options["reverse"] = True
            lifted = self.style.apply(getattr(nnx, self.transform), step, **options)
            outs = list(lifted(*self.with_carry((model, start["x"]), carry)))
        found = {"weight": read(model.weight), "total": read(model.total)}
        if self.carry != "none":
            (found["carry"],) = values(outs.pop(min(self.carry_at, len(outs) - 1))).values()
        if self.carry == "module":
            found["the caller's carry"] = read(carry.held)
        if self.made is not None:
            found |= {"new": read(outs[1].new), "stat": read(outs[1].stat)}
        return found | {"y": outs[0]}
