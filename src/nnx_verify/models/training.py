"""Models to train, each with a twin made of plain arrays."""

from dataclasses import dataclass
from typing import Any

import jax
import optax
from flax import nnx

from nnx_verify.flax_api import data, is_variable, module_list, read, write
from nnx_verify.models.arrays import noise, on_device
from nnx_verify.models.optax_rules import optax_rule
from nnx_verify.snapshots import leaves

Arrays = dict[str, Any]


@dataclass(frozen=True)
class TrainedWeight:
    kind: str = "Param"  # Param, LoRAParam or BatchStat
    place: str = "root"  # root, child, items (a list) or lookup (a dict)
    tag: str | None = None
    tied: bool = False
    dtype: str = "float32"


class Shelf(nnx.Module):
    """Holds whatever is put on it."""


@dataclass(frozen=True)
class Trainee:
    """A model whose weights are called p0, p1 and so on, wherever they sit."""

    weights: tuple[TrainedWeight, ...] = (TrainedWeight(),)
    wrt: str = "Param"

    def arrays(self, seed: int = 0) -> Arrays:
        return {
            f"p{index}": on_device(noise((3,), 100 * seed + index), weight.dtype)
            for index, weight in enumerate(self.weights)
        }

    def build(self, seed: int = 0) -> Any:
        shelves = {place: Shelf() for place in ("root", "child", "items", "lookup", "tied")}
        for weight, (name, array) in zip(self.weights, self.arrays(seed).items(), strict=True):
            variable = getattr(nnx, weight.kind)(array, **{"tag": weight.tag} if weight.tag else {})
            for place in (weight.place, "tied") if weight.tied else (weight.place,):
                setattr(shelves[place], name, variable)
        model = shelves["root"]
        model.child, model.tied = shelves["child"], shelves["tied"]
        model.items = module_list([Shelf(), shelves["items"]])
        model.lookup = data({"key": shelves["lookup"]})
        return model

    def filter(self) -> Any:
        return {
            "Param": nnx.Param,
            "LoRAParam": nnx.LoRAParam,
            "not LoRAParam": nnx.All(nnx.Param, nnx.Not(nnx.LoRAParam)),
            "two types": (nnx.LoRAParam, nnx.BatchStat),
            "in child": nnx.PathContains("child"),
            "tagged": "tuned",
        }[self.wrt]

    def selects(self, weight: TrainedWeight) -> bool:
        return {
            "Param": weight.kind != "BatchStat",
            "LoRAParam": weight.kind == "LoRAParam",
            "not LoRAParam": weight.kind == "Param",
            "two types": weight.kind != "Param",
            "in child": weight.place == "child",
            "tagged": weight.tag == "tuned",
        }[self.wrt]

    def selected(self, seed: int = 0) -> Arrays:
        """The arrays that the filter should pick."""
        named = zip(self.weights, self.arrays(seed).items(), strict=True)
        return {name: array for weight, (name, array) in named if self.selects(weight)}

    def grads(self, seed: int) -> Any:
        """`selected(seed)` in the form that `nnx.grad` gives."""
        return nnx.state(self.build(seed), self.filter())

    def holding(self, arrays: Arrays) -> Any:
        """A fresh model in which these arrays have replaced their namesakes."""
        model = self.build()
        for path, variable in leaves(model):
            write(variable, arrays.get(path[-1], read(variable)))
        return model


def by_weight(tree: Any) -> dict[str, list[Any]]:
    """The arrays in an optimizer's state or updates, under the weight that each belongs to."""
    found: dict[str, list[Any]] = {}
    for path, leaf in leaves(tree):
        name = path[-1] if str(path[-1])[1:].isdigit() else "shared"
        for array in jax.tree.leaves(read(leaf) if is_variable(leaf) else leaf):
            found.setdefault(name, []).append(array)
    return found


def steered_rule() -> Any:
    """A rule with extra arguments, as line searches have: a number and a tree like the weights."""

    def update(grads: Any, state: Any, params: Any, *, rate: float, drift: Any) -> Any:
        return jax.tree.map(lambda g, d: rate * g + d, grads, drift), state

    return optax.GradientTransformationExtraArgs(lambda _: optax.EmptyState(), update)


def train_plainly(trainee: Trainee, rule: str, steps: int) -> tuple[Arrays, Any]:
    """The weights and state after steps 1, 2, ... of Optax alone, with no NNX."""
    tx, params = optax_rule(rule), trainee.selected()
    state = tx.init(params)
    for step in range(1, steps + 1):
        updates, state = tx.update(trainee.selected(step), state, params)
        params = optax.apply_updates(params, updates)
    return params, state
