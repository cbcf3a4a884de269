"""What an exported test calls if its finding cannot be written as plain Flax."""

import pkgutil
from importlib import import_module
from pathlib import Path
from typing import Any

from nnx_verify import properties
from nnx_verify.engine.explain import message_of
from nnx_verify.engine.recipes import parse
from nnx_verify.export.order import ABSENT
from nnx_verify.options import Options
from nnx_verify.plugin.items import checks_of
from nnx_verify.report.changes import same
from nnx_verify.subjects.checks import SubjectChecks
from nnx_verify.subjects.files import subjects_in
from nnx_verify.subjects.observations import observations_of


def check_named(id: str, subjects: str = "") -> Any:
    found: list[Any] = []
    for own in map(SubjectChecks, subjects_in(Path(subjects).resolve())) if subjects else ():
        found += [*own.laws.values(), *observations_of(own)]
    topic, _, name = id.partition("[")[0].partition(".")
    for module in pkgutil.walk_packages(properties.__path__, f"{properties.__name__}."):
        if module.name.endswith(f".test_{topic}"):
            found += checks_of(getattr(import_module(module.name), f"test_{name}"))
    (check,) = (each for each in found if each.id == id)
    return check


def failure_of(id: str, case: str = "", *, subjects: str = "", **options: Any) -> str | None:
    """How a built-in law fails on a case, or a law on a subject. No known bug is excused."""
    law = check_named(id, subjects)
    if subjects:
        finding = law.run(Options(**options))
        return None if finding.status == "passed" else finding.detail
    error = law.error_of(lambda: law.body(**parse(case)))
    return message_of(error) if error else None


def changes_in(id: str, before: dict[str, dict[str, Any]], *, subjects: str = "") -> list[str]:
    """The values of an observation that are no longer these, by case and aspect."""
    observed = check_named(id, subjects).run(Options()).observed
    return [
        f"{aspect} was {old}, and is {new}"
        for case, facts in before.items()
        for aspect, old in facts.items()
        if not same(old, new := observed.get(case, {}).get(aspect, ABSENT))
    ]
