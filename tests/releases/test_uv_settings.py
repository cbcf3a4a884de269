import os

import pytest

from nnx_verify.releases.uv_settings import settings


@pytest.fixture(autouse=True)
def pip_file(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
    (tmp_path / "pip.conf").write_text(
        "[global]\nindex_url = https://pip.test/a%20b\n"
        f"extra-index-url =\n  {tmp_path.as_uri()}\n  {tmp_path.as_uri()}/missing\n"
    )


def test_pips_file_is_passed_to_uv_without_its_missing_folders(tmp_path):
    assert settings() == {"index-url": "https://pip.test/a%20b"}
    assert settings(further_sources=True)["extra-index-url"] == [tmp_path.as_uri()]


def test_uvs_own_settings_win(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.uv.pip]\nindex-url = "https://uv.test"')
    assert settings(further_sources=True) == {"index-url": "https://uv.test"}


def test_no_index_means_no_index(monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert settings()["no-index"] is True
