"""The two ways to check a subject: in pytest, and without it."""

from nnx_verify.engine.check import matches
from nnx_verify.engine.items import Test, as_test
from nnx_verify.engine.options import Options
from nnx_verify.laws.subject import Subject
from nnx_verify.report.finding import Finding
from nnx_verify.subjects.examination import Examination, release_models
from nnx_verify.subjects.validation import require_distinct, validate

__all__ = ["Subject", "check", "laws_for"]


def laws_for(subject: Subject, *others: Subject) -> Test:
    """A pytest function with one item for each subject and law. Assign it to a `test_` name."""
    subjects = [validate(each) for each in (subject, *others)]
    require_distinct(subjects)
    return as_test({law.label: law for each in subjects for law in Examination(each).laws.values()})


def check(
    subject: Subject,
    *,
    only: str = "*",
    profile: str = "default",
    seed: int | None = None,
    shrink: bool = True,
) -> list[Finding]:
    """Check a subject, and return a finding for each law. A law that fails raises nothing.

    Args:
        only: the name of the law to run; `*` matches anything.
        profile: how many inputs a strategy supplies: "quick", "default" or "thorough".
        seed: gives other weights, and other inputs from a strategy.
        shrink: whether to look for the smallest failing inputs from a strategy.
    """
    options = Options(profile, seed, shrink)
    laws = Examination(validate(subject)).laws
    chosen = [law for name, law in laws.items() if matches(name, only) or matches(law.id, only)]
    if not chosen:
        raise ValueError(f"only={only!r} matches none of this subject's laws: {', '.join(laws)}")
    for law in chosen:
        law.select()
    try:
        return [law.run(options) for law in chosen]
    finally:
        release_models()
