import pytest

from nnx_verify.releases.credentials import redact


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("git+ssh://me:p@ss@example.test/a.git@v1", "git+ssh://example.test/a.git@v1"),
        ("https://me:pa/ss@example.test/a", "https://example.test/a"),
        ("https://token@example.test:8/a@v1", "https://example.test:8/a@v1"),
        (
            "`https://example.test/a.whl?sig=x&b=y#sha256=1`",
            "`https://example.test/a.whl#sha256=1`",
        ),
        ("get (https://example.test/a?sig=x): 404?", "get (https://example.test/a): 404?"),
        ("ssh://git@example.test:22/a.git@v1", "ssh://git@example.test:22/a.git@v1"),
        ("https://example.test:8/a@v1", "https://example.test:8/a@v1"),
    ],
)
def test_a_url_loses_its_credentials_and_nothing_else(text, shown):
    assert redact(text) == shown


def test_a_secret_is_known_outside_its_url():
    source = "ssh://me:p%21@example.test/a?token=abcdefg&v=1"
    said = "me:p!@example.test: 1 bad token abcdefg"
    assert redact(said, source=source) == "***example.test: 1 bad token ***"
