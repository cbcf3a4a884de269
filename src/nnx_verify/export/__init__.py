"""A finding as a pytest file that needs nothing of ours.

No law is written twice: `script` writes a few lines that call the law on its case, `reach` finds
the definitions that those lines need, and `listing` copies their source in front of them.
`evidence` runs in the command's process. All else runs in the target, entered through `plugin`.
"""


class ExportError(Exception):
    """Why a finding cannot become a stand-alone test."""
