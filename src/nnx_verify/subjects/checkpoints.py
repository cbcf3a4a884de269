"""A checkpoint that any release can read: the arrays of a State, by path."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx

from nnx_verify.flax_api import is_variable, read_raw
from nnx_verify.subjects.agreement import contrast, on_host, reject, signature
from nnx_verify.subjects.contents import is_key, is_numeric, path_text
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


def save_arrays(folder: Path, arrays: Mapping[str, Any]) -> None:
    reject({p: f"{signature(x)} is no array" for p, x in arrays.items() if not is_numeric(x)})
    folder.mkdir(parents=True, exist_ok=True)
    index = {}
    for number, (path, x) in enumerate(arrays.items()):
        array = on_host(x)
        array.tofile(folder / str(number))
        index[path] = [number, signature(x), array.dtype.name, array.shape]
    (folder / "index.json").write_text(json.dumps(index), "utf-8")


def saved_signatures(folder: Path) -> dict[str, str]:
    index = json.loads((folder / "index.json").read_text("utf-8"))
    return {path: entry[1] for path, entry in index.items()}


def load_arrays(folder: Path) -> dict[str, np.ndarray]:
    index = json.loads((folder / "index.json").read_text("utf-8"))
    return {
        path: np.fromfile(folder / str(number), dtype).reshape(shape)
        for path, (number, _, dtype, shape) in index.items()
    }


def restored(folder: Path, model: Any) -> Any:
    """A model, real or abstract, with the saved state in place of its own. No path may differ."""
    graphdef, state, sown = nnx.split(model, nnx.Not(nnx.Intermediate), ...)
    wanted, saved = by_path(state), saved_signatures(folder)
    problems = dict.fromkeys(saved, "saved, but the model has no such path")
    for path, x in wanted.items():
        if problems.pop(path, None) is None:
            problems[path] = "the model needs it, but it was not saved"
        elif (shape := signature(x).partition("[")[2]) != saved[path].partition("[")[2]:
            problems[path] = contrast("the saved shape", saved[path], f"[{shape}")
    reject(problems, "on restoring")
    arrays = load_arrays(folder)
    values = [revived(arrays.pop(path), like) for path, like in wanted.items()]
    return nnx.merge(graphdef, jax.tree.unflatten(jax.tree.structure(state), values), sown)


def revived(saved: np.ndarray, like: Any) -> Any:
    if is_key(like):
        return jax.random.wrap_key_data(saved, impl=like.dtype._impl)
    if isinstance(like, int | float | complex):
        return saved.item()
    return saved if isinstance(like, np.ndarray) else placed_like(like, saved)
