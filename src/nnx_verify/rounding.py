"""How far rounding can move each entry of a result, measured by disturbing each operation.

No input and no weight is touched, so masks, tokens and positions stay what they are.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from nnx_verify.assertions import CannotTell, Near, differences
from nnx_verify.dataflow import Operation
from nnx_verify.snapshots import is_inexact, on_host

# Each sample disturbs every operation by a few times its rounding error. The allowance is MARGIN
# times the furthest that an entry moves. Flips are rare, so finding them takes rougher samples.
SAMPLES, ROUGH_SAMPLES, ROUGHNESS, MARGIN = 24, 16, 3, 1.5
CAP = 1 / 8  # no more of an entry's size, or of an array's integers, is ever put down to rounding

MOVES = {"broadcast_in_dim", "concatenate", "copy", "copy_p", "device_put", "dynamic_slice",
         "dynamic_update_slice", "gather", "name", "pad", "reshape", "reshard", "rev", "scatter",
         "select_n", "sharding_constraint", "slice", "split", "squeeze", "stack", "stop_gradient",
         "tile", "transpose", "unstack"}  # fmt: skip
EXACT = MOVES | {"abs", "bitcast_convert_type", "ceil", "clamp", "complex", "conj", "cummax",
                 "cummin", "floor", "imag", "iota", "max", "min", "neg", "nextafter", "real",
                 "reduce_max", "reduce_min", "reduce_window_max", "reduce_window_min", "round",
                 "sign", "sort", "top_k"}  # fmt: skip
SUMS = {"conv_general_dilated", "cumsum", "dot_general", "reduce_sum", "reduce_window_sum",
        "scatter-add", "scatter_add"}  # fmt: skip
# These round many times inside, so a small entry takes on the error of its neighbours.
MIXES = {"cholesky", "cumlogsumexp", "cumprod", "custom_linear_solve", "custom_vmap_call", "eigh",
         "ffi_call", "fft", "lu", "pallas_call", "qr", "ragged_dot_general", "reduce_prod",
         "shard_map", "svd", "triangular_solve"}  # fmt: skip
DECISIONS = {"argmax", "argmin", "ceil", "floor", "round", "sign", "sort", "top_k"}

Values = Mapping[str, Any]
Compute = Callable[[Operation, list[Any]], list[Any]]


def epsilon(dtype: Any) -> float:
    return float(jnp.finfo(dtype).eps)


def computable(x: Any) -> np.ndarray:
    """An array in a type that NumPy computes with quickly."""
    x = np.asarray(on_host(x))
    return x.astype(np.float32) if is_inexact(x) and x.itemsize < 4 else x


def typical(x: np.ndarray) -> float:
    sizes = np.abs(x[np.isfinite(x) & (x != 0)])
    return float(np.median(sizes)) if sizes.size else 0.0


def is_discrete(x: np.ndarray) -> bool:
    """Whether an array holds whole numbers alone, as masks, counts and positions do."""
    flat = computable(x).reshape(-1)
    return all(np.array_equal(part, np.rint(part)) for part in (flat[:16], flat))


class Disturbance:
    """One run in which each operation's result moves by about its rounding error."""

    def __init__(self, seed: int, roughness: int, terms: dict[object, np.ndarray]) -> None:
        """`terms` keeps the size of each sum's terms between runs: it costs more than the sum."""
        self.seed, self.roughness, self.terms = seed, roughness, terms
        self.visits: Counter[int] = Counter()

    def __call__(self, operation: Operation, arguments: list[Any]) -> list[Any]:
        self.visits[id(operation.equation)] += 1
        return [
            self.moved(y, self.error_of(operation, arguments, y))
            if operation.name not in EXACT and is_inexact(y) and is_rounded(operation, arguments, y)
            else y
            for y in operation.apply(arguments)
        ]

    def moved(self, x: np.ndarray, error: np.ndarray) -> np.ndarray:
        return (computable(x) + self.roughness * error * scatter(x, self.seed)).astype(x.dtype)

    def error_of(self, operation: Operation, arguments: list[Any], result: np.ndarray) -> Any:
        size = np.abs(computable(result))
        size = np.where(np.isfinite(size), size, 0)
        step = epsilon(result.dtype)
        # A narrow type rounds once, at the end. Float32 also approximates functions such as exp.
        error = (1.5 if result.itemsize < 4 else 4) * step * size
        if operation.name in MIXES:
            return 4 * (error + 4 * step * typical(size))
        if operation.name in SUMS:
            count = max(max(x.shape, default=1) for x in arguments)
            is_narrow_inside = "reduce" in operation.name or "cum" in operation.name
            total = 2 * self.size_of_terms(operation, arguments) + count**0.5 * size
            error += (step if is_narrow_inside else min(step, 2**-23)) * total
        return error

    def size_of_terms(self, operation: Operation, arguments: list[Any]) -> np.ndarray:
        key = id(operation.equation), self.visits[id(operation.equation)]
        if key not in self.terms:
            (terms,) = operation.apply([np.abs(x) if is_inexact(x) else x for x in arguments])
            self.terms[key] = np.nan_to_num(np.abs(computable(terms)), posinf=0)
        return self.terms[key]


