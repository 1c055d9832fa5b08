"""One spelling for an endpoint, `GET /item/{id}`, whatever the agent and the framework."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from corrie.errors import UsageError
from corrie.sources.live.traces.calls import MAX_NAME_CHARS
from corrie.stream.kernels.casts import route
from corrie.stream.settings import error_context

_METHODS = "GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|CONNECT|TRACE|QUERY"
# `GET /a`, `GET:/a` and `{GET}/a`.
_METHOD_AND_PATH = re.compile(rf"\{{?({_METHODS})[ :}}](/.*)", re.DOTALL)
# A regular expression, with groups up to two deep. An escaped or bracketed parenthesis is no group.
_ATOM = r"\\. | \[ (?: \\. | [^\]\\] )*+ \] | [^()]"
_PATTERN = rf"(?: {_ATOM} | \( (?: {_ATOM} | \( (?: {_ATOM} )*+ \) )*+ \) )*+"
_PARAMETER = re.compile(
    rf"""
      \(\?P?<\w+> {_PATTERN} \)                 # (?P<id>[0-9]+)
    | <[^<>/]+>                                 # <int:id>
    | \{{ (?: [^{{}}] | \{{[^{{}}]*\}} )+ \}}   # {{id}}, {{id:[0-9]{{4}}}}
    | (?: (?<=/) :\w+ | (?<=[\w)][.-]) :[^\W\d]\w* )    # :id, and the second of :from-:to
      (?: \( {_PATTERN} \) )?                   # :id(\d+)
      (?: [?*+] (?=[/.-]|$) )?                  # :id?, :path*
    | (?<=/) \[+ [\w.]+ \]+                     # [id]
    """,
    re.VERBOSE,
)


class Endpoints:
    def __init__(self, routes: Sequence[str]) -> None:
        """`routes` are templates for the paths whose parameters do not look like ids."""
        with error_context("routes"):
            if not isinstance(routes, list | tuple) or not all(
                isinstance(it, str) and it.startswith("/") for it in routes
            ):
                raise UsageError(f'expected paths, such as ["/users/{{name}}"], not {routes!r}')
        self._routes = [_plain_template(it) for it in routes]
        patterns = ("[^/]+".join(map(re.escape, it.split("{id}"))) for it in self._routes)
        self._matcher = re.compile("|".join(f"({pattern})" for pattern in patterns))

    def of_template(self, method: str, template: str) -> str:
        return _endpoint_name(method, _plain_template(template[:MAX_NAME_CHARS]))

    def of_path(self, method: str, path: str) -> str:
        path = route(path)[:MAX_NAME_CHARS]
        if (match := self._matcher.fullmatch(path)) and match.lastindex:
            path = self._routes[match.lastindex - 1]
        return _endpoint_name(method, path)

    def of_name(self, method: str, name: str) -> str:
        """A span's name may hold a path or a template, or be that of an RPC or a queue."""
        if match := _METHOD_AND_PATH.match(name):
            method, name = match.groups()
        if not name.startswith("/"):
            return name[:MAX_NAME_CHARS] or "unknown"
        # Parameters go first, since a question mark in one does not start a query.
        head, rest = name[:MAX_NAME_CHARS], name[MAX_NAME_CHARS:]
        return self.of_path(method, _PARAMETER.sub("{id}", head) + rest)


@lru_cache(4096)
def _plain_template(template: str) -> str:
    # Django's may be regular expressions, and lack the first slash.
    plain = _PARAMETER.sub("{id}", template).removeprefix("^").removesuffix("$")
    return route("/" + plain.removeprefix("/"))


def _endpoint_name(method: str, path: str) -> str:
    return f"{method.upper()} {path}"[:MAX_NAME_CHARS] if method else path
