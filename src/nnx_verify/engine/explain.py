"""A failure, told so that it can be understood and replayed."""

import re
import shlex
import textwrap
import traceback
from pathlib import PurePath

from nnx_verify.engine.runtime import versions

LONGEST_MESSAGE = 1500


def explain(statement: str, case: str, error: BaseException, replay: str, calls: str) -> str:
    parts = [
        statement,
        "",
        *([f"Smallest case: {case}"] if case else []),
        what_went_wrong(error),
        *([f"The calls:\n{textwrap.indent(calls, '    ')}"] if calls else []),
        "",
        versions(),
        f"Replay: {replay}",
    ]
    return "\n".join(parts)


def message_of(error: BaseException) -> str:
    message = textwrap.dedent(str(error)).strip()[:LONGEST_MESSAGE]
    if not isinstance(error, AssertionError) or not message:
        message = f"{type(error).__name__}: {message}"
    # Addresses differ from one process to the next, and findings must not.
    return re.sub(r"\b0x[0-9a-f]{6,}", "0x…", message)


def what_went_wrong(error: BaseException) -> str:
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not {"engine", "assertions.py", "contextlib.py", "_pytest"}
        & set(PurePath(frame.filename).parts[-2:])
    ]
    lines = [
        f"  in {PurePath(frame.filename).name}:{frame.lineno}: {frame.line}"
        for frame in frames[:1] + frames[1:][-2:]
    ]
    return "\n".join([message_of(error), *lines])


def replay_command(id: str, case: str) -> str:
    words = ["pytest", "--pyargs", "nnx_verify.properties", "--nnx-law", id]
    return shlex.join([*words, "--nnx-case", case] if case else words)
