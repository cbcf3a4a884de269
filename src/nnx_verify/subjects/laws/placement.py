"""Laws about a model that is sharded over a mesh."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax.sharding import Mesh, NamedSharding

from nnx_verify.assertions import NothingToCheck, contrast, reject
from nnx_verify.flax_api import metadata, read_raw, sharding_key, use_mesh
from nnx_verify.snapshots import is_key, on_host
from nnx_verify.subjects.builds import filled
from nnx_verify.subjects.calls import EagerCalls
from nnx_verify.subjects.contents import variables
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.values import placed_like


def require_devices(mesh: Any) -> None:
    if mesh.size < 2:
        raise NothingToCheck("the mesh has one device.")


def sharded_equals_unsharded(specimen: Specimen) -> None:
    """Over its mesh, the model returns what it does with the same weights on one device."""
    mesh = specimen.subject.mesh
    require_devices(mesh)
    types = (
        {"axis_types": mesh.axis_types} if isinstance(getattr(mesh, "axis_types", 0), tuple) else {}
    )
    single = Mesh(
        mesh.devices.reshape(-1)[:1].reshape([1] * mesh.devices.ndim), mesh.axis_names, **types
    )
    got = {
        path: on_host(x) for path, x in specimen.jitted(specimen.fresh(), specimen.arrays).items()
    }
    weights = jax.tree.map(on_host, specimen.builds.weights)
    device = jax.sharding.SingleDeviceSharding(single.devices.flat[0])
    arrays = [jax.device_put(x, device) for x in specimen.arrays]
    with use_mesh(single):
        alone = Specimen(
            replace(specimen.subject, mesh=single), specimen.arguments(arrays), specimen.seed
        )

        def make() -> Any:
            model = alone.builds.initial()
            own = {path: read_raw(x) for path, x in variables(model, nnx.Param).items()}
            return filled(
                model,
                {path: jax.tree.map(placed_like, x, weights[path]) for path, x in own.items()},
            )

        calls = EagerCalls(alone.subject, make, alone.run, [alone.arrays])
        calls.assert_outputs(0, got, "over the mesh", reordered=True)


def arrays_lie_as_annotated(specimen: Specimen) -> None:
    """Each annotated Variable is split as its annotation says, as built and after a jitted call."""
    mesh, model = specimen.subject.mesh, specimen.builds.new()
    require_devices(mesh)
    annotated = [path for path, x in variables(model).items() if metadata(x).get(sharding_key())]
    if not annotated:
        raise NothingToCheck("no Variable has a sharding annotation.")
    for when in ("as built", "after a jitted call"):
        problems = {}
        for path, variable in variables(model).items():
            x = read_raw(variable)
            if path in annotated and isinstance(x, jax.Array | np.ndarray) and not is_key(x):
                (spec,) = jax.tree.leaves(nnx.get_partition_spec(nnx.State({"x": variable})))
                lies = getattr(x, "sharding", None)
                names = metadata(variable)[sharding_key()]
                if len(names) != x.ndim and isinstance(names, tuple):
                    problems[path] = (
                        f"its annotation {names} does not name each of its {x.ndim} axes"
                    )
                elif any(spec) and not (
                    lies and lies.is_equivalent_to(NamedSharding(mesh, spec), x.ndim)
                ):
                    problems[path] = contrast(
                        "the sharding", getattr(lies, "spec", "one device"), spec
                    )
                elif lies and not any(spec) and not lies.is_fully_replicated:
                    problems[path] = contrast("the sharding", lies.spec, spec)
        reject(problems, when)
        specimen.jitted(model, specimen.arrays)
