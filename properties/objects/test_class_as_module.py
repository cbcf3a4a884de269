"""Each public class that is no layer obeys the laws that hold for any module."""

from functools import cache

from hypothesis import strategies as st

from nnx_verify.models.public_classes import ROWS, USES
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.rows import Row
from nnx_verify.subjects.laws.catalogue import LAWS, OF_FLAX
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.subject import Subject

# A metric, a stream or an optimizer moves on at each call, and has no eval mode.
NAMES = [x.__name__ for x in OF_FLAX if not x.__name__.startswith(("eval_is", "eval_changes"))]


@cache
def specimen_of(name: str) -> Specimen:
    """One for all laws, which so share its eager results and its compilations."""
    return Specimen(Subject(name, USES[name].build, (ROWS,), USES[name].call))


@law(
    st.sampled_from(NAMES),
    each={name: Row(st.just(name), needs=[use.needs]) for name, use in USES.items()},
    examples=len(NAMES),
)
def test_obeys_the_laws_of_any_module(name: str, module_law: str) -> None:
    """A metric, container, stream or optimizer builds, copies, saves and transforms properly."""
    LAWS[module_law](specimen_of(name))
