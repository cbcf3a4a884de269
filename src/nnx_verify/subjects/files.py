"""The Subjects in a user's file."""

import sys
import traceback
from collections.abc import Iterator
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from nnx_verify.subjects.checks import SubjectLaw
from nnx_verify.subjects.subject import Subject
from nnx_verify.subjects.validation import require_distinct, validate


class SubjectsFileError(Exception):
    pass


def subjects_in(path: Path) -> list[Subject]:
    if not path.is_file():
        raise SubjectsFileError(f"{path} is not a file.")
    try:
        module = load(path)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # also sys.exit and pytest.skip, which must not look like a pass
        raise SubjectsFileError(f"{path} could not be imported.\n{told(error)}") from None
    subjects = list(dict.fromkeys(found_in(list(vars(module).values()))))
    if not subjects:
        raise SubjectsFileError(
            f"{path} has no Subject. Assign one at the top level of the file, as in "
            '`encoder = Subject(name="encoder", build=..., inputs=(x,))`.'
        )
    try:
        require_distinct([validate(subject) for subject in subjects])
    except ValueError as error:
        raise SubjectsFileError(f"{path}: {error}") from None
    return subjects


def load(path: Path) -> ModuleType:
    """Import a file so that it finds its siblings, as a script or as part of a package would."""
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    sys.path.insert(0, str(root))
    name = f"nnx_subjects_{path.stem.replace('.', '_')}"  # its own name may be taken
    if root != path.parent:
        sys.path.append(str(path.parent))
        name = f"{import_module('.'.join(path.parent.relative_to(root).parts)).__name__}.{name}"
    loader = SourceFileLoader(name, str(path))
    spec = spec_from_file_location(name, path, loader=loader)  # type: ignore[arg-type]
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    loader.exec_module(module)
    return module


def found_in(value: Any, depth: int = 3) -> Iterator[Subject]:
    """Subjects by themselves, in lists and dicts, and inside what `laws_for` returned."""
    if isinstance(value, Subject):
        yield value
    elif isinstance(value, SubjectLaw):
        yield value.checks.subject
    elif isinstance(value, FunctionType):
        yield from found_in(vars(value).get("checks"), 1)
    elif depth and isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from found_in(each, depth - 1)


def told(error: BaseException) -> str:
    """The user's part of the traceback."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename != __file__ and "importlib" not in frame.filename
    ]
    lines = traceback.format_list(frames[:1] + frames[1:][-2:])
    text = "".join([*lines, *traceback.format_exception_only(error)]).rstrip()
    if isinstance(error, ModuleNotFoundError):
        text += "\nTo install a package in each target, name it with --with."
    return text
