"""The one function that exists only to be copied into exported tests."""

from collections.abc import Mapping
from typing import Any

from nnx_verify.export.order import ABSENT
from nnx_verify.report.changes import same


def assert_as_before(now: Mapping[str, Any], before: Mapping[str, Any], complete: bool) -> None:
    for aspect in {**before, **now} if complete else before:
        old, new = before.get(aspect, ABSENT), now.get(aspect, ABSENT)
        assert same(old, new), f"{aspect} was {old}, and is {new}"
