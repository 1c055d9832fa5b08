"""Keeping passwords out of messages.

corrie parses URLs itself and passes the password separately, so a client library has no URL with a
password to quote. Masking covers what is left: signed queries, which HTTP libraries put into their
errors, and back ends from other packages.
"""

from __future__ import annotations

import re

_IN_AUTHORITY = re.compile(r"(://[^/:@\s]*:)\S*@")
_IN_QUERY = re.compile(
    r"([?&;][\w.-]*(?:password|secret|token|key|sig|signature)=)[^&;\s]+", re.IGNORECASE
)


def masked(text: str) -> str:
    return _IN_QUERY.sub(r"\1***", _IN_AUTHORITY.sub(r"\1***@", text))


def cause_of(error: BaseException) -> str:
    """What went wrong, in one line that is safe to show."""
    return masked(" ".join(str(error).split())) or type(error).__name__


def unless_secret(error: BaseException) -> BaseException | None:
    """The error to raise another `from`, unless its traceback would show a password."""
    seen: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in seen:
        if masked(str(link)) != str(link):
            return None
        seen.append(link)
        link = link.__cause__ or link.__context__
    return error
