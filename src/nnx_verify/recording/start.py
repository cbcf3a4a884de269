"""Starts the recorder. Each part waits until the program itself imports what it watches."""

import atexit
import random
import site
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from nnx_verify.recording import chance, links, log
from nnx_verify.recording.plan import plan


class AfterImport:
    """A finder that runs an action once its module has loaded."""

    def __init__(self, actions: dict[str, Callable[[ModuleType], None]]) -> None:
        self.actions = actions

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if not (action := self.actions.pop(name, None)):
            return None
        try:
            spec: Any = find_spec(name)
        finally:
            self.actions[name] = action
        if spec and spec.loader:
            load = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (load(module), action(module))
        return spec


def watch(part: str) -> Callable[[ModuleType], None]:
    def action(module: ModuleType) -> None:
        try:
            import_module(f"nnx_verify.recording.{part}").watch(module)
        except Exception as error:
            log.write("trouble", log.one_line(repr(error)))

    return action


def write_death() -> None:
    if error := getattr(sys, "last_value", None):
        log.write_error("death", error)


def start() -> None:
    if plan().packages:
        site.addsitedir(plan().packages)
    links.copy_on_write()
    chance.take_over(random)
    actions = {"flax.nnx": watch("nnx"), "orbax.checkpoint": watch("checkpoints")}
    actions |= {"numpy.random": chance.take_over_numpy, "jax": chance.restart}
    sys.meta_path.insert(0, AfterImport(actions))
    atexit.register(write_death)
