"""Edits of a module, each with the edit that undoes it."""

from collections.abc import Callable
from typing import Any

from flax import nnx

from nnx_verify.flax_api import data, module_list, set_metadata
from nnx_verify.models.arrays import on_device
from nnx_verify.models.objects.mirror import Holder

Edit = Callable[[Any], object]


def editable() -> Any:
    return Holder(
        weight=nnx.Param(on_device(1)),
        child=Holder(weight=nnx.Param(on_device(2))),
        dropout=nnx.Dropout(0.5),
        items=module_list([nnx.Param(on_device(3))]),
        size=4,
    )


def added(make: Callable[[Any], Any]) -> tuple[Edit, Edit]:
    return lambda model: setattr(model, "new", make(model)), lambda model: delattr(model, "new")


def popping(kind: str) -> Edit:
    return lambda model: nnx.pop(model, getattr(nnx, kind))


INVERSES: dict[str, tuple[Edit, Edit]] = {
    "add a Variable": added(lambda _: nnx.Cache(on_device(5))),
    "add a module": added(lambda _: Holder(weight=nnx.Param(on_device(5)))),
    "add a static value": added(lambda _: "text"),
    "add a list": added(lambda _: data([nnx.Cache(on_device(5))])),
    "add a tie": added(lambda model: model.child.weight),
    "add and pop": (added(lambda _: nnx.Cache(on_device(5)))[0], popping("Cache")),
    "sow and pop": (
        lambda m: m.sow(nnx.Intermediate, "new", on_device(5)),
        popping("Intermediate"),
    ),
    "sow below and pop": (
        lambda model: model.child.sow(nnx.Intermediate, "new", on_device(5)),
        popping("Intermediate"),
    ),
    "perturb and pop": (lambda model: model.perturb("new", on_device(5)), popping("Perturbation")),
    "delete": (
        lambda model: delattr(model, "weight"),
        lambda model: setattr(model, "weight", nnx.Param(on_device(1))),
    ),
    "change a static value": (lambda m: setattr(m, "size", 5), lambda m: setattr(m, "size", 4)),
    "append": (lambda m: m.items.append(nnx.Param(on_device(5))), lambda m: m.items.pop()),
    "insert": (lambda m: m.items.insert(0, nnx.Param(on_device(5))), lambda m: m.items.pop(0)),
    "annotate": (
        lambda model: set_metadata(model.weight, note="new"),
        lambda model: model.weight.del_metadata("note"),
    ),
    "eval": (lambda model: model.eval(), lambda model: model.train()),
}
