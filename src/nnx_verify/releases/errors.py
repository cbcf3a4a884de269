"""The two ways in which a request can fail before any law runs."""

import re


class UsageError(Exception):
    """The request is wrong, so no target can serve it."""


class TargetError(Exception):
    """One target cannot be installed. The others go on."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


def redact(text: str) -> str:
    """The text without the credentials of its URLs, since reports get published."""
    return re.sub(r"(https?://)[^/\s]*@", r"\1", text)
