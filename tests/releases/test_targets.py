import pytest

from nnx_verify.releases.errors import UsageError
from nnx_verify.releases.targets import GitUrl, parse_target


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" Latest ", "latest"),
        ("v0.12.12", "0.12.12"),
        ("flax==0.12.12", "0.12.12"),
        ("0.12", "0.12.0"),
        ("0.12.*", "==0.12.*"),
        ("0.12.12, JAX == 0.12.1", "0.12.12,jax=0.12.1"),
        (">=0.11, <0.12,a_flag=false,jax=0.7.0", ">=0.11,<0.12,jax=0.7.0,a_flag=false"),
        ("installed,nnx_graph_mode=false", "installed,nnx_graph_mode=false"),
        ("https://me:token@example.test/flax@fix/x", "git+https://example.test/flax@fix/x"),
    ],
)
def test_targets_as_people_type_them(typed, meant):
    assert str(parse_target(typed)) == meant


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "not a target"),
        ("newest", "not a target"),
        ("0.9.0", "too old"),
        ("0.12.12,jax=new", "jax=new is not a version"),
        ("0.12.12,jax=", "exactly one value"),
        ("0.12.12,jax=1,jax=2", "exactly one value"),
        ("installed,jax=0.12.1", "name the Flax version"),
        ("/", "neither a Flax checkout"),
    ],
)
def test_a_wrong_target_is_refused_with_its_cause(typed, cause):
    with pytest.raises(UsageError, match=cause):
        parse_target(typed)


@pytest.mark.parametrize("url", ["ssh://git@example.test/flax.git", "git@example.test:a/flax.git"])
def test_a_user_name_is_not_a_ref(url):
    assert GitUrl.parse(url) == GitUrl(url)
    assert GitUrl.parse(f"{url}@v1") == GitUrl(url, "v1")
