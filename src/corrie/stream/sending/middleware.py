"""ASGI and WSGI middleware that send an event for each HTTP request through a `Client`.

Neither changes a request or its response, and neither raises an error of its own during one.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, TypeAlias

from corrie.errors import UsageError
from corrie.runtime import env
from corrie.stream.kernels.casts import route as route_of_path
from corrie.stream.reporting import Warnings
from corrie.stream.sending.client import Client, can_wait
from corrie.stream.sending.routes import django_route, flask_route, starlette_route

_Message: TypeAlias = MutableMapping[str, Any]
_Receive: TypeAlias = Callable[[], Awaitable[_Message]]
_Send: TypeAlias = Callable[[_Message], Awaitable[None]]

_OWN_FIELDS = ("time", "method", "route", "status", "latency_ms")
_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "QUERY"}
_BODY_TYPES = ("http.response.body", "http.response.pathsend")
_FAILED = 500
_ABANDONED = 499
"""nginx's status for a client that left before the response began."""
_MOST_ROUTE_CHARS = 256


class ASGIMiddleware:
    """Sends `time`, `method`, `route`, `status`, `latency_ms` and the constant `fields`."""

    def __init__(
        self, app: Callable[..., Awaitable[None]], client: Client, **fields: object
    ) -> None:
        self.app, self._reporter = app, _Reporter(client, fields)

    async def __call__(self, scope: _Message, receive: _Receive, send: _Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        root_path = scope.get("root_path", "")
        path, has_left = scope["path"].removeprefix(root_path), False
        call = _Call(
            self._reporter,
            scope["method"],
            path,
            lambda: starlette_route(scope, path, root_path) or django_route(self.app, path),
        )

        async def watched_receive() -> _Message:
            nonlocal has_left
            message = await receive()
            if message["type"] == "http.disconnect":
                has_left, call.status = True, call.status or _ABANDONED
            return message

        async def watched_send(message: _Message) -> None:
            nonlocal has_left
            try:
                await send(message)
            except OSError:
                has_left, call.status = True, call.status or _ABANDONED
                raise
            if message["type"] == "http.response.start":
                call.status = call.status or message["status"]
            elif message["type"] in _BODY_TYPES and not message.get("more_body"):
                call.end()  # Background tasks may follow, for which the client does not wait.

        try:
            return await self.app(scope, watched_receive, watched_send)
        except Exception:
            call.status = call.status if has_left else _FAILED
            raise
        except BaseException:  # The server has cancelled it.
            call.status = call.status or _ABANDONED
            raise
        finally:
            call.end()


class WSGIMiddleware:
    """Sends `time`, `method`, `route`, `status`, `latency_ms` and the constant `fields`."""

    def __init__(
        self, app: Callable[..., Iterable[bytes]], client: Client, **fields: object
    ) -> None:
        self.app, self._reporter = app, _Reporter(client, fields)

    def __call__(
        self, environ: dict[str, Any], start_response: Callable[..., Any]
    ) -> Iterable[bytes]:
        script_name, template = environ.get("SCRIPT_NAME", ""), None
        path = environ.get("PATH_INFO", "").encode("latin-1", "replace").decode(errors="replace")
        call = _Call(
            self._reporter,
            environ.get("REQUEST_METHOD", ""),
            path,
            lambda: template or django_route(self.app, path),
        )

        def watched_start(status: str, *more: Any, **named: Any) -> Any:
            nonlocal template
            write = start_response(status, *more, **named)
            call.status = int(status[:3]) if status[:3].isdecimal() else _FAILED
            template = flask_route(environ, script_name)
            return write

        try:
            body = self.app(environ, watched_start)
        except BaseException:
            call.status = _FAILED
            call.end()
            raise
        # Wrapped, these would lose the server's Content-Length and its sendfile.
        if type(body) in (list, tuple, environ.get("wsgi.file_wrapper")):
            call.end()
            return body
        return _WatchedBody(body, call)


class _WatchedBody:
    def __init__(self, body: Iterable[bytes], call: _Call) -> None:
        self._body, self._call = body, call

    def __iter__(self) -> Iterator[bytes]:
        try:
            # With `yield from`, dropping this generator would close the body a second time.
            for piece in self._body:  # noqa: UP028
                yield piece
        except GeneratorExit:
            raise
        except BaseException:
            self._call.status = _FAILED
            raise
        finally:
            self._call.end()

    def close(self) -> None:
        self._call.status = self._call.status or _ABANDONED
        self._call.end()
        if hasattr(self._body, "close"):
            self._body.close()


class _Reporter:
    def __init__(self, client: Client, fields: Mapping[str, object]) -> None:
        if not isinstance(client, Client):
            raise UsageError(
                f"client: expected a corrie.stream.Client, not {type(client).__name__}"
            )
        if can_wait(client):
            raise UsageError('client: with on_full="wait" it could hold up requests; use "drop"')
        if taken := fields.keys() & _OWN_FIELDS:
            raise UsageError(
                f"the middleware sets {min(taken)} itself; give your field another name"
            )
        self.client, self.fields, self.warnings = client, fields, Warnings()


class _Call:
    """One request, which is reported the first time that it ends."""

    def __init__(
        self, reporter: _Reporter, method: str, path: str, template: Callable[[], str | None]
    ) -> None:
        self.status: int | None = None
        self._reporter, self._method, self._path, self._template = reporter, method, path, template
        self._time, self._start, self._has_ended = env.time(), env.monotonic(), False

    def end(self) -> None:
        if self._has_ended:
            return
        self._has_ended, latency_ms = True, 1000 * (env.monotonic() - self._start)
        try:
            self._reporter.client.add(
                {
                    "time": int(1000 * self._time),
                    # Anyone can choose a method or a path, and each would be a row of its own.
                    "method": self._method if self._method in _METHODS else "OTHER",
                    "route": self._template() or self._route_without_template(),
                    "status": self.status or _FAILED,
                    "latency_ms": round(latency_ms, 3),
                    **self._reporter.fields,
                }
            )
        except Exception as error:
            self._reporter.warnings.warn("call", f"a call is not reported: {error!r:.200}")

    def _route_without_template(self) -> str:
        if self.status in (404, 405):
            return "unmatched"
        return route_of_path(self._path[:_MOST_ROUTE_CHARS].replace("\0", "\ufffd")) or "/"
