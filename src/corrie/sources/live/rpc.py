"""A listener's gRPC server. Messages pass as bytes, so that decoding can leave the event loop.

A call with one message looks on the wire like a stream of one, so every method is served as a
stream. That way the token is checked before any message is read.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import grpc

from corrie.errors import CorrieError
from corrie.sources.live.listener import Listener

Method: TypeAlias = Callable[[AsyncIterator[bytes]], Awaitable[bytes]]
"""It may raise a Refusal; a CorrieError is answered as UNAVAILABLE."""
Methods: TypeAlias = Callable[[str], Method]
"""Finds a method by its path, `/package.Service/name`, or raises a Refusal."""

_T = TypeVar("_T")
_STOP_SECONDS = 3
"""How long stopping waits for open calls. Some agents never end their streams."""

_loop: asyncio.AbstractEventLoop | None = None
_loop_lock = threading.Lock()


class Refusal(Exception):
    def __init__(self, code: grpc.StatusCode, problem: str, *trailers: tuple[str, bytes]) -> None:
        super().__init__(problem)
        self.code, self.trailers = code, trailers


def on_loop(work: Coroutine[Any, Any, _T]) -> _T:
    """Runs `work` beside the methods. gRPC logs stray errors if a process has a second loop."""
    global _loop
    with _loop_lock:
        if _loop is None:
            started: Future[asyncio.AbstractEventLoop] = Future()
            run = partial(asyncio.run, _run_forever(started))
            threading.Thread(target=run, name="corrie-grpc", daemon=True).start()
            _loop = started.result()
    return asyncio.run_coroutine_threadsafe(work, _loop).result()


async def _run_forever(started: Future[asyncio.AbstractEventLoop]) -> None:
    """Holds a server that never starts, so that no real one is the last to be freed.

    Whichever thread frees the last one closes gRPC's socket, which this loop may be reading.
    """
    try:
        idle = grpc.aio.server()
    except Exception as error:
        started.set_exception(error)
    else:
        started.set_result(asyncio.get_running_loop())
        await idle.wait_for_termination()


@contextmanager
def serving(listener: Listener, methods: Methods) -> Iterator[None]:
    """On leaving, it takes no more calls, and lets those under way end."""
    server = on_loop(_start(listener, methods))
    try:
        yield
    finally:
        on_loop(server.stop(_STOP_SECONDS))


async def _start(listener: Listener, methods: Methods) -> Any:
    # This binds once first, because gRPC would not say why it cannot bind.
    listener.bind().close()
    options = {
        # With port reuse, a second collector would silently take half of the connections.
        "grpc.so_reuseport": 0,
        "grpc.max_receive_message_length": listener.max_body,
        # With this probe, each call would buffer megabytes before its method reads any.
        "grpc.http2.bdp_probe": 0,
        # Agents may ping an idle connection, for which the default is to hang up on them.
        "grpc.keepalive_permit_without_calls": 1,
        "grpc.http2.min_ping_interval_without_data_ms": 5000,
    }
    server = grpc.aio.server(handlers=[_Router(listener, methods)], options=list(options.items()))
    try:
        if listener.tls:
            cert, key = (Path(path).read_bytes() for path in listener.tls)
            credentials = grpc.ssl_server_credentials([(key, cert)])
            port = server.add_secure_port(listener.address(), credentials)
        else:
            port = server.add_insecure_port(listener.address())
    except (RuntimeError, OSError) as error:
        raise listener.cannot_listen(str(error)) from error
    await server.start()
    listener.log_ready("grpc", port)
    return server


class _Router:
    def __init__(self, listener: Listener, methods: Methods) -> None:
        self._listener, self._methods = listener, methods

    def service(self, call: Any) -> Any:
        return grpc.stream_unary_rpc_method_handler(partial(self._answer, call))

    async def _answer(self, call: Any, messages: AsyncIterator[bytes], context: Any) -> bytes:
        metadata = dict(call.invocation_metadata)
        # SkyWalking's agents use the second name.
        token = metadata.get("authorization") or metadata.get("authentication")
        try:
            if not self._listener.is_authorized(token):
                raise Refusal(grpc.StatusCode.UNAUTHENTICATED, "the token is missing or wrong")
            return await self._methods(call.method)(messages)
        except Refusal as refusal:
            context.set_code(refusal.code)
            context.set_details(str(refusal))
            context.set_trailing_metadata(refusal.trailers)
        except CorrieError as error:
            context.set_code(grpc.StatusCode.UNAVAILABLE)
            context.set_details(str(error))
        return b""
