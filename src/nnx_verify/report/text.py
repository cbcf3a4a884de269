"""Text that any file, pipe or terminal can take, and patterns for ids."""

import re


def encodable(text: str) -> str:
    """A lone surrogate is no character, so it becomes its escape."""
    return text.encode("utf-8", "backslashreplace").decode()


def matches(id: str, pattern: str) -> bool:
    """Only `*` is special, since ids hold brackets."""
    if "*" not in pattern:
        return id == pattern
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), id, re.DOTALL) is not None
