"""Normalising and redacting URLs whose credentials may not be percent-encoded."""

import re
from urllib.parse import quote, unquote

_HOST = r"(?:[\w.-]+|\[[\w:.%]+\])(?::\d+)?(?=[/?]|\Z)"
# `userinfo` is the shortest prefix that a host follows. It is absent if the URL starts with a host.
_URL = re.compile(rf"(?P<scheme>[a-zA-Z][\w+.-]*)://(?:(?P<userinfo>.*?)@)??(?P<location>{_HOST}.*|/[^@]*)", re.DOTALL)
# Some cameras take their credentials in the path: /user=admin&password=secret&channel=1
_SECRET_START = re.compile(r"\?|(pass|pwd|token|secret|key|auth)[\w-]*=", re.IGNORECASE)


class AmbiguousUrlError(ValueError):
    """The end of a URL's password cannot be determined. The message contains no part of the URL."""


def encode_credentials(url: str) -> str:
    """Return `url` with its user name and password percent-encoded. The function is idempotent."""
    match = _URL.fullmatch(url)
    if not match:
        raise ValueError("the URL has no valid host")
    if _is_ambiguous(match):
        raise AmbiguousUrlError(
            "the URL is ambiguous, because more than one part of it could be the host: "
            "write @ as %40, / as %2F and ? as %3F in the password, and @ as %40 in the path or query"
        )
    userinfo = quote(unquote(match["userinfo"]), safe=":") + "@" if match["userinfo"] else ""
    return f"{match['scheme'].lower()}://{userinfo}{match['location']}"


def redact_url(url: str) -> str:
    """Return `url` without its credentials, its query, and everything from a field that is named like a secret."""
    match = _URL.fullmatch(url)
    if not match:
        return _SECRET_START.split(url.rpartition("@")[2])[0]
    # With a second "@", the end of the password is ambiguous.
    return f"{match['scheme']}://" + ("…" if "@" in match["location"] else _SECRET_START.split(match["location"])[0])


def _is_ambiguous(match: re.Match[str]) -> bool:
    """Return whether the matched host could instead be a user name or part of a password that ends at a later "@"."""
    location = match["location"]
    host_pattern = "/" if match["scheme"].lower() == "unix" else _HOST
    for separator in re.finditer(f"@(?={host_pattern})", location):
        prefix, suffix = location[: separator.start()], location[separator.end() :]
        is_query_value = re.search(r"\?.*=", prefix) and re.fullmatch(r"[\w.-]+", suffix)  # ?user=me@example.org
        if match["userinfo"] or (":" in prefix and not is_query_value):
            return True
    return False
