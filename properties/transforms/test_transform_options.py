"""On plain arrays, each transform is its JAX namesake, option by option."""

import re
from functools import partial
from typing import Any

from flax import nnx

from nnx_verify.assertions import assert_same, refused
from nnx_verify.flax_api import has
from nnx_verify.models.transforms.calls import Transform
from nnx_verify.models.transforms.options import (
    OPTIONS,
    function_for,
    in_jax,
    looping,
    operands,
    required,
    setting,
    staged,
)
from nnx_verify.models.transforms.styles import Style
from nnx_verify.plugin.declarations import law
from nnx_verify.strategies.rows import Row
from nnx_verify.strategies.transforms import count_transforms, modes_of, one_of, transforms

JAX_REFUSALS = (ValueError, TypeError, RuntimeError, AssertionError)
GRADIENTS = ["grad", "value_and_grad"]


def option_row(transform: str) -> Row:
    """Every option in every mode. The decorator form ends in the direct one, so it tries both."""
    cases = [
        (Transform(transform, Style(mode, decorator=mode != "graph")), option)
        for mode in modes_of(transform)
        for option in ("none", *OPTIONS[transform])
        if has(f"nnx.{transform}({option})")
    ]
    arrival = "nnx.shard_map(check_vma)" if transform == "shard_map" else f"nnx.{transform}"
    return Row(one_of(cases), needs=[arrival], examples=len(cases))


def in_nnx(transform: Transform, f: Any, **options: Any) -> Any:
    match transform.name:
        case "jit_partial":
            return lambda x, y: nnx.jit_partial(f, x, **options)(y)
        case "fori_loop":
            return looping(nnx.fori_loop)(f, **options)
        case "checkify":
            return nnx.checkify(f, **options)
    return transform.style.apply(getattr(nnx, transform.name), f, **options)


@law(each={name: option_row(name) for name in OPTIONS})
def test_option_means_what_it_does_in_jax(case: tuple[Transform, str]) -> None:
    """With an option set or left out, NNX stages the program or raises the error that JAX does."""
    transform, option = case
    name = transform.name
    options = required(name) | ({} if option == "none" else {option: setting(option)})

    def program(lift: Any) -> list[str]:
        return staged(lambda: lift(function_for(name, option), **options)(*operands(name, option)))

    with transform.style.defaults():
        try:
            expected = program(in_jax(name))
        except JAX_REFUSALS as error:
            with refused(type(error), re.escape(str(error)[:12])):
                program(partial(in_nnx, transform))
        else:
            assert_same(program(partial(in_nnx, transform)), expected)


@law(transforms(among=GRADIENTS), examples=count_transforms(GRADIENTS))
def test_gradients_take_only_real_numbers_by_default(transform: Transform) -> None:
    """As in JAX, whole-number inputs and complex results are refused unless an option allows."""
    for option in ("allow_int", "holomorphic"):
        with transform.style.defaults(), refused(TypeError, option):
            lifted = in_nnx(transform, function_for(transform.name, option))
            staged(partial(lifted, *operands(transform.name, option)))
