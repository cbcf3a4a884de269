"""`jit` and its partials: static and donated arguments, shardings, methods and repeated calls."""

from functools import partial
from typing import Any

from flax import nnx
from flax.errors import TraceContextError
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same, refused, unless_refused
from nnx_verify.flax_api import read, write
from nnx_verify.models.arrays import on_device
from nnx_verify.models.transforms.calls import Transform
from nnx_verify.models.transforms.counters import accumulate, counter
from nnx_verify.models.transforms.meshes import on_grid
from nnx_verify.models.transforms.outlines import assert_alike, outline, traced
from nnx_verify.models.transforms.prefixes import by_type
from nnx_verify.models.transforms.programs import ModuleWith, Program, on_host
from nnx_verify.models.transforms.styles import Style
from nnx_verify.plugin.declarations import law
from nnx_verify.snapshots import Path, leaves, values
from nnx_verify.strategies.transforms import (
    FILTERING_MODES,
    WITHOUT_UPDATES,
    count_transforms,
    modes_of,
    one_of,
    styles,
    transforms,
)

JITS = ["jit", "jit_partial"]
SPELLINGS = ["number", "numbers", "negative", "name", "names", "both"]


def static_option(spelling: str, position: int) -> dict[str, Any]:
    name = ("first", "second", "third")[position]
    options: dict[str, dict[str, Any]] = {
        "number": {"static_argnums": position},
        "numbers": {"static_argnums": [position]},
        "negative": {"static_argnums": position - 3},
        "name": {"static_argnames": name},
        "names": {"static_argnames": [name]},
        "both": {"static_argnums": position, "static_argnames": name},
    }
    return options[spelling]


@law(
    styles(),
    one_of([(spelling, position) for spelling in SPELLINGS for position in range(3)]),
    st.sampled_from([True, True, False]),
    examples=54,
)
def test_static_arguments_stay_python_values(
    style: Style, static: tuple[str, int], sharded: bool
) -> None:
    """A static argument arrives as it is, and `in_shardings` describes only the others."""
    position = static[1]

    def f(first: Any, second: Any, third: Any) -> Any:
        rest = [first, second, third]
        label = rest.pop(position)
        return ModuleWith(y=nnx.Param(accumulate(*rest)), label=label)

    def play(g: Any, array: Any) -> Any:
        arguments = [counter(array), array([1, 1])]
        arguments.insert(position, "static")
        return arguments, g(*arguments)

    options = static_option(*static)
    with style.defaults():
        if sharded:
            options["in_shardings"] = on_grid("rows"), on_grid()
        got = traced(lambda: play(style.apply(nnx.jit, f, **options), on_device))
    assert_same(outline(got), outline(play(f, on_host)))


TAKING_TWO: dict[str, Any] = {
    "plain": lambda a, b: a * b,
    "positional only": lambda a, b, /: a * b,
    "keyword only": lambda a, b, *, c=1: a * b,
    "any number": lambda *args: args[0] * args[1],
}


@law(
    styles(),
    st.sampled_from(list(TAKING_TWO)),
    examples=4,
    pinned=[(Style(modes_of()[-1]), signature) for signature in TAKING_TWO],
)
def test_static_positions_must_exist(style: Style, signature: str) -> None:
    """As in JAX, `static_argnums` may count from either end, but not beyond the parameters."""

    def call(position: int) -> None:
        jitted = style.apply(nnx.jit, TAKING_TWO[signature], static_argnums=position)
        assert_same(traced(lambda: jitted(2, 3)).shape, ())

    with style.defaults():
        for position in (-2, 1):
            call(position)
        for position in () if signature == "any number" else (-3, 2):
            with refused(ValueError, "argnums"):
                call(position)


class Unsigned:
    """A callable without a signature, as many that are written in C are."""

    @property
    def __signature__(self) -> Any:
        raise ValueError("no signature found")

    def __call__(self, x: Any, label: str) -> Any:
        return x * len(label)


@law(styles(), st.sampled_from([True, True, False]), examples=6)
def test_static_arguments_need_no_signature(style: Style, sharded: bool) -> None:
    """As in JAX, a callable without a signature can have static arguments by position."""
    x, options = on_host([1, 1]), {"in_shardings": (on_grid(),)} if sharded else {}
    with style.defaults():
        jitted = style.apply(nnx.jit, Unsigned(), static_argnums=1, **options)
        assert_same(outline(traced(lambda: jitted(x, "static"))), outline(x))


def arrays_of(model: Any) -> dict[Path, Any]:
    return {path: "deleted" if read(v).is_deleted() else read(v) for path, v in leaves(model)}


@law(
    transforms(among=JITS),
    st.sampled_from(["nothing", "donate_argnums", "donate_argnames"]),
    st.booleans(),
    examples=3 * count_transforms(JITS),
    # Each spelling, with the module passed in the way in which it is donated.
    pinned=[
        (Transform("jit", Style(mode, named=donated == "donate_argnames")), donated, listed)
        for mode in modes_of("jit", ["tree"])
        for donated in ("donate_argnums", "donate_argnames")
        for listed in (False, True)
    ],
)
def test_a_donated_module_stays_usable(transform: Transform, donated: str, listed: bool) -> None:
    """Donating a module uses up its old buffers and gives it new ones, written or not."""
    model, plain, x, style = counter(), counter(on_host), on_host([1, 1]), transform.style
    old = read(model.total)
    which = 0 if donated == "donate_argnums" else "model"
    options = {} if donated == "nothing" else {donated: (which,) if listed else which}
    with style.defaults():
        if transform.name == "jit_partial":
            step = nnx.jit_partial(accumulate, model, **options, **style.keywords)
        else:
            jitted = style.apply(nnx.jit, accumulate, **options)
            step = partial(style.call, jitted, model=model)
        assert_same(step(x=x), accumulate(plain, x))
    assert_same(outline(model), outline(plain))
    assert_same(arrays_of(model), values(plain))
    assert_same(old.is_deleted(), donated != "nothing")


