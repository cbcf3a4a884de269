import numpy as np
import pytest
from flax import nnx

from nnx_verify.assertions import assert_close, assert_differs, assert_same, place_of
from nnx_verify.models.objects.mirror import Holder
from nnx_verify.snapshots import snapshot

ONE = np.ones(2, np.float32)


def holding(variable):
    return snapshot(Holder(inner=Holder(w=variable)))


@pytest.mark.parametrize(
    ("got", "message"),
    [
        (holding(nnx.Param(ONE * 2)), r"value \(first at index \(0,\)\) differs at inner/w"),
        (holding(nnx.Param(ONE[:1])), "shape differs at inner/w"),
        (holding(nnx.Param(ONE.astype(np.float16))), "dtype differs at inner/w"),
        (holding(nnx.BatchStat(ONE)), "type differs at inner/w"),
        (holding(nnx.Param(ONE, note=1)), "metadata differs at inner/w"),
        (holding(nnx.Param(None)), "value differs at inner/w"),
        (holding(None), "presence differs at inner/w"),
    ],
)
def test_each_kind_of_difference_is_named_with_its_path(got, message):
    with pytest.raises(AssertionError, match=message):
        assert_same(got, holding(nnx.Param(ONE)))


def test_closeness_allows_rounding_and_nothing_else():
    assert_close(ONE + 1e-7, [1, 1])
    for wrong in (ONE + 1e-3, ONE * np.nan, ONE[0], None):
        with pytest.raises(AssertionError):
            assert_close(wrong, ONE)


def test_large_integers_are_compared_exactly():
    with pytest.raises(AssertionError):
        assert_same(np.array([2**60]), np.array([2**60 + 1]))


def test_differs_rejects_equal_values():
    assert_differs(ONE, ONE + 1)
    with pytest.raises(AssertionError):
        assert_differs(ONE, ONE.copy())


def test_a_set_is_shown_in_order():
    with pytest.raises(AssertionError, match=r"got: +\{'a', 'b', 'c', 'd', 'e'\}"):
        assert_same(set("edcba"), {"a"})


def test_a_comprehension_with_a_frame_of_its_own_is_no_place():
    names = {"__name__": "flax.toy"}
    exec("def inner(): 1 / 0\ndef outer(): inner()", names)
    code = names["inner"].__code__
    names["inner"].__code__ = code.replace(co_name="<listcomp>", co_qualname="outer.<listcomp>")
    with pytest.raises(ZeroDivisionError) as caught:
        names["outer"]()
    assert place_of(caught.value) == "flax.toy:outer"
