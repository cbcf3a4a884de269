"""A finding's lines, as GitHub Actions marks them in a pull request."""

from collections.abc import Iterator
from pathlib import Path

from nnx_verify.report.model import Diff

IN_TEXT = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
IN_PROPERTY = IN_TEXT | str.maketrans({":": "%3A", ",": "%2C"})


def annotations(diff: Diff, folder: Path) -> Iterator[str]:
    """`folder` is where the command ran, from the top of the repository."""
    for cause, difference in zip(diff.causes, diff.differences, strict=True):
        level = "error" if cause.id in diff.failing else "warning"
        for location in () if cause.is_accepted else difference.locations:
            file, _, line = location.rpartition(":")
            name, title = (x.translate(IN_PROPERTY) for x in ((folder / file).as_posix(), cause.id))
            text = cause.text.translate(IN_TEXT)
            yield f"::{level} file={name},line={line},title={title}::{text}"
