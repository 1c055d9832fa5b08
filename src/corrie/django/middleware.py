"""Gives each request one version, which has what the same browser wrote before."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Iterator
from typing import Any

from asgiref.sync import iscoroutinefunction, markcoroutinefunction
from django.conf import settings
from django.http import HttpResponse

from corrie.django.replica import replica
from corrie.django.writes import watch_connections
from corrie.orm.replica import Scope
from corrie.orm.requests import COOKIE, COOKIE_SECONDS, UNAVAILABLE_TEXT, Requests
from corrie.orm.rows import Unavailable

log = logging.getLogger("corrie.orm")


class Middleware:
    sync_capable = async_capable = True

    def __init__(self, get_response: Any) -> None:
        self._get_response = get_response
        self._is_async = iscoroutinefunction(get_response)
        if self._is_async:
            markcoroutinefunction(self)
        self._requests = Requests(replica, [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS])
        watch_connections()
        if not replica.is_direct:
            replica.consumer()  # A worker loads before it serves.

    def __call__(self, request: Any) -> Any:
        if self._is_async:
            return self._call_async(request)
        scope = self._requests.begin(request.COOKIES.get(COOKIE))
        with replica.within(scope):
            response = self._get_response(request)
            return _finished(request, response, scope, self._requests.new_cookie(scope))

    async def _call_async(self, request: Any) -> Any:
        scope = await self._requests.begin_async(request.COOKIES.get(COOKIE))
        with replica.within(scope):
            response = await self._get_response(request)
            return _finished(request, response, scope, await self._requests.new_cookie_async(scope))

    def process_exception(self, request: Any, exception: Exception) -> Any:
        if not isinstance(exception, Unavailable):
            return None
        log.warning("%r is answered with 503: %s", request.path, exception)
        text = f"{exception}\n" if settings.DEBUG else UNAVAILABLE_TEXT
        return HttpResponse(text, "text/plain", status=503, headers={"Retry-After": "1"})


def _finished(request: Any, response: Any, scope: Scope, cookie: str | None) -> Any:
    if cookie is not None:
        response.set_cookie(
            COOKIE,
            cookie,
            max_age=COOKIE_SECONDS,
            domain=settings.SESSION_COOKIE_DOMAIN,
            secure=settings.SESSION_COOKIE_SECURE or request.is_secure(),
            httponly=True,
            samesite=settings.SESSION_COOKIE_SAMESITE,
        )
    # A file reads no records, and wrapping it would keep the server from using sendfile.
    if response.streaming and getattr(response, "file_to_stream", None) is None:
        stream = _stream_async if response.is_async else _stream
        response.streaming_content = stream(response.streaming_content, Scope(scope.state))
    scope.state = None
    return response


def _stream(chunks: Iterator[bytes], scope: Scope) -> Iterator[bytes]:
    """The server asks for each chunk after the middleware has returned, from any thread."""
    while True:
        with replica.within(scope):
            chunk = next(chunks, None)
            scope = replica.scope or scope  # The stream may be inside a block of its own.
        if chunk is None:
            return
        yield chunk


async def _stream_async(chunks: AsyncIterator[bytes], scope: Scope) -> AsyncIterator[bytes]:
    while True:
        with replica.within(scope):
            chunk = await anext(chunks, None)
            scope = replica.scope or scope
        if chunk is None:
            return
        yield chunk
