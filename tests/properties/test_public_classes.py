"""On the pinned Flax, the laws make each public class and give each constructor argument.

The layers' arguments are counted in layers/test_layer_table.py.
"""

import inspect
from functools import wraps

from flax import nnx

from nnx_verify.engine.law import Law
from nnx_verify.models.layers.examples import EXAMPLES
from nnx_verify.models.public_classes import USES
from nnx_verify.options import Options

# Users subclass these, or get them from Flax, or use the class itself as a marker.
NEVER_MADE_BY_USERS = {"Carry", "AttrPriority", "Metric", "RNNCellBase", "Scope"}
SLOW = ("layer_", "optax_table.", "placement.", "orbax.", "class_as_module.")
# These hold no state of their own.
BASES = {"Module", "Pytree", "Object", *NEVER_MADE_BY_USERS}


def public_classes():
    return {
        value
        for module in (nnx, nnx.metrics, nnx.bridge)
        for name, value in vars(module).items()
        if inspect.isclass(value) and value.__module__.startswith("flax.") and name[0] != "_"
    }


def without_module_laws():
    stateful = {each.__name__ for each in public_classes() if issubclass(each, nnx.Pytree)}
    return stateful - BASES - EXAMPLES.keys() - USES.keys()


def test_each_class_with_state_gets_the_laws_of_any_module(monkeypatch):
    assert without_module_laws() == set()
    novel = type("Novel", (nnx.metrics.Metric,), {"__module__": "flax.nnx.training.metrics"})
    monkeypatch.setattr(nnx.metrics, "Novel", novel, raising=False)
    assert without_module_laws() == {"Novel"}


def watch_constructors(monkeypatch):
    """What no call has shown yet: each class, and each named argument of its constructor."""
    unseen = set()
    classes = {
        each for each in public_classes() if each.__name__ not in {*NEVER_MADE_BY_USERS, *EXAMPLES}
    }

    def watch(owner):
        signature = inspect.signature(init := owner.__init__)

        @wraps(init)
        def watched(self, /, *args, **kwargs):
            init(self, *args, **kwargs)
            given = signature.bind_partial(self, *args, **kwargs).arguments
            unseen.difference_update(type(self).__mro__, ((init.__qualname__, x) for x in given))

        monkeypatch.setattr(owner, "__init__", watched)
        named = list(signature.parameters.values())[1:]
        unseen.update(
            [owner], ((init.__qualname__, x.name) for x in named if "VAR" not in x.kind.name)
        )

    for each in sorted(classes, key=lambda each: -len(each.__mro__)):  # subclasses first
        if each.__init__ is not object.__init__:
            watch(each)
    return unseen


def test_each_class_is_made_with_each_of_its_arguments(checks, monkeypatch):
    unseen = watch_constructors(monkeypatch)
    laws = [x for x in checks if isinstance(x, Law) and not x.id.startswith(SLOW)]
    for profile in ("quick", "default"):
        for law in laws:
            if unseen:
                law.run(Options(profile, shrink=False))
    assert sorted(map(str, unseen)) == []
