"""A listener's HTTP server: its source's routes behind the token, with /healthz and /metrics."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import closing, suppress
from typing import TypeAlias

import uvicorn
from prometheus_client import CollectorRegistry, ProcessCollector, core, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import Message, Receive, Scope, Send

from corrie.prometheus import Collector
from corrie.sources.live.bounded_socket import BoundedSocket, Peer
from corrie.sources.live.listener import Listener
from corrie.sources.live.receiver import RETRY_SOON, RequestReceiver
from corrie.stream.source_port import SourcePort

Handler: TypeAlias = Callable[[Request, RequestReceiver], Awaitable[Response]]
"""An HTTPException that it raises is answered as `{"error": detail}`."""

_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"
_IDLE_SECONDS = 75
"""This is longer than the 60 s for which load balancers keep a connection."""
_DRAIN_SECONDS = 5
_STOP_SECONDS = 10


def serve(
    listener: Listener, pipeline: SourcePort, stop: threading.Event, posts: Mapping[str, Handler]
) -> None:
    """Serves each path of `posts` until `stop`, and then answers what it has accepted."""
    with (
        BoundedSocket(listener.bind()) as listening_socket,
        closing(RequestReceiver(pipeline, listener.max_body)) as receiver,
    ):
        cert, key = listener.tls or (None, None)
        config = uvicorn.Config(
            _App(listener, pipeline, receiver, posts, listening_socket.unanswered),
            interface="asgi3",
            # Any other loop would accept connections without calling `BoundedSocket.accept`.
            loop="asyncio",
            # Unlike httptools, it limits the size of a head.
            http="h11",
            lifespan="off",
            ws="none",
            log_config=None,
            # A client's malformed request is no reason to fill the log.
            log_level=logging.ERROR,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ssl_certfile=cert,
            ssl_keyfile=key,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        listener.log_ready("http", listening_socket.getsockname()[1])
        _Server(config, stop, receiver).run([listening_socket])


class _App:
    def __init__(
        self,
        listener: Listener,
        pipeline: SourcePort,
        receiver: RequestReceiver,
        posts: Mapping[str, Handler],
        unanswered: set[Peer],
    ) -> None:
        self._listener, self._pipeline, self._receiver = listener, pipeline, receiver
        self._posts, self._unanswered = posts, unanswered
        self._gets = {"/healthz": self._health, "/metrics": self._metrics}
        self._statuses = Counter[int]()
        self._registry = CollectorRegistry()
        self._registry.register(Collector(collect=pipeline))
        self._registry.register(self)
        for collector in pipeline.collectors:
            self._registry.register(collector)
        ProcessCollector(registry=self._registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._response(scope, receive)
        finally:
            self._unanswered.discard(scope["client"])
        await response(scope, receive, send)

    async def _response(self, scope: Scope, receive: Receive) -> Response:
        has_more = True

        async def noting_the_end() -> Message:
            nonlocal has_more
            message = await receive()
            has_more = message.get("more_body", False)
            if not has_more:
                self._unanswered.add(scope["client"])
            return message

        request = Request(scope, noting_the_end)
        try:
            response = await self._answer(request)
        except HTTPException as refusal:
            response = JSONResponse({"error": refusal.detail}, refusal.status_code, refusal.headers)
        except asyncio.CancelledError:
            problem = "the collector stopped before the events were saved; they may yet count"
            response = JSONResponse({"error": problem}, 503, RETRY_SOON)
        if scope["path"] in self._posts:
            self._statuses[response.status_code] += 1
        if response.headers.get("connection") != "close" and "expect" not in request.headers:
            # The body is drained, because most clients read no response until they have sent it
            # all, and would see only a reset.
            with suppress(TimeoutError):
                async with asyncio.timeout(_DRAIN_SECONDS):
                    while has_more:
                        await noting_the_end()
        return response

    def collect(self) -> Iterator[core.Metric]:
        answers = core.CounterMetricFamily(
            "corrie_http_responses", "Answers to requests with events", labels=["source", "status"]
        )
        for status, count in self._statuses.copy().items():
            answers.add_metric([self._listener.name, str(status)], count)
        yield answers

    async def _answer(self, request: Request) -> Response:
        path = request.scope["path"]
        if path != "/healthz":
            self._check_sender(request)
        if path not in self._posts and path not in self._gets:
            paths = ", ".join([*self._posts, *self._gets])
            raise HTTPException(404, f"there is no such path; this listener has {paths}")
        methods = ["POST"] if path in self._posts else ["GET", "HEAD"]
        if request.method not in methods:
            raise HTTPException(405, f"{path} takes {methods[0]}", {"Allow": ", ".join(methods)})
        if path in self._gets:
            return await self._gets[path]()
        return await self._posts[path](request, self._receiver)

    def _check_sender(self, request: Request) -> None:
        if not self._listener.is_authorized(request.headers.get("authorization")):
            problem = "the token is missing or wrong; send `Authorization: Bearer TOKEN`"
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})
        if "origin" in request.headers and not self._listener.has_token:
            # Any page that is open in a browser can post to that host's loopback.
            raise HTTPException(403, "a request from a web page needs a listener with a `token`")

    async def _health(self) -> Response:
        trouble = self._pipeline.trouble
        return PlainTextResponse(f"{trouble or 'ok'}\n", 503 if trouble else 200)

    async def _metrics(self) -> Response:
        # Rollups are read from the database, which must not hold up the requests with events.
        return Response(
            await asyncio.to_thread(generate_latest, self._registry), media_type=_PROMETHEUS_TEXT
        )


class _Server(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, stop: threading.Event, receiver: RequestReceiver
    ) -> None:
        super().__init__(config)
        self._stop, self._receiver = stop, receiver

    async def on_tick(self, counter: int) -> bool:
        if self._stop.is_set():
            self._receiver.abort_uploads()
            return True
        return await super().on_tick(counter)
