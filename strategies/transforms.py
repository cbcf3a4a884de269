"""Transforms, the ways of asking for them, and programs that they must accept."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from hypothesis import strategies as st

from nnx_verify.flax_api import has
from nnx_verify.models.transforms.adapters import ABSTRACT, ADAPTERS, LOOPS
from nnx_verify.models.transforms.annotations import Annotation
from nnx_verify.models.transforms.calls import Transform, TransformedCall
from nnx_verify.models.transforms.mapped_steps import MappedStep
from nnx_verify.models.transforms.products import Product
from nnx_verify.models.transforms.programs import Program
from nnx_verify.models.transforms.styles import Style

TREE_MODE = "config.nnx_graph_mode"
MODES = ("updates", "graph", "tree")
WITHOUT_UPDATES = ("graph", "tree")
# The modes in which each Variable of a module can have an axis or a sharding of its own.
FILTERING_MODES = MODES if has("nnx.prefix") else ("updates",)
ONLY_IN = {
    "cached_partial": ("updates",),
    "split_inputs": ("updates",),
    "jit_partial": WITHOUT_UPDATES,
    "make_jaxpr": WITHOUT_UPDATES,
    "transform_metadata": WITHOUT_UPDATES,
    "jvp": WITHOUT_UPDATES,
    "vjp": WITHOUT_UPDATES,
}
RUNNING = tuple(name for name in ADAPTERS if name not in ABSTRACT)
UNLOOPED = tuple(name for name in RUNNING if name not in LOOPS)
# Loops and the partials fix the structure of their arguments, metadata included.
EDITABLE = tuple(name for name in UNLOOPED if not name.endswith("_partial"))
METADATA_EDITS = ("change metadata", "add metadata")
STRUCTURE_EDITS = (
    *("add variable", "add module", "change static", "replace", "tie", "link", "cycle", "delete"),
    *(["add array"] if has("arrays as attributes") else []),
)


def modes_of(transform: str = "jit", among: Iterable[str] = MODES) -> list[str]:
    """The modes in which this release offers `transform`."""
    offered = {"updates": True, "graph": has("nnx.jit(graph_updates)"), "tree": has(TREE_MODE)}
    if not has(f"nnx.{transform}"):
        return []
    if not has(f"nnx.{transform} without updates"):
        offered |= {"graph": False, "tree": False}
    return [mode for mode in among if offered[mode] and mode in ONLY_IN.get(transform, MODES)]


def one_of(values: Sequence[Any]) -> st.SearchStrategy[Any]:
    """`sampled_from`, but empty on a release with none of `values`, where the law is skipped."""
    return st.sampled_from(values) if values else st.nothing()


@st.composite
def styles(draw: st.DrawFn, *, transform: str = "jit", modes: Iterable[str] = MODES) -> Style:
    """Ways of asking for `transform`. Six examples show each mode with and without names."""
    pairs = [(mode, named) for mode in modes_of(transform, modes) for named in (False, True)]
    mode, named = draw(one_of(pairs))
    keywords = "nnx.cached_partial(graph_updates)" if transform == "cached_partial" else TREE_MODE
    return Style(mode, has(keywords) and draw(st.booleans()), draw(st.booleans()), named)


@st.composite
def transforms(
    draw: st.DrawFn, *, among: Iterable[str] = RUNNING, modes: Iterable[str] = MODES
) -> Transform:
    """A transform in a style. `count_transforms` examples show each transform in each mode."""
    names = list(among)
    if len(names) > 1:
        name, mode = draw(one_of([(t, mode) for t in names for mode in modes_of(t, modes)]))
        names, modes = [name], [mode]
    return Transform(names[0], draw(styles(transform=names[0], modes=modes)))


def every_transform(among: Iterable[str], modes: Iterable[str] = MODES) -> list[Transform]:
    """Each transform in each mode that it has, to pin a case that none of them may miss."""
    return [Transform(name, Style(mode)) for name in among for mode in modes_of(name, modes)]


def count_transforms(among: Iterable[str] = RUNNING, modes: Iterable[str] = MODES) -> int:
    return len(every_transform(among, modes))


def holders(*, modules_only: bool = False) -> st.SearchStrategy[str]:
    """The things in which a Variable can be passed."""
    kinds = ["module", "nested", *(["buffered"] if has("arrays as attributes") else [])]
    if not modules_only:
        kinds += ["list", *(["variable", "dict"] if has("Variables as arguments") else [])]
    return st.sampled_from(kinds)


@st.composite
def programs(draw: st.DrawFn, *, under: Sequence[Transform], edits: Sequence[str] = ()) -> Program:
    """Programs that all the transforms in `under` promise to run, with one or two of `edits`."""
    graph = all(transform.style.graph for transform in under)
    sharing = all(transform.takes_shared_variables for transform in under)
    results = ["array"]
    if not any(transform.name in LOOPS for transform in under):
        results += ["module", *(["variable"] if has("Variables as arguments") else [])]
        results += ["tied"] if graph else []
        if all(transform.style.updates for transform in under):
            # cached_partial works on a documented copy of each module, with the same Variables.
            copies = any(transform.name == "cached_partial" for transform in under)
            results += ["adopter"] if copies else ["adopter", "argument"]
    program = Program(
        first=draw(holders(modules_only=bool(set(edits) & set(STRUCTURE_EDITS)))),
        second=draw(holders()),
        shared=draw(st.sampled_from(["nothing", "variable", "holder"] if sharing else ["nothing"])),
        writes=draw(st.sampled_from([("second",), ("first", "second")])),
        returns=draw(st.sampled_from(results)),
    )
    if edits:
        chosen = [draw(st.sampled_from(edits)) for _ in range(draw(st.integers(1, 2)))]
        program = replace(program, edits=tuple(chosen))
    return program


@st.composite
def transformed_calls(
    draw: st.DrawFn,
    *,
    among: Iterable[str] = RUNNING,
    modes: Iterable[str] = MODES,
    edits: Sequence[str] = (),
    times: Sequence[int] = (1,),
) -> TransformedCall:
    """A program under one transform."""
    transform = draw(transforms(among=among, modes=modes))
    program = draw(programs(under=[transform], edits=edits))
    return TransformedCall(transform, program, times=draw(st.sampled_from(times)))


@st.composite
def nested_calls(draw: st.DrawFn, *, outer: Iterable[str], inner: Iterable[str]) -> TransformedCall:
    """A program under two transforms, in one mode."""
    first = draw(transforms(among=outer))
    names = [name for name in inner if modes_of(name, [first.style.mode])]
    if first.name == "jvp":  # JAX has no forward mode for a custom_vjp function
        names = [name for name in names if name != "custom_vjp"]
    second = Transform(draw(st.sampled_from(names)), first.style)
    editable = first.style.updates and {first.name, second.name} <= set(EDITABLE)
    edits = STRUCTURE_EDITS if editable else ()
    return TransformedCall(first, draw(programs(under=[first, second], edits=edits)), second)


@st.composite
def mapped_steps(draw: st.DrawFn, *, transform: str, modes: Iterable[str] = MODES) -> MappedStep:
    """Axes for each Variable, argument and result of "vmap", "pmap" or "scan"."""
    style = draw(styles(transform=transform, modes=modes))
    indices = [0, 1] if transform == "pmap" else [0, 1, -1]
    weight, x = (draw(st.sampled_from([*indices, None])) for _ in range(2))
    carried = ["carry"] if transform == "scan" and style.updates else []
    total: Any = draw(st.sampled_from([*indices, None, *carried]))
    out, made = draw(st.sampled_from(indices)), draw(st.sampled_from([None, *indices]))
    if draw(st.integers(0, 2)) == 0 or not (style.updates or has("nnx.prefix")):
        # One axis for a whole module needs no filters.
        weight = weight if isinstance(total, str) else total
        made = None if made is None else out
        style = replace(style, named=False)
    if transform == "pmap" and weight is None and total is None:
        x = x or 0
    case = MappedStep(transform, style, weight, total, x, out, made)
    if transform != "scan":
        return case
    carry = draw(st.sampled_from(["none", "array", "module"]))
    carry_at = 0 if carry == "none" else draw(st.integers(0, 2))
    return replace(case, carry=carry, carry_at=carry_at, reverse=draw(st.booleans()))


def products(*, style: Style) -> st.SearchStrategy[Product]:
    """Functions to differentiate, with a tied weight where `style` allows sharing."""
    others = ["module", *(["param", "stat"] if has("Variables as arguments") else [])]
    tied = st.booleans() if style.graph else st.just(False)
    return st.builds(Product, tied, st.sampled_from(others))


def annotations() -> st.SearchStrategy[Annotation]:
    """Sharding names for a matrix: mesh axes, or logical names with their rules."""
    axes = [("rows", None), (None, "cols"), ("rows", "cols"), ("cols", "rows"), (None, None)]
    sources = st.sampled_from(["itself", "local", *(["context"] * has("nnx.logical_axis_rules"))])
    alike = sources.map(lambda source: (source, source))
    both = st.tuples(sources, sources) if has("mesh axes beside sharding rules") else alike
    return st.builds(Annotation, st.sampled_from(axes), both, st.booleans())