def is_rounded(operation: Operation, arguments: list[Any], result: np.ndarray) -> bool:
    if operation.name == "convert_element_type" and arguments[0].itemsize <= result.itemsize:
        return False
    return not is_discrete(result) or not all(is_discrete(x) for x in arguments if is_inexact(x))


def scatter(x: np.ndarray, seed: int) -> np.ndarray:
    """Numbers from -1 to 1. Equal entries round alike, so they get the same one."""
    salt = np.uint32(seed * 0x9E3779B9 % 2**32)
    bits = np.array(x.real, np.float32, ndmin=1).view(np.uint32) + salt
    for multiplier in (0x85EBCA6B, 0xC2B2AE35):
        bits ^= bits >> 15
        bits *= np.uint32(multiplier)
    unit = bits.view(np.int32).reshape(x.shape) * np.float32(2**-31)
    if x.dtype.kind == "c":
        return unit + 1j * (bits << 16).view(np.int32).reshape(x.shape) / 2**31
    return unit


class Rounding:
    """The allowance of each entry of a computation's results. It takes samples as it needs them."""

    def __init__(self, evaluate: Callable[[Compute], Values], decides: bool) -> None:
        """`decides`: it has an argmax or the like, where rounding can make a float jump."""
        self.evaluate, self.decides = evaluate, decides
        self.undisturbed = evaluate(Operation.apply)
        self.samples = 0
        self.terms: dict[object, np.ndarray] = {}
        self.reach: dict[str, Any] = {}  # how far each entry has moved
        self.rough_reach: dict[str, Any] = {}

    def sample(self) -> None:
        self.samples += 1
        is_rough = self.samples > SAMPLES
        compute = Disturbance(self.samples, ROUGHNESS if is_rough else 1, self.terms)
        with np.errstate(all="ignore"):
            for path, x in self.evaluate(compute).items():
                if x is not (still := self.undisturbed[path]):
                    x, still = computable(x), computable(still)
                    moved = np.abs(x - still) if is_inexact(x) else np.where(x != still, np.inf, 0)
                    reach = self.rough_reach if is_rough and is_inexact(x) else self.reach
                    reach[path] = np.fmax(reach.get(path, 0), moved)

    def allowance(self, path: str, like: Any, rough: bool = False) -> np.ndarray:
        reach = np.fmax(self.reach.get(path, 0), self.rough_reach.get(path, 0) if rough else 0)
        return np.broadcast_to(
            MARGIN * reach if np.shape(reach) == np.shape(like) else 0, np.shape(like)
        )

    def near(self, got: Values, expected: Values) -> dict[str, Near]:
        """What was expected, with as much allowance as `got` needs and rounding explains."""

        def near(path: str, rough: bool = False) -> Near:
            return Near(expected[path], self.allowance(path, expected[path], rough))

        def unexplained(paths: list[str], rough: bool = False) -> list[str]:
            return [path for path in paths if differences(got[path], near(path, rough), (0, 0))]

        paths = unexplained(list(expected))
        while paths and self.samples < SAMPLES:
            self.sample()
            paths = unexplained(paths)
        may_flip = self.decides or not any(is_inexact(expected[path]) for path in paths)
        while may_flip and unexplained(paths, True) and self.samples < SAMPLES + ROUGH_SAMPLES:
            self.sample()
        if not unexplained(paths, may_flip):
            for path in expected:
                if unexplained([path]) or exceeds_cap(got[path], expected[path]):
                    raise CannotTell(f"{path} differs, but rounding alone can move it as far.")
        return {path: near(path) for path in expected}


def exceeds_cap(got: Any, expected: Any) -> bool:
    one, other = computable(got), computable(expected)
    if not is_inexact(other):
        return bool(np.mean(one != other) > CAP)
    # A sum that cancels is nothing but rounding, and has no size to go by.
    floor = max(epsilon(expected.dtype), 1e-5)
    return bool(
        differences(one, Near(other, CAP * (np.abs(other) + typical(other)) + floor), (0, 0))
    )


def unmeasured(expected: Any) -> Near:
    """Where a call cannot be traced: a few roundings of each entry, and of a small one."""
    x = np.abs(computable(expected))
    if not is_inexact(x):
        return Near(expected, 0)
    sizes = x[np.isfinite(x) & (x != 0)]
    step = epsilon(expected.dtype) * (4 if expected.dtype.itemsize < 4 else 128)
    return Near(
        expected,
        step * (np.nan_to_num(x, posinf=0) + (np.quantile(sizes, 0.25) if sizes.size else 0)),
    )
