import os

import pytest

from nnx_verify.releases.errors import TargetError
from nnx_verify.releases.index import releases
from nnx_verify.releases.index_settings import index_settings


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
    settings = index_settings()
    assert settings.default == settings.for_uv["UV_DEFAULT_INDEX"] == "https://pip.test/a%20b"
    assert settings.for_user_packages["UV_INDEX"] == tmp_path.as_uri()


def test_uvs_own_settings_win(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text(
        '[[tool.uv.index]]\nname = "our-index"\nurl = "https://uv.test"\ndefault = true\n'
        '[[tool.uv.index]]\nurl = "https://torch.test"\nexplicit = true\n'
    )
    monkeypatch.setenv("UV_INDEX_OUR_INDEX_PASSWORD", "p@ss")
    settings = index_settings()
    assert (settings.default, settings.extra) == ("https://:p%40ss@uv.test", [])
    assert "UV_DEFAULT_INDEX" not in settings.for_uv
    monkeypatch.setenv("UV_INDEX_URL", "https://variable.test")
    assert index_settings().default == "https://variable.test"


def test_no_index_means_no_index(monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(TargetError, match="set not to use"):
        releases("flax")


def test_a_folder_serves_as_an_index(tmp_path, monkeypatch):
    (tmp_path / "flax").mkdir()
    links = [f'<a href="x">flax-{version}.tar.gz</a>' for version in ("0.12.10", "0.12.9")]
    (tmp_path / "flax/index.html").write_text("".join(links))
    monkeypatch.setenv("PIP_INDEX_URL", tmp_path.as_uri())
    assert [str(each.version) for each in releases("flax")] == ["0.12.9", "0.12.10"]
