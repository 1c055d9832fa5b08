"""The cause of a urllib3 error, without the wrappers that name its pools and connections."""

from __future__ import annotations

from urllib3.exceptions import HTTPError


def root_cause(error: BaseException) -> BaseException:
    while isinstance(error, HTTPError):
        inner = (it for it in (error.__cause__, *error.args) if isinstance(it, Exception))
        if (found := next(inner, None)) is None:
            break
        error = found
    return error
