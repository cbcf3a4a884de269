"""Where Flax keeps sharding annotations, and when it acts on them."""

import jax.numpy as jnp
from flax import nnx

from nnx_verify.engine.observation import outcome
from nnx_verify.flax_api import metadata, read, sharding_key, use_mesh
from nnx_verify.models.arrays import noise, on_device
from nnx_verify.models.transforms.meshes import grid
from nnx_verify.plugin.declarations import observation

SPELLINGS = ["sharding", "sharding_names", "out_sharding"]


@observation(SPELLINGS, impact="silent")
def test_sharding_metadata_key(spelling: str) -> dict[str, object]:
    """The metadata key that holds sharding names, for each keyword that has given them."""
    with use_mesh(grid()):
        param = nnx.Param(jnp.ones(4), **{spelling: ("rows",)})
    return {
        "stored under": sorted(metadata(param)),
        "reads back": outcome(lambda: getattr(param, spelling) == ("rows",)),
    }


@observation(impact="silent")
def test_with_partitioning_metadata() -> dict[str, object]:
    """The metadata that `with_partitioning` gives a Variable."""
    with use_mesh(grid()):
        param = nnx.Param(nnx.with_partitioning(jnp.ones, ("rows",))(4))
    return {name: str(value) for name, value in metadata(param).items()}


@observation(impact="loud")
def test_annotation_without_a_mesh() -> dict[str, object]:
    """Whether a Variable with sharding names can be made while no mesh is set."""
    names = {sharding_key(): ("rows",)}
    return {"result": outcome(lambda: read(nnx.Param(on_device(noise((4,))), **names)).shape)}


@observation(impact="silent")
def test_eager_sharding_by_default() -> dict[str, object]:
    """Whether a Variable with sharding names is placed on the current mesh as it is made."""
    with use_mesh(grid()):
        param = nnx.Param(nnx.with_partitioning(jnp.ones, ("rows",))(4))
    return {"placed": "rows" in getattr(read(param).sharding, "spec", ())}


@observation(impact="loud")
def test_annotating_an_array_from_outside_the_mesh() -> dict[str, object]:
    """Whether an array made before the mesh was set can be given sharding names."""
    array = on_device(noise((4,)))
    with use_mesh(grid()):
        return {"shape": read(nnx.Param(array, **{sharding_key(): ("rows",)})).shape}
