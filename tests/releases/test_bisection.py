import pytest

from nnx_verify.releases.bisection import first_change


@pytest.mark.parametrize("first", range(1, 24))
def test_the_first_change_takes_at_most_five_tries(first):
    tried = []

    def differs(release):
        tried.append(release)
        return release >= first

    assert first_change(range(24), differs) == [first - 1, first]
    assert len(tried) <= 5


def test_releases_that_cannot_be_tried_widen_the_answer():
    assert first_change(range(9), lambda n: None if n in (4, 5) else n > 4) == [3, 4, 5, 6]
    assert first_change(range(9), lambda n: None if n in (4, 5) else n > 7) == [7, 8]
