"""Tracing, lowering and compiling ahead of time."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from hypothesis import strategies as st

from nnx_verify.assertions import assert_same, refused
from nnx_verify.models.transforms.calls import Transform, TransformedCall
from nnx_verify.models.transforms.counters import accumulate, counter
from nnx_verify.models.transforms.outlines import assert_alike, outline
from nnx_verify.models.transforms.programs import ModuleWith, Program, on_host
from nnx_verify.models.transforms.styles import Style
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.transforms import count_transforms, transformed_calls, transforms

JITS = ["jit", "jit_partial"]
STAGES = "nnx.jit.lower"
COMPILED_FACTS = [
    *("as_text", "cost_analysis", "memory_analysis", "runtime_executable", "input_shardings"),
    *("output_shardings", "in_tree", "out_tree", "in_avals", "donate_argnums", "args_info"),
]


def stage(transform: Transform, f: Any, method: str, **arguments: Any) -> tuple[Any, Any]:
    """What `method` of the jitted `f` returns, and a way to give a later stage the arguments."""
    style = transform.style
    if transform.name == "jit":
        jitted = style.apply(nnx.jit, f)
    else:
        *bound, last = arguments
        jitted = nnx.jit_partial(f, *map(arguments.get, bound), **style.keywords)
        arguments = {last: arguments[last]}
    invoke: Any = partial(style.call, **arguments)
    return invoke(getattr(jitted, method)), invoke


@law(
    transformed_calls(among=JITS),
    st.booleans(),
    examples=3 * count_transforms(JITS),
    needs=[STAGES],
)
def test_compiled_function_equals_plain_python(call: TransformedCall, trace_first: bool) -> None:
    """Lowering and compiling change nothing, and calling the result is the plain call."""

    def ahead_of_time(a: Any, b: Any, x: Any) -> Any:
        method = "trace" if trace_first else "lower"
        staged, invoke = stage(call.outer, call.program.function(), method, a=a, b=b, x=x)
        compiled = (staged.lower() if trace_first else staged).compile()
        assert_alike((a, b, x), call.program.arguments(on_host))
        return invoke(compiled)

    with call.outer.style.defaults():
        assert_alike(call.program.effects_of(ahead_of_time), call.plain())


@law(transformed_calls(among=JITS), examples=3 * count_transforms(JITS), needs=[STAGES])
def test_jitted_eval_shape_changes_nothing(call: TransformedCall) -> None:
    """A jitted function's `eval_shape` outlines its result and leaves the arguments alone."""
    a, b, x = call.program.arguments()
    with call.outer.style.defaults():
        shapes, _ = stage(call.outer, call.program.function(), "eval_shape", a=a, b=b, x=x)
    assert_same(outline(shapes), outline(call.plain()["out"][0]))
    assert_alike((a, b, x), call.program.arguments(on_host))


@law(
    st.sampled_from(["eval_shape", "trace", "lower"]),
    st.booleans(),
    examples=12,
    needs=["config.nnx_graph_updates"],
)
def test_every_stage_refuses_sharing_in_tree_mode(method: str, named: bool) -> None:
    """In tree mode, shared Variables are refused ahead of time as they are in a call."""
    a, b, x = Program(shared="variable").arguments()
    transform = Transform("jit", Style("tree", named=named))
    with transform.style.defaults(), refused(ValueError, r"(?i)alias|duplicate|shared"):
        stage(transform, Program().function(), method, a=a, b=b, x=x)


@law(transforms(among=JITS), examples=count_transforms(JITS), needs=[STAGES])
def test_lowering_options_take_effect(transform: Transform) -> None:
    """A lowering is shown in the dialect, with the detail and for the platform that are asked."""
    with transform.style.defaults():
        traced, _ = stage(transform, accumulate, "trace", model=counter(), x=on_host([1, 1]))
        lowered = traced.lower()
        assert "stablehlo." in lowered.as_text() and "loc(" not in lowered.as_text()
        assert "loc(" in lowered.as_text(debug_info=True)
        assert "HloModule" in lowered.as_text("hlo")
        assert "HloModule" in lowered.compiler_ir("hlo").as_hlo_text()
        sine = stage(
            transform,
            lambda m, x: jax.lax.platform_dependent(x, tpu=jnp.sin, default=jnp.cos),
            "trace",
            m=ModuleWith(),
            x=on_host([1, 1]),
        )[0]
        assert "stablehlo.sine" in sine.lower(lowering_platforms=("tpu",)).as_text()
        assert "accumulate" in lowered.as_text()


@law(transforms(among=JITS), st.sampled_from(COMPILED_FACTS), examples=11, needs=[STAGES])
def test_compiled_function_describes_itself(transform: Transform, fact: str) -> None:
    """The descriptions that JAX's compiled functions offer can be read from NNX's."""
    with transform.style.defaults():
        lowered, _ = stage(transform, accumulate, "lower", model=counter(), x=on_host([1, 1]))
        described = getattr(lowered.compile(), fact)
    assert (described() if callable(described) else described) is not None
