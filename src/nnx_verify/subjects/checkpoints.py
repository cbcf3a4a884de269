"""Checkpoints: a State's arrays by path, kept by Orbax or in files that any release can read."""

import json
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.assertions import contrast, reject
from nnx_verify.flax_api import is_variable, read_raw
from nnx_verify.snapshots import is_key, on_host, path_text
from nnx_verify.subjects.contents import frozen, is_numeric, signature
from nnx_verify.subjects.values import placed_like


def by_path(state: Any) -> dict[str, Any]:
    """A State's arrays, in the order of its pytree leaves."""
    found = {}
    for path, x in jax.tree_util.tree_leaves_with_path(state, is_leaf=is_variable):
        where = path_text(tuple(getattr(entry, "key", entry) for entry in path))
        for inner, value in jax.tree_util.tree_leaves_with_path(
            read_raw(x) if is_variable(x) else x
        ):
            found[where + jax.tree_util.keystr(inner)] = value
    return found


def stored_state(model: Any) -> dict[str, Any]:
    """What a checkpoint of this model holds. Sown values are results, and are left out."""
    return by_path(nnx.state(model, nnx.Not(nnx.Intermediate)))


def require_arrays(arrays: Mapping[str, Any]) -> None:
    reject({p: f"{signature(x)} is no array" for p, x in arrays.items() if not is_numeric(x)})


def through_orbax(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """What Orbax reads back after it has written these arrays. A key goes as its bits."""
    import orbax.checkpoint as ocp  # slow to import

    require_arrays(arrays)
    # It refuses an empty tree and an empty array. Of large arrays, one of each kind will do.
    kinds = {signature(x) if np.size(x) > 2**16 else p: p for p, x in arrays.items() if np.size(x)}
    filled = {path: on_host(frozen(arrays[path])) for path in kinds.values()}
    if not filled:
        return dict(arrays)
    with TemporaryDirectory() as folder, ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(Path(folder, "state"), list(filled.values()))
        checkpointer.wait_until_finished()
        read = checkpointer.restore(Path(folder, "state"), list(filled.values()))
    return {**arrays, **dict(zip(filled, read, strict=True))}


def save_arrays(folder: Path, arrays: Mapping[str, Any]) -> None:
    require_arrays(arrays)
    folder.mkdir(parents=True, exist_ok=True)
    index = {}
    for number, (path, x) in enumerate(arrays.items()):
        array = on_host(frozen(x))
        array.tofile(folder / str(number))
        index[path] = [number, signature(x), array.dtype.name, array.shape]
    (folder / "index.json").write_text(json.dumps(index), "utf-8")


def load_arrays(folder: Path) -> dict[str, np.ndarray]:
    index = json.loads((folder / "index.json").read_text("utf-8"))
    return {
        path: np.fromfile(folder / str(number), dtype).reshape(shape)
        for path, (number, _, dtype, shape) in index.items()
    }


def restored(saved: dict[str, Any], model: Any) -> Any:
    """A model, real or abstract, with the saved state in place of its own. No path may differ."""
    graphdef, state, sown = nnx.split(model, nnx.Not(nnx.Intermediate), ...)
    wanted = by_path(state)
    problems = dict.fromkeys(saved, "saved, but the model has no such path")
    for path, x in wanted.items():
        if problems.pop(path, None) is None:
            problems[path] = "the model needs it, but it was not saved"
        elif (shape := np.shape(saved[path])[: -1 if is_key(x) else None]) != np.shape(x):
            problems[path] = contrast("the saved shape", shape, np.shape(x))
    reject(problems, "on restoring")
    values = [revived(saved.pop(path), like) for path, like in wanted.items()]
    return nnx.merge(graphdef, jax.tree.unflatten(jax.tree.structure(state), values), sown)


def revived(saved: np.ndarray, like: Any) -> Any:
    if is_key(like):
        return jax.random.wrap_key_data(saved, impl=like.dtype._impl)
    if isinstance(like, int | float | complex):
        return saved.item()
    return saved if isinstance(like, np.ndarray) else placed_like(like, saved)
