"""A case that a known bug spoils in float32 on one device has nothing to tell elsewhere."""

from collections.abc import Iterator
from contextlib import contextmanager

from nnx_verify.assertions import NothingToCheck
from nnx_verify.engine.law import Law
from nnx_verify.engine.runner import Verdict, judge
from nnx_verify.engine.search import FAILURES
from nnx_verify.models.layers.case import LayerCase
from nnx_verify.plugin.items import checks_of
from nnx_verify.properties.layers import test_layer_values

PLAIN_LAWS = {
    check.subject: check
    for check in checks_of(test_layer_values.test_equals_definition)
    if isinstance(check, Law)
}


@contextmanager
def unless_spoilt(case: LayerCase) -> Iterator[None]:
    """The block holds, or `layer_values.equals_definition` excuses this very case."""
    try:
        yield
    except FAILURES:
        verdict = Verdict()
        judge(PLAIN_LAWS[case.name], {"case": case}, verdict)
        if not verdict.excused:
            raise
        raise NothingToCheck(f"it shows {', '.join(verdict.excused)}") from None
