"""Variables backed by a JAX reference, and hijax Variables, behave as plain ones do."""

from contextlib import nullcontext
from typing import Any

import jax
import numpy as np
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_raises, assert_same, refused
from nnx_verify.flax_api import as_pure, metadata, read, read_raw, with_vars, write
from nnx_verify.models.arrays import on_device
from nnx_verify.models.objects.filters import Rule
from nnx_verify.models.objects.graphs import Node, Same, Var
from nnx_verify.models.objects.mirror import Holder, follow, outline_of
from nnx_verify.plugin.declarations import law
from nnx_verify.reference.graphs import Cell, selects, state_of
from nnx_verify.strategies.objects import KINDS, filters, trees, variables
from nnx_verify.strategies.scalars import flags, numbers

FORMS = ["ref", "hijax"]
NEEDS = ["nnx.var_defaults"]
small_trees = trees(variable=variables(kinds=KINDS[:3]), depth=1)


def vector(form: str, value: float) -> Any:
    return nnx.Param(on_device([value, 1]), note="a", **{form: True})


@law(numbers(), each=FORMS, needs=NEEDS, examples=2)
def test_reads_and_writes_equal_a_plain_variable(form: str, value: float) -> None:
    """Reads, operators, writes and metadata give what they give on a plain Variable."""

    def history(variable: Any) -> list[Any]:
        seen = [variable[...], variable[0], variable + 1, -variable, len(variable), variable.shape]
        variable[0] = 5.0
        seen += [read(variable)]
        write(variable, on_device([2, value]))
        variable.set_metadata(note="b")
        seen += [read(variable), variable.note, metadata(variable), variable.var_type]
        return [*seen, isinstance(variable, nnx.Param), isinstance(variable, nnx.BatchStat)]

    variable = vector(form, value)
    assert (variable.ref, variable.hijax) == (form == "ref", form == "hijax")
    assert_same(history(variable), history(nnx.Param(on_device([value, 1]), note="a")))


@law(st.sampled_from(["clone", "copy", "replace"]), each=FORMS, needs=NEEDS, examples=4)
def test_copies_keep_their_form_and_part_ways(form: str, how: str) -> None:
    """A copy has the same form, and a write to it leaves the original alone."""
    original = vector(form, 0)
    copied = nnx.clone(Holder(w=original)).w if how == "clone" else getattr(original, how)()
    copied[...] = on_device([7, 7])
    assert getattr(copied, form)
    assert_same([read(original), read(copied)], [on_device([0, 1]), on_device([7, 7])])


@law(
    st.sampled_from(["update", "raw update", "copy_from", "update_from_state"]),
    each=FORMS,
    needs=NEEDS,
    examples=5,
)
def test_loading_keeps_the_form(form: str, how: str) -> None:
    """Values loaded into a Variable show through it, and its form stays."""
    model, source = Holder(w=vector(form, 0)), Holder(w=vector(form, 3))
    if how in ("update", "raw update"):
        nnx.update(model, nnx.state(source) if how == "update" else as_pure(nnx.state(source)))
    else:
        getattr(model.w, how)(source.w)
    assert getattr(model.w, form)
    assert_same(read(model.w), on_device([3, 1]))


@law(
    st.sampled_from([(form, other) for form in [None, *FORMS] for other in [None, *FORMS]]),
    needs=NEEDS,
    examples=9,
)
def test_updates_cross_forms(forms: tuple[str | None, str | None]) -> None:
    """`update` brings the value and metadata of a Variable of any form, and not its form."""
    target, source = (
        Holder(w=nnx.Param(on_device([at, 1]), note=at, **{form: True} if form else {}))
        for at, form in enumerate(forms)
    )
    nnx.update(target, nnx.state(source))
    assert_same([read(target.w), target.w.note], [on_device([1, 1]), 1])
    assert [getattr(target.w, form) for form in FORMS] == [form == forms[0] for form in FORMS]
    assert_same(
        {"holds a ref": isinstance(read_raw(target.w), jax.Ref)}, {"holds a ref": target.w.ref}
    )


@law(st.sampled_from(["array", "reference", "numpy"]), needs=NEEDS, examples=3)
def test_raw_updates_write_into_the_reference(source: str) -> None:
    """`update` with a raw value writes it into a Variable's reference, which stays the same."""
    model, value = Holder(w=vector("ref", 0)), on_device([3, 4])
    reference = read_raw(model.w)
    nnx.update(
        model, {"w": {"reference": jax.new_ref, "numpy": np.asarray}.get(source, on_device)(value)}
    )
    assert_same(read(model.w), value)
    assert_same({"same ref": read_raw(model.w) is reference}, {"same ref": True})


