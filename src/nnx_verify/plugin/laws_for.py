"""A subject's laws as a pytest test."""

from nnx_verify.plugin.items import Test, as_test
from nnx_verify.subjects.checks import SubjectChecks
from nnx_verify.subjects.subject import Subject
from nnx_verify.subjects.validation import require_distinct, validate


def laws_for(subject: Subject, *others: Subject) -> Test:
    """A pytest function with one item for each subject and law. Assign it to a `test_` name."""
    subjects = [validate(each) for each in (subject, *others)]
    require_distinct(subjects)
    return as_test(
        {law.label: law for each in subjects for law in SubjectChecks(each).laws.values()}
    )
