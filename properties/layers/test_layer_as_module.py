"""Each layer obeys the laws that hold for any module."""

from functools import cache

from hypothesis import strategies as st

from nnx_verify.models.layers.examples import EXAMPLES
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.rows import Row
from nnx_verify.subjects.laws.catalogue import LAWS, OF_FLAX
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.subject import Subject


@cache
def specimen_of(name: str) -> Specimen:
    """One for all laws, which so share its eager results and its compilations."""
    case = EXAMPLES[name]
    return Specimen(Subject(name, lambda rngs: case.build(rngs, blank=False), case.arrays()[0]))


# The default profile gives each layer the first of these and a hand of the others; thorough, all.
NAMES = ["jit_equals_eager", *(x.__name__ for x in OF_FLAX if x.__name__ != "jit_equals_eager")]


@law(
    st.sampled_from(NAMES),
    each={name: Row(st.just(name), needs=[f"nnx.{name}"]) for name in EXAMPLES},
    examples=5,
)
def test_obeys_the_laws_of_any_module(name: str, module_law: str) -> None:
    """A layer builds, copies, saves, transforms and trains as any module should."""
    LAWS[module_law](specimen_of(name))