@law(
    transforms(among=JITS, modes=FILTERING_MODES),
    st.booleans(),
    examples=2 * count_transforms(JITS),
)
def test_shardings_place_each_variable(transform: Transform, split: bool) -> None:
    """Written Variables and results lie as `in_shardings` and `out_shardings` ask."""
    model, plain, x, style = counter(), counter(on_host), on_host([1, 1]), transform.style
    asked = {nnx.Param: on_grid("cols" if split else "rows"), nnx.BatchStat: on_grid("rows")}

    def f(model: Any, x: Any) -> Any:
        y = accumulate(model, x)
        return ModuleWith(weight=nnx.Param(y), total=nnx.BatchStat(y + x))

    with style.defaults():
        prefix = by_type(style, model, asked, nnx.StateSharding)
        options = {"in_shardings": (prefix, on_grid()), "out_shardings": prefix}
        if transform.name == "jit_partial":
            made = nnx.jit_partial(f, model, **options, **style.keywords)(x)
        else:
            made = style.apply(nnx.jit, f, **options)(model, x)
    assert_alike([model, made], [plain, f(plain, x)])
    for variable in (model.total, made.weight, made.total):
        assert read(variable).sharding.is_equivalent_to(asked[type(variable)], 1)


@law(styles(), examples=6)
def test_jit_decorates_methods(style: Style) -> None:
    """A jitted method gets its instance as `self`, whether looked up on it or on the class."""
    with style.defaults():

        class Counter(ModuleWith):
            step = style.apply(nnx.jit, accumulate)

        model, plain = counter(kind=Counter), counter(on_host)
        x = on_host([1, 1])
        got = [style.call(model.step, x=x), Counter.step(model, x)]
    assert_same(got, [accumulate(plain, x), accumulate(plain, x)])


@law(styles(transform="jit_partial", modes=["tree"]), examples=2, needs=["nnx.jit_partial"])
def test_jit_partial_serves_as_a_method(style: Style) -> None:
    """In a class, a `jit_partial` gets the instance after the arguments that were bound to it."""

    def relabel(bound: Any, instance: Any) -> Any:
        return ModuleWith(label=instance.label)

    with style.defaults():

        class Labelled(ModuleWith):
            copy = nnx.jit_partial(relabel, counter(), **style.keywords)

        model = Labelled(label="own")
        got = traced(lambda: [model.copy(), Labelled.copy(model)])
    assert_same([each.label for each in got], ["own", "own"])


@law(
    transforms(among=[*JITS, "cached_partial"]),
    st.lists(st.sampled_from(["call", "write"]), min_size=2, max_size=5).map(tuple),
    examples=2 * count_transforms([*JITS, "cached_partial"]),
)
def test_calls_follow_outside_writes_without_retracing(
    transform: Transform, events: tuple[str, ...]
) -> None:
    """Each call sees the values that the module has by then, and only the first one traces."""
    model, plain, x, traces = counter(), counter(on_host), on_host([1, 1]), []

    def f(model: Any, x: Any) -> Any:
        traces.append(1)
        return accumulate(model, x)

    with transform.style.defaults():
        if transform.name == "jit_partial":
            step = nnx.jit_partial(f, model, **transform.style.keywords)
        else:
            step = partial(transform.style.apply(nnx.jit, f), model)
        if transform.name == "cached_partial":
            step = nnx.cached_partial(step.func, model, **transform.style.keywords)
        for index, event in enumerate(["call", *events, "call"]):
            if event == "call":
                assert_same(step(x), accumulate(plain, x))
            else:
                write(model.weight, on_device([index, -1]))
                write(plain.weight, on_host([index, -1]))
    assert_alike(model, plain)
    assert len(traces) == 1


@law(
    styles(),
    st.lists(
        st.sampled_from([1, 2, True, 1.0, "1", None, (1,), -1, -2]), min_size=2, max_size=3
    ).map(tuple),
    examples=12,
    pinned=[(Style(), (-1, -2))],
)
def test_static_attributes_are_seen_and_kept(style: Style, labels: tuple[Any, ...]) -> None:
    """One jitted function serves modules that differ in a static attribute, and changes none."""
    with style.defaults():
        jitted = style.apply(nnx.jit, lambda model: ModuleWith(label=model.label))
        for label in labels:
            model = ModuleWith(label=label)
            # As in JAX, static values that compare equal count as the same.
            assert_same([jitted(model).label, model.label], [label, label])


@law(styles(transform="jit_partial", modes=WITHOUT_UPDATES), examples=4, needs=["nnx.jit_partial"])
def test_jit_partial_follows_or_refuses_later_variables(style: Style) -> None:
    """A module passed to a `jit_partial` at call time is updated, or else refused."""
    program = Program()
    with style.defaults(), unless_refused(ValueError, "Variable in non-partial arguments"):
        got = program.effects_of(
            lambda a, b, x: style.call(
                nnx.jit_partial(program.function(), a, **style.keywords), b=b, x=x
            )
        )
        assert_alike(got, program.effects_of(program.run, on_host))


@law(one_of(modes_of("jit_partial")), examples=2, needs=["nnx.jit_partial"])
def test_jit_partial_refuses_to_write_from_another_trace(mode: str) -> None:
    """Called inside another transform, a `jit_partial` cannot leak tracers into its module."""
    model = counter()
    with Style(mode).defaults(), refused(TraceContextError, "Cannot mutate"):
        traced(partial(nnx.jit_partial(accumulate, model), on_host([1, 1])))
    assert_alike(model, counter(on_host))
