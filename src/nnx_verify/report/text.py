"""Text that any file, pipe or terminal can take."""


def encodable(text: str) -> str:
    """A lone surrogate is no character, so it becomes its escape."""
    return text.encode("utf-8", "backslashreplace").decode()
