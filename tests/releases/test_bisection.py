import pytest

from nnx_verify.releases.bisection import first_change, first_commit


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


class Graph:
    """A history in which each commit is a letter, given with its parents."""

    def __init__(self, **parents):
        self.known = parents

    def parents(self, commit):
        return list(self.known.get(commit, ""))

    def ancestors(self, commit):
        return {commit}.union(*map(self.ancestors, self.parents(commit)))

    def fork_point(self, one, other):
        return max(self.ancestors(one) & self.ancestors(other))

    def line(self, ancestor, tip):
        if tip == ancestor:
            return [tip]
        parent = next(each for each in self.parents(tip) if ancestor in self.ancestors(each))
        return [*self.line(ancestor, parent), tip]


# The branch d-g-h is merged at i, and has a merge of its own at g.
HISTORY = Graph(b="a", c="b", d="b", e="d", f="e", g="df", h="g", i="ch", j="i")


def search(differs, start="a"):
    return "".join(first_commit(HISTORY, HISTORY.line(start, "j"), differs))


@pytest.mark.parametrize("guilty", "bcdefghij")
def test_any_commit_of_a_history_with_merges_is_found(guilty):
    assert search(lambda commit: guilty in HISTORY.ancestors(commit))[1:] == guilty


def test_a_branch_that_forked_before_an_older_change_is_not_blamed():
    assert search(lambda commit: commit != "c", start="c") == "ci"


@pytest.mark.parametrize(("broken", "guilty", "found"), [("h", "i", "ghi"), ("h", "d", "bd")])
def test_a_branch_whose_tip_cannot_be_tried(broken, guilty, found):
    assert search(lambda c: None if c == broken else guilty in HISTORY.ancestors(c)) == found
