"""The ways in which a request can fail before any law runs."""

from nnx_verify.releases.credentials import redact


class UsageError(Exception):
    """The request is wrong, so no target can serve it."""


class TargetError(Exception):
    """One target cannot be installed. The others go on."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class NoSolution(TargetError):
    """The index answered, and has no wheels that meet the requirements."""
