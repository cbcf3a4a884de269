"""Keeps the credentials of URLs out of whatever is printed or stored."""

import re
from urllib.parse import unquote

# Up to the last @ before the path, or up to the first if a password holds a bare slash.
LOGIN = re.compile(r"(?<=://)(?!git@)([^\s/]+|[^\s/:@\[]*:(?!\d+/)[^\s@]*)@")
QUERY = re.compile(r"""(\w://[^\s?]*)\?([^\s#"`]*[^\s#"`'.,:)])""")
SHORTEST_SECRET = 6  # a shorter word of a query is a switch, and too common to hide


def redact(text: str, *, source: str = "") -> str:
    """The text without the logins and queries of its URLs, nor any part of those in `source`."""
    text = QUERY.sub(r"\1", LOGIN.sub("", text))
    for secret in sorted(secrets_in(source), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def secrets_in(text: str) -> set[str]:
    """git and ssh quote them in forms of their own, such as `me:password@host: denied`."""
    logins = LOGIN.findall(text)
    words = [login.partition(":")[2] or login for login in logins]
    words += [
        pair.partition("=")[2] or pair
        for _, query in QUERY.findall(text)
        for pair in re.split("[&@]", query)
    ]
    found = [f"{login}@" for login in logins] + [w for w in words if len(w) >= SHORTEST_SECRET]
    return {*found, *map(unquote, found)}
