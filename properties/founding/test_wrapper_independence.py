"""Param wrappers stay independent after a copy by value."""

from nnx_verify.assertions import assert_differs, assert_same
from nnx_verify.flax_api import read
from nnx_verify.models.founding.warm_start import REFERENCE_START, WarmStart, Write, copy_layers
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import leaves, snapshot
from nnx_verify.strategies.founding import warm_starts, writes
from nnx_verify.strategies.scalars import flags


@law(warm_starts(), pinned=[REFERENCE_START], examples=12)
def test_copy_moves_values_not_wrappers(case: WarmStart) -> None:
    """After a copy, values are equal and each destination Param is the object that it was."""
    source, target = case.build_trained()
    wrappers = dict(leaves(target))
    copy_layers(source, target)
    copied, now = snapshot(target), dict(leaves(target))
    assert_same({path: copied[path] for path in snapshot(source)}, snapshot(source))
    for path, param in leaves(source):
        assert now[path] is wrappers[path] and now[path] is not param, f"{path} was rebound"


@law(warm_starts(), writes(), flags(), pinned=[(REFERENCE_START, Write(), False)], examples=12)
def test_copied_params_are_independent(case: WarmStart, write: Write, to_source: bool) -> None:
    """After a copy by value, a write to one model leaves the other unchanged."""
    source, target = case.build_trained()
    copy_layers(source, target)
    written, other = (source, target) if to_source else (target, source)
    before = snapshot(other)
    write.apply(written)
    assert_same(snapshot(other), before)
    assert_differs(read(written.layers[0].bias), read(other.layers[0].bias))


@law(warm_starts(), writes(), each=["layer", "param"], examples=6)
def test_assignment_shares(what: str, case: WarmStart, write: Write) -> None:
    """Assigning a layer or a Param itself shares it, so a write shows through both models."""
    source, target = case.build_trained()
    if what == "layer":
        target.layers[0] = source.layers[0]
    else:
        target.layers[0].kernel = source.layers[0].kernel
    before = read(source.layers[0].kernel)
    write.apply(target)
    assert_differs(read(source.layers[0].kernel), before)
    assert_same(read(source.layers[0].kernel), read(target.layers[0].kernel))


@law(warm_starts(), pinned=[REFERENCE_START], examples=12)
def test_copy_touches_nothing_else(case: WarmStart) -> None:
    """A copy leaves the source untouched, and the added layers keep their initial values."""
    source, target = case.build_trained()
    before = snapshot(source), snapshot(list(target.layers)[case.old :])
    copy_layers(source, target)
    assert_same((snapshot(source), snapshot(list(target.layers)[case.old :])), before)