@law(small_trees, filters(depth=0), each=FORMS, needs=NEEDS, examples=8)
def test_conversion_roundtrip(form: str, graph: Node, only: Rule) -> None:
    """`with_vars` converts the selected Variables in a copy, and converting back restores all."""
    real = graph.build()
    converted = with_vars(real, only=only.build(), **{form: True})
    for path, leaf in state_of(graph.model()).items():
        if isinstance(leaf, Cell):
            assert getattr(follow(converted, path), form) == selects(only, path, leaf), path
            assert not getattr(follow(real, path), form)
    rebuilt = nnx.merge(*nnx.split(converted))
    assert_same(outline_of(with_vars(rebuilt, **{form: False})), graph.outline())


@law(each=FORMS, needs=NEEDS, examples=2)
def test_conversion_refuses_sharing_unless_allowed(form: str) -> None:
    """Converting a shared Variable raises, unless duplicates are allowed."""
    real = Node({"a": Var(), "b": Same()}).build()
    assert_raises(ValueError, with_vars, real, **{form: True})
    converted = with_vars(real, allow_duplicates=True, **{form: True})
    assert getattr(converted.a, form) and getattr(converted.b, form)


@law(numbers(), flags(), needs=NEEDS, examples=3)
def test_references_update_under_jax_jit(value: float, captured: bool) -> None:
    """A write to a reference Variable inside plain `jax.jit` shows outside."""
    model = Holder(w=vector("ref", value))

    def double(argument: Any) -> None:
        (model if captured else argument).w[...] *= 2

    jax.jit(double)(None if captured else model)
    assert_same(read(model.w), on_device([2 * value, 2]))


@law(flags(), needs=NEEDS, examples=3)
def test_bare_references_are_shared_state(through_jit: bool) -> None:
    """A bare JAX reference is state, listed once; it stays shared, and `update` writes into it."""
    reference = jax.new_ref(on_device([1, 2]))
    model = Holder(a=reference, b=reference)
    rebuilt = nnx.jit(lambda model: model)(model) if through_jit else nnx.merge(*nnx.split(model))
    assert list(nnx.state(model)) == ["a"] and rebuilt.a is rebuilt.b
    nnx.update(model, {"a": on_device([3, 4])})
    assert_same([reference[...], as_pure(nnx.state(model))["a"]], [on_device([3, 4])] * 2)
    assert_raises(ValueError, nnx.Param, reference)


@law(
    st.sampled_from(["root", "list", "module"]),
    flags(),
    needs=["references in tree mode"],
    examples=6,
)
def test_bare_references_split_in_either_mode(place: str, as_graph: bool) -> None:
    """A bare reference is one leaf wherever it sits, and only graph mode lets it be held twice."""
    reference = jax.new_ref(on_device([1, 2]))
    root = {"root": reference, "list": [reference], "module": Holder(a=reference)}[place]
    graphdef, flat = nnx.flatten(root, graph=as_graph)
    assert_same(list(flat.paths), [{"root": (), "list": (0,), "module": ("a",)}[place]])
    assert_same([x[...] for x in jax.tree.leaves(nnx.unflatten(graphdef, flat))], [reference[...]])
    with nullcontext() if as_graph else refused(ValueError, "Duplicate"):
        assert len(nnx.split([root, reference], graph=as_graph)[1]) == 1


@law(numbers(), flags(), needs=NEEDS, examples=2)
def test_references_made_in_a_transform_come_out(value: float, bare: bool) -> None:
    """A reference that a jitted function adds to a module is there after, shared as inside."""

    def grow(model: Any) -> None:
        made = jax.new_ref(model.w[...]) if bare else nnx.Param(model.w[...], ref=True)
        model.a = model.b = made

    model = Holder(w=vector("ref", value))
    nnx.jit(grow)(model)
    model.a[...] += 1
    assert_same([model.b[...], model.w[...]], [on_device([value + 1, 2]), on_device([value, 1])])


@law(numbers(), needs=NEEDS, examples=2)
def test_hijax_variables_pass_through_jax(value: float) -> None:
    """Inside `jax.jit` and `jax.grad` a hijax Variable reads as its value and keeps its type."""

    def square(variable: Any) -> Any:
        assert isinstance(variable, nnx.Param) and not isinstance(variable, nnx.BatchStat)
        assert (variable.note, variable.hijax, variable.ref) == ("a", True, False)
        assert variable.type is nnx.Param
        return (variable[...] * (variable + 0)).sum()

    assert jax.jit(square)(vector("hijax", value)) == value**2 + 1


@law(
    st.lists(st.tuples(st.sampled_from(FORMS), flags()), max_size=3),
    flags(),
    pinned=[([(form, on) for on in (True, False, True)], False) for form in FORMS],
    needs=NEEDS,
    examples=15,
)
def test_defaults_nest(choices: list[tuple[str, bool]], as_decorator: bool) -> None:
    """`var_defaults` holds inside its block or function, and the outer default returns after it."""

    def descend(expected: dict[str, bool], rest: list[tuple[str, bool]]) -> None:
        if rest and as_decorator:
            nnx.var_defaults(**dict(rest[:1]))(descend)(expected | dict(rest[:1]), rest=rest[1:])
        elif rest:
            with nnx.var_defaults(**dict(rest[:1])):
                descend(expected | dict(rest[:1]), rest[1:])
        variable = nnx.Param(on_device([0, 1]))
        assert {form: getattr(variable, form) for form in FORMS} == expected

    descend(dict.fromkeys(FORMS, False), choices)


