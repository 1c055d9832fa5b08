"""Receives HTTP request bodies and submits their events, within a budget of memory.

- A request is charged a fixed amount until it is answered, and its bytes until they are aggregated.
- Bytes are charged as they arrive, so a large Content-Length reserves nothing.
- When the budget is spent, the oldest upload is aborted if it is slow. Otherwise the request that
  needs the room gets 429.
- Only the few threads that aggregate hold a decompressed body.

Everything but `_fold` runs on the event loop, so nothing here needs a lock.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeAlias

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from corrie.errors import CorrieError, DataError
from corrie.sources.live.decompression import ENCODINGS, TooLarge, decompressed
from corrie.stream.model.partials import Chunk, IdempotencyKey, Receipt
from corrie.stream.source_port import SourcePort

Decode: TypeAlias = Callable[[bytes], Chunk]
"""Parses the decompressed body, in a worker thread. It raises DataError for an unusable one."""
KeySource: TypeAlias = IdempotencyKey | Callable[[bytes], IdempotencyKey] | None
"""A request's idempotency key, or a function that derives it from the decompressed body."""

RETRY_SOON = {"Retry-After": "1"}
FOLDING_THREADS = 2

_LEAST_ROOM_BYTES = 32 << 20
_REQUEST_BYTES = 32 << 10
_SLOW_SECONDS = 2
_ARRIVAL_SECONDS = 60


@dataclass(eq=False)
class _Body:
    deadline: asyncio.Timeout
    start: float = field(default_factory=time.monotonic)
    pieces: list[bytes] = field(default_factory=list)
    charged_bytes: int = 0


class RequestReceiver:
    def __init__(self, pipeline: SourcePort, max_body: int) -> None:
        self._pipeline, self._max_body = pipeline, max_body
        self._room_bytes = max(_LEAST_ROOM_BYTES, 4 * max_body)
        self._arriving: dict[_Body, None] = {}
        self._executor = ThreadPoolExecutor(FOLDING_THREADS, "corrie-fold")

    async def receive(self, request: Request, decode: Decode, key: KeySource = None) -> Receipt:
        """Returns the receipt once the events are durable, or raises an HTTPException."""
        try:
            receipt = await self._submit(request, decode, key)
            self._room_bytes -= _REQUEST_BYTES
            try:
                await asyncio.wrap_future(receipt)
            finally:
                self._room_bytes += _REQUEST_BYTES
        except CorrieError as error:
            raise HTTPException(503, str(error), RETRY_SOON) from error
        return receipt

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def abort_uploads(self) -> None:
        for body in list(self._arriving):
            self._abort(body)

    async def _submit(self, request: Request, decode: Decode, key: KeySource) -> Receipt:
        encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
        if encoding not in ENCODINGS:
            raise HTTPException(
                415, f"Content-Encoding is gzip, deflate or zstd, not {encoding:.40}"
            )
        self._check_size(int(request.headers.get("content-length", 0)))
        self._check_not_behind()
        body = _Body(asyncio.timeout(_ARRIVAL_SECONDS))
        self._charge(_REQUEST_BYTES, body)
        try:
            await self._read(request, body)
            folded = self._executor.submit(self._fold, body.pieces, encoding, decode, key)
            return await asyncio.wrap_future(folded)
        finally:
            self._refund(body)

    async def _read(self, request: Request, body: _Body) -> None:
        received_bytes = 0
        try:
            async with body.deadline:
                self._arriving[body] = None
                async for piece in request.stream():
                    if body not in self._arriving:
                        raise TimeoutError
                    received_bytes += len(piece)
                    self._check_size(received_bytes)
                    self._charge(len(piece), body)
                    if body.pieces and len(body.pieces[-1]) < 4096:
                        # Small pieces are joined, as each object takes more memory than its bytes.
                        piece = body.pieces.pop() + piece
                    body.pieces.append(piece)
        except (TimeoutError, ClientDisconnect):
            problem = "the body did not arrive in time; send it again"
            raise HTTPException(408, problem, {"Connection": "close"}) from None
        finally:
            self._arriving.pop(body, None)

    def _fold(self, pieces: list[bytes], encoding: str, decode: Decode, key: KeySource) -> Receipt:
        data = b"".join(pieces)
        pieces.clear()
        self._check_not_behind()
        try:
            data = decompressed(data, encoding, self._max_body)
            return self._pipeline.submit(decode(data), key(data) if callable(key) else key)
        except TooLarge as error:
            raise _too_large(str(error)) from None
        except DataError as error:
            # If the pipeline has stopped, this raises that error, so that the body is not blamed.
            self._pipeline.wait_for_room(0)
            raise HTTPException(400, str(error)) from None

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > self._max_body:
            raise _too_large(f"the body is over {self._max_body:,} bytes")

    def _check_not_behind(self) -> None:
        if not self._pipeline.wait_for_room(0):
            raise HTTPException(429, "saving is behind; send it again later", RETRY_SOON)

    def _charge(self, size_bytes: int, payer: _Body) -> None:
        while size_bytes > self._room_bytes:
            oldest = next(iter(self._arriving), payer)
            if oldest is payer or time.monotonic() - oldest.start < _SLOW_SECONDS:
                raise HTTPException(429, "too many requests wait; send it again later", RETRY_SOON)
            self._abort(oldest)
        self._room_bytes -= size_bytes
        payer.charged_bytes += size_bytes

    def _refund(self, body: _Body) -> None:
        self._room_bytes += body.charged_bytes
        body.charged_bytes = 0

    def _abort(self, body: _Body) -> None:
        del self._arriving[body]
        self._refund(body)
        body.pieces.clear()
        if not body.deadline.expired():
            body.deadline.reschedule(0)


def _too_large(cause: str) -> HTTPException:
    return HTTPException(413, f"{cause}; send fewer events at once, or raise `max_body`")
