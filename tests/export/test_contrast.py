"""A fault that no list knows becomes a few plain calls, which fail with it and pass without."""

import sys
from functools import wraps

import pytest
from flax import nnx

from nnx_verify.export.order import Order
from nnx_verify.export.programs import of_law, tried
from nnx_verify.export.replay import check_named
from nnx_verify.options import Options

CALL = nnx.Linear.__call__


def doubled(self, x, **options):
    return 2 * CALL(self, x, **options)


def refusing(self, *args, **options):
    raise KeyError("planted")


@pytest.mark.parametrize(
    ("id", "owner", "name", "fault", "words"),
    [
        ("layer_values.equals_definition[Linear]", nnx.Linear, "__call__", doubled, "nnx.Linear("),
        ("layer_values.output_types[Linear]", nnx.Linear, "__call__", refusing, ".shape =="),
        (
            "copies.copies_are_alike_and_independent[clone]",
            nnx,
            "clone",
            wraps(nnx.clone)(lambda x: nnx.merge(*nnx.split(x))),
            "nnx.clone(",
        ),
        (
            "transform_effects.equals_plain_python[remat]",
            nnx,
            "remat",
            wraps(nnx.remat)(lambda f, **_: lambda *args: f(*nnx.clone(args))),
            "def f(",
        ),
    ],
)
def test_a_planted_fault_exports_as_plain_calls(id, owner, name, fault, words):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, fault)
        law = check_named(id)
        program = of_law(law, Order(id, reference=sys.executable), Options())
        assert words in program.code and not program.is_replay
        assert tried(program).error
        assert words.replace(".shape ==", "model(") in law.run(Options()).detail
    assert not tried(program).error
