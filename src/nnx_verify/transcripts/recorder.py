"""Writes down the operations of our code that touch Flax or JAX."""

import inspect
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial, wraps
from itertools import count
from typing import Any

import flax
import jax
from flax import nnx

from nnx_verify.flax_api import is_object, is_variable
from nnx_verify.snapshots import is_array
from nnx_verify.transcripts.kinds import (
    is_array_access,
    is_our_class,
    is_ours,
    is_shared,
    noun_for,
    parameters_of,
)
from nnx_verify.transcripts.lines import Line, needed
from nnx_verify.transcripts.parts import parts_of
from nnx_verify.transcripts.rewriting import reporting_to
from nnx_verify.transcripts.spelling import (
    Unspeakable,
    arguments,
    class_source,
    literal,
    public_names,
)

MOST_LINES = 2000
READS = ("nnx.Rngs", "get_", "items", "keys", "values", "jnp.", "jax.")
BUILT_IN = (delattr, dict, dir, divmod, hash, len, list, repr, round, sorted)


class Part:
    """An attribute or an item, which is read, written or deleted as entry 0 of this."""

    def __init__(self, recorder: "Recorder", kind: str, owner: Any, key: Any) -> None:
        self.recorder, self.kind, self.operands = recorder, kind, (owner, key)
        named = f"{{0}}.{key}" if str(key).isidentifier() else "getattr({0}, {1})"
        self.text = named if kind == "attr" else "{0}[{1}]"

    def function(self, verb: str) -> Any:
        attributes = {"get": getattr, "set": setattr, "del": delattr}
        return attributes[verb] if self.kind == "attr" else getattr(operator, f"{verb}item")

    def __getitem__(self, _: int) -> Any:
        return self.recorder.read(self.text, self.function("get"), *self.operands)

    def __setitem__(self, _: int, value: Any) -> None:
        text = "setattr({0}, {1}, {2})" if "getattr(" in self.text else f"{self.text} = {{2}}"
        self.recorder.write(text, self.function("set"), *self.operands, value)

    def __delitem__(self, _: int) -> None:
        text = "delattr({0}, {1})" if "getattr(" in self.text else f"del {self.text}"
        self.recorder.write(text, self.function("del"), *self.operands)


