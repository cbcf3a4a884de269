"""The comparison itself: a sound twin passes, and an error above the stated resolution fails."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from nnx_verify import Subject, check
from nnx_verify.assertions import CannotTell, Mismatch
from nnx_verify.subjects.contents import as_contents
from nnx_verify.subjects.specimen import Specimen

# As docs/your-modules.md states it: the share of an entry, or of a usual one if that is more.
RESOLUTION = {"float32": 1e-3, "float16": 0.1, "bfloat16": 0.8}
BLOCKS = {
    "gelu": lambda x, y: x + nnx.gelu(y),
    "norm": lambda x, y: x + jax.nn.standardize(y.astype(float)).astype(y.dtype) / 2,
    "gate": lambda x, y: x * nnx.sigmoid(y) + jnp.tanh(y),
    "attention": lambda x, y: x + nnx.softmax(jnp.where(np.tri(4), y @ y.T / 64, -1e4)) @ y / 4,
}


@dataclass(frozen=True)
class Design:
    dtype: str
    blocks: tuple[str, ...]
    mask: float
    seed: int


class Net(nnx.Module):
    def __init__(self, design, rngs):
        self.design = design
        self.layers = nnx.List(
            nnx.Linear(16, 16, dtype=design.dtype, rngs=rngs) for _ in design.blocks
        )

    def __call__(self, x, keep):
        x = x.astype(self.design.dtype)
        for block, layer in zip(self.design.blocks, self.layers, strict=True):
            x = BLOCKS[block](x, layer(x))
        return x + ((1 - keep) * self.design.mask).astype(x.dtype)


def specimen_of(design):
    x = np.random.default_rng(design.seed).normal(size=(4, 16)).astype(np.float32)
    keep = np.float32(np.arange(16) < 6)
    return Specimen(Subject("net", lambda rngs: Net(design, rngs), (x, keep)), seed=design.seed)


@pytest.mark.parametrize("dtype", RESOLUTION)
@settings(max_examples=8, derandomize=True, deadline=None, phases=[Phase.generate])
@given(
    blocks=st.lists(st.sampled_from(list(BLOCKS)), min_size=1, max_size=6),
    mask=st.sampled_from([-1e4, -30.0, 0.0]),
    seed=st.integers(0, 999),
    entry=st.tuples(st.integers(0, 3), st.integers(0, 5)),
)
def test_a_twin_passes_and_one_wrong_entry_fails(dtype, blocks, mask, seed, entry):
    specimen = specimen_of(Design(dtype, tuple(blocks), mask, seed))
    twin = np.array(specimen.jitted(specimen.fresh(), specimen.arrays)["output"])
    specimen.eager.assert_outputs(0, {"output": twin}, "", reordered=True)
    sizes = abs(twin[:, :6].astype(float))
    twin[entry] += RESOLUTION[dtype] * max(sizes[entry], sizes.mean())
    with pytest.raises(Mismatch, match=rf"index \({entry[0]}, {entry[1]}\)"):
        specimen.eager.assert_outputs(0, {"output": twin}, "", reordered=True)


def test_a_deep_half_precision_model_gets_no_alarm_but_a_wrong_scale_does():
    specimen = specimen_of(Design("bfloat16", ("gelu", "norm", "attention", "gate") * 8, 0, 0))
    twin = specimen.jitted(specimen.fresh(), specimen.arrays)["output"]
    specimen.eager.assert_outputs(0, {"output": twin}, "", reordered=True)
    with pytest.raises((Mismatch, CannotTell)):
        specimen.eager.assert_outputs(0, {"output": twin * 1.25}, "", reordered=True)


def test_where_rounding_is_too_large_the_finding_says_so():
    class Chaotic(nnx.Module):
        def __call__(self, x):
            x = x * (1 + 2**-23) if isinstance(x, jax.core.Tracer) else x
            for _ in range(40):
                x = 3.9 * x * (1 - x)
            return x

    inputs = (np.linspace(0.1, 0.9, 4, dtype=np.float32),)
    (finding,) = check(Subject("chaos", lambda _: Chaotic(), inputs), only="jit_equals_eager")
    assert (finding.status, finding.detail[:11]) == ("skipped", "Cannot tell")


def test_only_the_integers_that_rounding_can_flip_are_exempt():
    class Picks(nnx.Module):
        def __call__(self, x):
            return (x * 1.1).argmax(-1)

    x = np.tile(np.float32([0.3, 0.7]), (16, 1))
    x[0] = 0.7, np.nextafter(np.float32(0.7), 1)
    calls = Specimen(Subject("picks", lambda _: Picks(), (x,))).eager
    expected = calls.results[0].outputs["output"]

    def flip(row):
        got = as_contents({"output": expected.at[row].set(1 - expected[row])})
        calls.assert_matches(0, got, as_contents({"output": expected}), "", reordered=True)

    flip(0)
    with pytest.raises(Mismatch):
        flip(1)


@pytest.mark.parametrize(("error", "status"), [(1e-7, "passed"), (1e-3, "failed")])
def test_a_call_that_cannot_be_traced_has_a_tight_allowance(error, status):
    def call(model, x):
        return model(x) if x.sum() > 0 else x

    subject = Subject(
        "concrete",
        lambda rngs: nnx.Linear(3, 3, rngs=rngs),
        (np.ones((2, 3), np.float32),),
        call,
        same_as={"scaled": lambda model, x: model(x) * (1 + error)},
    )
    assert check(subject, only="same_as")[0].status == status
