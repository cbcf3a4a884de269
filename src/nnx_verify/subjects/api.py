"""Checks a subject without pytest."""

from nnx_verify.options import Options
from nnx_verify.report.finding import Finding
from nnx_verify.report.text import matches
from nnx_verify.subjects.checks import SubjectChecks, release_models
from nnx_verify.subjects.subject import Subject
from nnx_verify.subjects.validation import validate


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
    laws = SubjectChecks(validate(subject)).laws
    chosen = [
        law
        for name, law in laws.items()
        if any(matches(each, only) for each in (name, name.partition(".")[0], law.id))
    ]
    if not chosen:
        raise ValueError(f"only={only!r} matches none of this subject's laws: {', '.join(laws)}")
    for law in chosen:
        law.select()
    try:
        return [law.run(options) for law in chosen]
    finally:
        release_models()
