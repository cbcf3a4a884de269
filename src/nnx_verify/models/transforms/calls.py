"""A transform, and the call of a program under it."""

from dataclasses import dataclass
from typing import Any

from nnx_verify.models.transforms.adapters import ADAPTERS, Function
from nnx_verify.models.transforms.programs import Program, on_host
from nnx_verify.models.transforms.styles import Style


@dataclass(frozen=True)
class Transform:
    """One of NNX's transforms, such as "jit", and the way in which it is asked for."""

    name: str
    style: Style = Style()  # noqa: RUF009

    @property
    def takes_shared_variables(self) -> bool:
        """In graph mode all do, but a few only if they have graph updates too."""
        particular = self.name in ("custom_vjp", "eval_shape", "make_jaxpr")
        return self.style.updates if particular else self.style.graph

    def around(self, f: Function) -> Function:
        """`f(a, b, x)` under the transform. Build and call it within `style.defaults()`."""
        transformed = ADAPTERS[self.name](self.style, f)
        return lambda a, b, x: transformed(a, b, x)


@dataclass(frozen=True)
class TransformedCall:
    """A program that is called under one transform, or under two."""

    outer: Transform
    program: Program = Program()  # noqa: RUF009
    inner: Transform | None = None
    times: int = 1

    def transformed(self) -> dict[str, Any]:
        with self.outer.style.defaults():
            f = self.program.function()
            f = self.outer.around(self.inner.around(f) if self.inner else f)
            return self.program.effects_of(f, times=self.times)

    def plain(self) -> dict[str, Any]:
        return self.program.effects_of(self.program.run, on_host, self.times)

    def uses(self, *names: str) -> bool:
        return any(each and each.name in names for each in (self.outer, self.inner))
