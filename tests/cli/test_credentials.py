"""A URL's credentials reach neither the terminal, nor a report, nor a cache."""

import os
from pathlib import Path

import pytest

SECRET = "s3cret-t0ken"


@pytest.fixture
def quietly(cli, monkeypatch):
    """Runs a command, and looks for the secret in all that it printed or wrote."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(cli.root / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(cli.root / "uv"))
    # Stands in for ssh, which repeats the login that it was given.
    monkeypatch.setenv("GIT_SSH_COMMAND", "sh -c 'echo \"$*: denied\" >&2; exit 255' ssh")

    def run(*words):
        result = cli("run", "--html", "page.html", "--markdown", "summary.md", *words)
        assert SECRET not in result.text
        files = [Path(folder, name) for folder, _, names in os.walk(cli.root) for name in names]
        assert not [f for f in files if not f.is_symlink() and SECRET.encode() in f.read_bytes()]
        return result

    return run


@pytest.mark.parametrize(("package", "status"), [("mine", 0), ("missing", 3)])
def test_a_wheels_url(quietly, index, package, status):
    host = index.url.removesuffix("/simple").replace("//", f"//me:{SECRET}@")
    url = f"{host}/files/{package}-1.0-py3-none-any.whl?token={SECRET}&a=1"
    assert quietly("0.10.1", "--with", f"{package} @ {url}").status == status


@pytest.mark.parametrize("option", [[], ["--with"]])
def test_a_password_for_ssh(quietly, option):
    result = quietly(*option, f"git+ssh://me:{SECRET}@127.0.0.1/flax.git@main")
    assert result.status == 3
    assert "ssh://127.0.0.1/flax.git@main" in result.text and "denied" in result.text


def test_wrong_usage(quietly, capsys):
    assert quietly(f"ftp://me:{SECRET}@127.0.0.1/flax").status == 2
    with pytest.raises(SystemExit):
        quietly(f"--whith=https://127.0.0.1/a.whl?token={SECRET}")
    assert SECRET not in capsys.readouterr().err
