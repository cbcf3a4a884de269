"""A training run goes through Orbax on disk, in the ways that the guides show."""

from dataclasses import replace
from typing import Any

from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same
from nnx_verify.flax_api import read, replace_by_pure_dict, to_pure_dict
from nnx_verify.models.arrays import noise
from nnx_verify.models.placement import Placement
from nnx_verify.models.saving import SavedRun, through_disk
from nnx_verify.models.transforms.programs import ModuleWith
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import snapshot, values
from nnx_verify.strategies.placement import BY_METADATA, placements

# Each trip to the disk is slow, so each holds everything at once.
FULL_RUNS = st.sampled_from(
    [SavedRun(True, True, True, 12, dtype) for dtype in ("bfloat16", "float16", "float32")]
)
SQUARE = noise((4, 4))


def restored(way: str, saved: SavedRun, state: Any) -> Any:
    if way == "in place":
        run = saved.build(seed=2)
        nnx.update(run, through_disk(state, nnx.state(run), managed=True))
        return run
    graphdef, abstract = nnx.split(nnx.eval_shape(lambda: saved.build(seed=2)))
    if way == "abstract":
        return nnx.merge(graphdef, through_disk(state, abstract))
    replace_by_pure_dict(abstract, through_disk(to_pure_dict(state)))
    return nnx.merge(graphdef, abstract)


@law(FULL_RUNS, each=["in place", "abstract", "pure dict"], examples=2)
def test_a_resumed_run_goes_on_the_same(way: str, saved: SavedRun) -> None:
    """Weights in any precision, ties, indices, streams and optimizer state all come back."""
    run = saved.step(saved.build(seed=1))
    resumed = restored(way, saved, nnx.state(run))
    assert_same(snapshot(resumed), snapshot(run))
    assert_same(snapshot(saved.step(resumed)), snapshot(saved.step(run)), "after a step")


def placed(placement: Placement) -> Any:
    return ModuleWith(weight=placement.variable(nnx.Param, SQUARE))


def elsewhere(placement: Placement) -> Placement:
    return replace(placement, axes=placement.axes[::-1], transposed=True)


def pieces_by(sharding: Any) -> dict[str, str]:
    return {str(device): str(at) for device, at in sharding.devices_indices_map((4, 4)).items()}


def assert_restores_onto(placement: Placement, target: Any) -> None:
    with elsewhere(placement).context():
        state = nnx.state(placed(elsewhere(placement)))
    state = through_disk(state, target)
    assert_same(values(state), {("weight",): SQUARE})
    assert_same(pieces_by(read(state["weight"]).sharding), pieces_by(placement.sharding))


@law(placements(), examples=3)
def test_restores_onto_a_model_on_another_mesh(placement: Placement) -> None:
    """A checkpoint from one mesh takes the placement of the model that it is restored into."""
    with placement.context():
        target = nnx.state(placed(placement))
    assert_restores_onto(placement, target)


@law(placements(by=["names", "initializer", "rules", "spec"]), examples=3, needs=[BY_METADATA])
def test_restores_onto_an_abstract_model_on_another_mesh(placement: Placement) -> None:
    """A checkpoint from one mesh takes the placement that `get_abstract_model` gives."""
    _, target = nnx.get_abstract_model(lambda: placed(placement), placement.mesh)
    assert_restores_onto(placement, target)
