"""Writes docs/known-failures.md from the known failures. Run it as a module."""

from typing import Any

from packaging.specifiers import SpecifierSet

from nnx_verify.engine.known_failures import bugs

HEAD = """\
# Known failures

Bugs in Flax that the laws show. A run reports each as `known` and stays green, and says when one
is fixed. This page is generated from `src/nnx_verify/engine/known_failures/` by
`python -m nnx_verify.engine.known_failures.page`. The entries are model-labelled: each was
confirmed by running it, but only those with a link are known to have been reported
upstream.

Each reproduction raises because of its bug, given these imports:

```python
import copy
import functools

import flax
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen, nnx
```
"""


def unfixed() -> dict[str, dict[str, Any]]:
    return {
        name: bug for name, bug in sorted(bugs().items()) if "99" in SpecifierSet(bug["releases"])
    }


def linked(bug: dict[str, Any]) -> str:
    return str(bug["summary"] + (f" ([upstream]({bug['link']}))" if "link" in bug else ""))


def is_silent(bug: dict[str, Any]) -> bool:
    return any("predicts" in symptom for symptom in bug["symptoms"])


def section(name: str, bug: dict[str, Any]) -> str:
    fields = {"releases": "Releases", "python": "Python", "jax": "JAX"}
    where = " ".join(f"{label}: `{bug[key]}`." for key, label in fields.items() if key in bug)
    return f"### {name}\n\n{linked(bug)} {where}\n\n```python\n{bug['reproduction'].strip()}\n```\n"


def page() -> str:
    parts = [HEAD]
    for title, silent in [("Silent wrong results", True), ("Errors", False)]:
        parts.append(f"## {title}\n")
        parts += [section(*each) for each in unfixed().items() if is_silent(each[1]) == silent]
    rows = [
        f"| {name} | `{bug['releases']}` | {linked(bug)} |"
        for name, bug in sorted(bugs().items())
        if name not in unfixed()
    ]
    table = ["## Fixed since\n", "| entry | releases | what went wrong |", "|---|---|---|", *rows]
    return "\n".join([*parts, *table, ""])


if __name__ == "__main__":
    print(page(), end="")