@law(
    st.sampled_from(FORMS),
    st.sampled_from(["keyword", "pair", "whole", "delete", "initialiser"]),
    needs=NEEDS,
    examples=15,
)
def test_form_is_no_ordinary_metadata(form: str, how: str) -> None:
    """A Variable's form cannot be changed or contradicted through its metadata, only restated."""
    variable = nnx.Param(on_device([0, 1]))
    attempts = {
        "keyword": lambda on: variable.set_metadata(**{form: on}),
        "pair": lambda on: variable.set_metadata(form, on),
        "whole": lambda on: variable.set_metadata({form: on}),
        "delete": lambda on: on and variable.del_metadata(form),
        "initialiser": lambda on: nnx.Param(
            nnx.with_metadata(on_device, **{form: on})(0), **{form: False}
        ),
    }
    attempts[how](False)
    assert_raises(ValueError, attempts[how], True)
    assert getattr(nnx.Param(nnx.with_metadata(on_device, **{form: True})([0, 1])), form)


@law(
    flags(),
    st.sampled_from([None, False, True]),
    needs=["nnx.Variable(eager_sharding)"],
    examples=6,
)
def test_an_initialiser_may_choose_eager_sharding(carried: bool, given: bool | None) -> None:
    """An initialiser's `eager_sharding` holds, and the constructor may only restate it."""
    value = nnx.with_metadata(on_device, eager_sharding=carried)(0)
    if given in (None, carried):
        assert_same(nnx.Param(value, eager_sharding=given).eager_sharding, carried)
    else:
        assert_raises(ValueError, nnx.Param, value, eager_sharding=given)


@law(
    st.sampled_from(["value", "type", "metadata", "shape"]),
    needs=["derivatives of hijax Variables"],
    examples=4,
)
def test_hijax_types_tell_variables_apart(change: str) -> None:
    """To JAX, hijax Variables have one type exactly if they differ in nothing but their values."""
    kind = nnx.BatchStat if change == "type" else nnx.Param
    value = on_device(2 if change == "shape" else [2, 2])
    other = kind(value, note="b" if change == "metadata" else "a", hijax=True)
    types = [jax.typeof(vector("hijax", 0)), jax.typeof(other)]
    assert_same([types[0] == types[1], len(set(types)) == 1], [change == "value"] * 2)


@law(flags(), needs=["derivatives of hijax Variables"], examples=2)
def test_hijax_variables_keep_their_form_through_jax(ref: bool) -> None:
    """A hijax Variable, with a reference or without, comes out of `jax.jit` as it went in."""
    given = nnx.Param(on_device([0, 1]), hijax=True, ref=ref)
    returned = jax.jit(lambda variable: variable)(given)
    assert_same([given.ref, returned.ref, returned.hijax], [ref, ref, True])
    assert_same(returned[...], given[...])
    made_inside: list[bool] = []
    jax.eval_shape(lambda x: made_inside.append(nnx.Param(x, hijax=True, ref=ref).ref), 0.0)
    assert made_inside == [ref]


@law(numbers(), flags(), needs=["derivatives of hijax Variables"], examples=3)
def test_hijax_variables_differentiate(value: float, made_inside: bool) -> None:
    """JAX differentiates through a hijax Variable, given or made inside, as through its value."""

    def wrap(x: Any) -> Any:
        return nnx.Param(x, hijax=True, note="a")

    def square(x: Any) -> Any:
        return (wrap(x) if made_inside else x)[...] ** 2

    x, one = (on_device(v) if made_inside else wrap(on_device(v)) for v in (value, 1))
    grad = jax.grad(square)(x)
    assert grad[...] == jax.jvp(square, (x,), (one,))[1] == 2 * value
    assert made_inside or (isinstance(grad, nnx.Param) and grad.note == "a" and not grad.ref)
    tripled = jax.linear_transpose(lambda x: 3 * wrap(x)[...], on_device(0))
    assert tripled(on_device(value)) == (3 * value,)
    made = jax.jit(wrap)(on_device(value))
    assert (read(made), made.note, made.hijax, made.ref) == (value, "a", True, False)


@law(numbers(), each=["jit", "remat", "cond"], needs=NEEDS, examples=2)
def test_references_update_under_transforms(transform: str, value: float) -> None:
    """Writes to a reference Variable and a bare reference inside a transform show outside."""

    def bump(model: Any) -> None:
        model.w[...] += 1
        model.bare[...] += 2

    model = Holder(w=nnx.Param(on_device(value), ref=True), bare=jax.new_ref(on_device(value)))
    if transform == "cond":
        nnx.cond(True, bump, lambda _: None, model)
    else:
        getattr(nnx, transform)(bump)(model)
    assert_same({"w": read(model.w), "bare": model.bare[...]}, {"w": value + 1, "bare": value + 2})
