"""The arrays in any value, each as a few numbers. Nothing is compiled, kept or traced."""

import dataclasses
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice
from typing import Any
from zlib import crc32

import jax
import numpy as np
from flax import nnx

from nnx_verify.flax_api import attributes, is_object, is_variable, read_raw, variable_type
from nnx_verify.recording.plan import RANDOM, Fingerprint, Summary

SUMS, MOST_ENTRIES, MOST_ITEMS = 4, 2**14, 1000


def parts_of(x: Any) -> Any:
    if is_object(x):
        return attributes(x).items()
    if isinstance(x, Mapping):
        return x.items()
    if isinstance(x, list | tuple):
        return enumerate(x)
    is_record = dataclasses.is_dataclass(x) and not isinstance(x, type | nnx.GraphDef)
    return getattr(x, "__dict__", {}).items() if is_record else ()


def leaves(x: Any, path: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, Any]]:
    """Each Variable and array by its path. A shared object counts once."""
    seen = set() if seen is None else seen
    if isinstance(x, jax.Array | np.ndarray | np.generic) or is_variable(x):
        yield path, x
    elif id(x) not in seen:
        seen.update([id(x)] if is_object(x) or type(x) in (list, dict) else [])
        for name, part in islice(parts_of(x), MOST_ITEMS):
            yield from leaves(part, f"{path}/{name}".lstrip("/"), seen)


def variables_in(x: Any) -> dict[str, Any]:
    return {path: leaf for path, leaf in leaves(x) if is_variable(leaf)}


def on_host(x: Any) -> np.ndarray | None:
    x = getattr(x, "_base_array", x)  # of a key
    if isinstance(x, jax.Array):
        if isinstance(x, jax.core.Tracer) or x.is_deleted() or not x.is_fully_addressable:
            return None
        if [device.platform for device in x.devices()] != ["cpu"] or x.dtype.isbuiltin != 1:
            x = jax.device_put(x, may_alias=False)  # it would hold on to its copy on the host
    return np.asarray(x)


@cache
def weights() -> np.ndarray:
    return np.random.RandomState(0).uniform(-1.7, 1.7, (MOST_ENTRIES, SUMS))


def fingerprint(x: Any, *, traced: bool = False) -> Fingerprint:
    kind = "int" if "int" in str(x.dtype) else str(x.dtype)
    kind = f"{kind}{list(x.shape)}"
    if traced or (host := on_host(x)) is None or host.dtype.kind in "OSUMm" or host.dtype.names:
        return [kind]
    sample = host.flat[:: host.size // MOST_ENTRIES + 1 | 1]
    numbers = (sample.real + sample.imag if np.iscomplexobj(sample) else sample).astype(float)
    # A mask of -1e9 must not drown the other entries.
    numbers = np.arcsinh(np.nan_to_num(numbers, nan=7e30, posinf=1e30, neginf=-1e30))
    numbers /= max(len(numbers), 1) ** 0.5
    sums = np.einsum("i,ij", numbers, weights()[: len(numbers)])
    return [kind, float(np.sqrt(np.sum(numbers**2))), *sums.tolist()]


def summary(found: Mapping[str, Any], *, traced: bool = False) -> Summary:
    """The fingerprints of some leaves."""
    prints: Summary = {}
    streams: set[bytes] = set()
    for path, leaf in found.items():
        is_stream = is_variable(leaf) and issubclass(variable_type(leaf), nnx.RngState)
        for inner, x in leaves(read_raw(leaf), path) if is_variable(leaf) else [(path, leaf)]:
            if is_variable(x):
                continue
            if not is_stream:
                prints[inner] = fingerprint(x, traced=traced)
            elif not traced and (host := on_host(x)) is not None:
                streams.add(host.tobytes())
    return prints | ({RANDOM: [f"{crc32(b''.join(sorted(streams))):x}"]} if streams else {})


def keys_drawn(found: Mapping[str, Any]) -> int:
    counts = {id(x): x for x in found.values() if isinstance(x, nnx.RngCount)}
    hosts = (on_host(read_raw(count)) for count in counts.values())
    return sum(int(host.sum()) for host in hosts if host is not None)
