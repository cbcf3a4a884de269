import re
import warnings

import pytest
from flax import nnx

from nnx_verify.flax_api import ARRIVALS
from nnx_verify.properties.surface import test_api as api
from nnx_verify.properties.surface.test_calls import CALLS

pytestmark = pytest.mark.filterwarnings("ignore")


def test_each_arrival_that_is_no_name_has_calls():
    """`api` observes names, the modes of transforms, and deprecations."""
    shown = re.compile(r"[\w.]+(\(\w+\))?( without updates)?|deprecation of .*")
    assert {name for name in ARRIVALS if not shown.fullmatch(name)} <= CALLS.keys()


def test_each_name_of_this_release_is_tried_on_later_ones():
    for namespace, names in api.FORMER_NAMES.items():
        public = {name.split(".")[namespace.count(".") + 1] for name, _ in api.public(namespace)}
        assert public <= set(names.split())


def standing_of_clone():
    names = dict(api.public("nnx"))
    return "nnx.clone" in names, api.standing("nnx", "clone")


def test_a_removed_name_is_gone(monkeypatch):
    assert standing_of_clone() == (True, "")
    monkeypatch.delattr(nnx, "clone")
    assert "nnx.clone" not in dict(api.public("nnx"))


def test_a_name_that_only_imports_with_a_warning_is_deprecated_and_not_gone(monkeypatch):
    clone = nnx.clone

    def hidden(name):
        if name != "clone":
            raise AttributeError(name)
        warnings.warn("Use something else.", DeprecationWarning, stacklevel=2)
        return clone

    monkeypatch.delattr(nnx, "clone")
    monkeypatch.setattr(nnx, "__getattr__", hidden, raising=False)
    assert standing_of_clone() == (True, "deprecated")


def test_a_name_for_another_is_an_alias(monkeypatch):
    monkeypatch.setattr(nnx, "clone", nnx.merge)
    assert standing_of_clone() == (True, "an alias of nnx.merge")