class Recorder:
    slice = slice

    def __init__(self) -> None:
        self.lines: list[Line] = []
        self.classes: dict[type, Line] = {}
        self.known: dict[int, tuple[str, Any]] = {}  # by id; it keeps each value alive
        self.stand_ins: dict[int, Any] = {}
        self.numbers = count()
        self.is_on = True

    # What rewritten code calls

    def attribute(self, owner: Any, name: str) -> Part:
        return Part(self, "attr", owner, name)

    def item(self, owner: Any, key: Any) -> Part:
        return Part(self, "item", owner, key)

    def operation(self, sign: str, left: Any, right: Any) -> Any:
        is_in_place = sign.endswith("=") and sign not in ("<=", ">=", "==", "!=")
        text = f"{{0}} {sign[:-1] if is_in_place else sign} {{1}}"
        scope = {"left": left, "right": right}

        def compute(*_: Any) -> Any:
            exec(f"left {sign} right" if is_in_place else f"left = left {sign} right", scope)
            return scope["left"]

        if not any(map(self.is_live, (left, right))):
            return compute()
        return self.recorded(
            partial(self.filled, text, left, right), compute, is_read=is_array(left)
        )

    def callee(self, function: Any) -> Any:
        if not self.is_on or is_ours(function):
            return function
        if function is jax.jit:  # laws use it only to compile less often
            return lambda body, **_: lambda *args: body(*jax.device_put(args))
        if function is jax.eval_shape or function is jax.make_jaxpr:
            return partial(self.untraced, function)
        if function is getattr:
            return lambda *args: getattr(*args) if args[2:] else self.attribute(*args)[0]
        if function is setattr:
            return lambda owner, name, value: self.attribute(owner, name).__setitem__(0, value)
        if type(function) is partial:
            inner = self.callee(function.func)
            return partial(inner, *function.args, **function.keywords)
        if isinstance(function, type) and is_our_class(function):
            return partial(self.build, function)
        if is_object(function) and is_ours(type(function).__call__):
            return function
        is_generic = function in BUILT_IN if type(function) in (type, type(len)) else False
        if is_generic or getattr(function, "__module__", "") == "_operator":
            return lambda *args, **kwargs: (
                self.call(function, *args, **kwargs)
                if any(is_variable(x) or is_object(x) or isinstance(x, nnx.State) for x in args)
                else function(*args, **kwargs)
            )
        owner = getattr(function, "__self__", None) if inspect.isroutine(function) else None
        is_public = id(function) in public_names() or id(owner) in public_names()
        is_recorded = (
            is_public or id(function) in self.known or self.is_live(owner) or self.is_live(function)
        )
        return (
            partial(self.call, function)
            if is_recorded and function is not jax.device_put
            else function
        )

    def untraced(self, trace: Any, body: Any, *args: Any, **options: Any) -> Any:
        """Laws use these two to compile nothing, where a user would simply make the calls."""

        def run(traced: Callable[[], Any], *args: Any) -> Any:
            self.callee(body)(*jax.device_put(args))
            with self.turned(on=False):
                return traced()

        if trace is jax.eval_shape:
            return run(partial(trace, body, *args, **options), *args)
        return lambda *given: run(partial(trace(body, *args, **options), *given), *given)

    # Recording

    def is_live(self, x: Any) -> bool:
        """Whether this comes from Flax or JAX, unlike our own data."""
        is_flaxs = is_object(x) or is_variable(x) or isinstance(x, jax.core.Tracer | nnx.State)
        return self.is_on and (is_flaxs or id(x) in self.known)

    def read(self, text: str, get: Any, owner: Any, key: Any) -> Any:
        if not self.is_live(owner):
            return get(owner, key)
        before = len(self.lines)
        found = self.recorded(
            partial(self.filled, text, owner, key), partial(get, owner, key), is_read=True
        )
        if len(self.lines) > before and (inspect.ismethod(found) or inspect.isbuiltin(found)):
            self.known[id(found)] = self.lines.pop().code, found  # it is written where it is called
        return found

    def write(self, text: str, change: Any, *operands: Any) -> None:
        if self.is_live(operands[0]):
            self.recorded(
                partial(self.filled, text, *operands), partial(change, *operands), binds=False
            )
        else:
            change(*operands)

    def filled(self, text: str, *operands: Any) -> str:
        return text.format(
            *(self.spell(x) if f"{{{n}}}" in text else "" for n, x in enumerate(operands))
        )

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        args = tuple(self.stand_in(list(x) if isinstance(x, Iterator) else x) for x in args)
        kwargs = {name: self.stand_in(x) for name, x in kwargs.items()}
        name = public_names().get(id(function)) or getattr(function, "__name__", "")
        owner = getattr(function, "__self__", None)
        if owner is flax.config and getattr(owner, args[0], None) == args[1]:
            return None

        def code() -> str:
            if is_array_access(name, owner, args, kwargs):  # as every release spells it
                return " = ".join([f"{self.spell(owner)}[...]", *map(self.spell, args)])
            callee = self.spell(function).removesuffix(".__call__")
            return f"{callee}({arguments(args, kwargs, self.spell)})"

        is_read = name.startswith(READS)
        return self.recorded(
            code, partial(function, *args, **kwargs), is_read=is_read, binds=name != "set_value"
        )

    def recorded(
        self,
        code: Callable[[], str],
        action: Callable[[], Any],
        *,
        is_read: bool = False,
        binds: bool = True,
    ) -> Any:
        """What has no spelling is left out. Running the transcript shows whether it mattered."""
        line = Line("", is_read=is_read, raised=True)
        with suppress(Unspeakable, RecursionError), self.turned(on=False):
            line.code = code()
        if line.code and len(self.lines) < MOST_LINES:
            self.lines.append(line)
        with self.turned(on=False):
            result = action()
        line.raised = False
        if line.code and binds:
            line.name = self.name(result)
        return result

    @contextmanager
    def turned(self, *, on: bool) -> Iterator[None]:
        before, self.is_on = self.is_on, on
        try:
            yield
        finally:
            self.is_on = before

    def name(self, x: Any) -> str:
        name = f"{noun_for(x)}__{next(self.numbers)}"
        if not is_shared(x):
            self.known.setdefault(id(x), (name, x))
        return name

    def spell(self, x: Any) -> str:
        if name := self.known.get(id(x), [""])[0] or public_names().get(id(x)):
            return name
        if inspect.isroutine(x) and not inspect.ismodule(owner := getattr(x, "__self__", inspect)):
            return f"{self.spell(owner)}.{x.__name__}"
        if inspect.isbuiltin(x):
            return f"operator.{x.__name__}" if x.__module__ == "_operator" else x.__name__
        if isinstance(x, type) and is_our_class(x):
            return self.declared(x)
        if is_object(x) or is_variable(x) or isinstance(x, jax.Array | nnx.State | nnx.GraphDef):
            for name, root in reversed(self.known.values()):
                for path, part in parts_of(root, name):
                    if part is x:
                        self.lines.append(Line(path, name := self.name(x), is_read=True))
                        return name
        return literal(x, self.spell)

    # Our own classes and functions, where Flax gets hold of them

    def declared(self, kind: type) -> str:
        if issubclass(kind, nnx.Module) and getattr(kind, "_pytree__is_pytree", True):
            return "nnx.Module"
        if kind not in self.classes:
            bases = (
                "nnx.Module, pytree=False"
                if issubclass(kind, nnx.Module)
                else self.spell(kind.__mro__[1])
            )
            self.classes[kind] = Line(class_source(kind, bases))
        return kind.__name__

    def build(self, kind: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A module of ours is an empty one, to which its constructor's assignments are made."""
        construct = kind.__init__
        if not (issubclass(kind, nnx.Module) and is_ours(construct)):
            return self.call(kind, *args, **kwargs)

        def constructing(module: Any, /, *args: Any, **kwargs: Any) -> None:
            kind.__init__ = construct
            self.lines.append(Line(f"{self.declared(kind)}()", self.name(module)))
            construct(module, *args, **kwargs)

        kind.__init__ = constructing
        return kind(*args, **kwargs)

    def stand_in(self, x: Any) -> Any:
        """A function of ours becomes one whose first call is written down as its body."""
        if type(x) is list and any(map(is_ours, x)):
            return [*map(self.stand_in, x)]
        if id(x) in self.known or not is_ours(x.func if type(x) is partial else x):
            return x
        if id(x) not in self.stand_ins:
            line = Line("*args, **kwargs", is_read=True, body=[])

            @wraps(x)
            def called(*args: Any, **kwargs: Any) -> Any:
                if line.body or line.code != "*args, **kwargs":
                    with self.turned(on=False):
                        return x(*args, **kwargs)
                return self.follow(line, x, args, kwargs)

            line.name = self.name(called)
            self.lines.append(line)
            self.stand_ins[id(x)] = called, x
        return self.stand_ins[id(x)][0]

    def follow(
        self, line: Line, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        outer, known, self.lines = self.lines, dict(self.known), []
        named = dict(zip(parameters_of(function), args, strict=False)) | kwargs
        self.known |= {id(x): (name, x) for name, x in named.items() if not is_shared(x)}
        line.code, line.body = ", ".join(named), self.lines
        try:
            with self.turned(on=True):
                result = function(*args, **kwargs)
            with suppress(Unspeakable, RecursionError):
                self.lines.append(Line(f"return {self.spell(result)}"))
            return result
        finally:
            self.lines, self.known = outer, known


def transcript(action: Callable[[], object]) -> list[Line]:
    """The calls that `action` makes, up to its end or its error."""
    recorder = Recorder()
    public_names.cache_clear()
    try:
        with reporting_to(recorder), suppress(Exception):
            action()
    finally:
        recorder.is_on = False
    return needed([*recorder.classes.values(), *recorder.lines])
