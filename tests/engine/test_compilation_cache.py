import os

import pytest

from nnx_verify.engine.compiler import trim


def test_trimming_keeps_the_newer_half(tmp_path):
    for age in range(7):
        (tmp_path / str(age)).touch()
        os.utime(tmp_path / str(age), (100 - age, 100 - age))
    trim(tmp_path, most=7)
    assert len(os.listdir(tmp_path)) == 7
    trim(tmp_path, most=6)
    assert sorted(os.listdir(tmp_path)) == ["0", "1", "2"]


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="XDG_CACHE_HOME is for Linux")
def test_a_damaged_or_unwritable_cache_changes_no_verdict(pytester, monkeypatch):
    def run():
        law = "paper_network.worked_figures"
        module = "nnx_verify.properties.founding.test_paper_network"
        result = pytester.runpytest_subprocess("-Werror", "--pyargs", module, "--nnx-law", law)
        assert result.parseoutcomes()["passed"] == 1 and result.ret == 0

    monkeypatch.setenv("XDG_CACHE_HOME", str(pytester.path / "cache"))
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(pytester.path / "mine"))
    run()
    assert not (pytester.path / "mine").exists()
    entries = sorted(pytester.path.glob("cache/nnx-verify/xla-*/*"))
    assert len(entries) > 3
    is_zstd = {entry.read_bytes().startswith(b"\x28\xb5\x2f\xfd") for entry in entries}
    assert is_zstd == {entries[0].parent.name == "xla-zstd"}
    for index, entry in enumerate(entries):
        whole = entry.read_bytes()
        entry.write_bytes(
            [b"", whole[: len(whole) // 2], whole[:99] + b"noise" + whole[104:]][index % 3]
        )
    run()
    # A file where the folder should be stops even root from writing.
    monkeypatch.setenv("XDG_CACHE_HOME", str(entries[0]))
    run()
