"""A finding as a short test or a bug report.

In the target, `programs` finds the code: a known bug's reproduction, a listed change's example, or
a transcript that `contrast` has cut down. The command's own process lays it out with `documents`.
"""


class ExportError(Exception):
    """Why a finding cannot become a test."""
