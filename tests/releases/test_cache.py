import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from nnx_verify.releases.cache import cache_folder, cached
from nnx_verify.releases.errors import TargetError


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_two_runs_at_once_build_once_and_both_get_the_whole():
    builds = []

    def make(folder):
        builds.append(folder)
        time.sleep(0.2)
        (folder / "last").write_text("done")

    with ThreadPoolExecutor() as pool:
        seen = pool.map(lambda _: (cached("kind/a", make) / "last").read_text(), range(3))
    assert (list(seen), len(builds)) == (["done"] * 3, 1)


def test_an_interrupted_build_leaves_nothing():
    def make(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("kind/a", make)
    assert not list(cache_folder().rglob("half"))


def test_a_build_clears_away_what_is_dead_or_long_unused():
    old, recent, killed, broken = (cache_folder() / "kind" / n for n in ["o", "r", ".a.1", "a"])
    for folder in (old, recent, killed, broken):
        folder.mkdir(parents=True)
    os.utime(old, (0, 0))
    cached("kind/a", lambda folder: (folder / "ok").touch(), lambda f: (f / "ok").exists())
    assert [each.exists() for each in (old, recent, killed, broken / "ok")] == [0, 1, 0, 1]


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(TargetError, match="Cannot write to the cache"):
        cached("kind/a", print)
