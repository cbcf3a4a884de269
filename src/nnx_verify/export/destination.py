"""Where an exported test goes. A file that is there stays, unless the user says otherwise."""

import os
import re
import sys
from pathlib import Path

from nnx_verify.export import ExportError
from nnx_verify.report.storage import write_atomically

LONGEST_NAME = 200


def destination(output: Path, id: str, force: bool, pattern: str) -> Path | None:
    """None stands for standard output. A clash is refused now, not after the search."""
    if str(output) == "-":
        return None
    if os.path.isdir(output) or not (output.suffix or os.path.lexists(output)):
        name = re.sub(r"\W+", "_", id).strip("_")[:LONGEST_NAME]
        output /= pattern.format(name)
    if os.path.lexists(output) and not force:
        raise ExportError(f"{output} exists. Name another file with -o, or give --force.")
    return output


def write(path: Path | None, text: str, force: bool) -> None:
    if path is None:
        sys.stdout.write(text)
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if force:
            write_atomically(path, text)
        else:
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        raise ExportError(f"Writing {path} failed: {error.strerror}.") from error
