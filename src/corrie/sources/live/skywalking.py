"""Receives trace segments from SkyWalking's agents, over gRPC.

An agent never sends a segment twice, and logs every refusal. So when saving is behind, the streams
are left unread, and the segments wait in the agent's own queue.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future
from contextlib import suppress

import grpc
from google.protobuf.message import DecodeError

from corrie.errors import CorrieError
from corrie.sources.live import rpc
from corrie.sources.live.listener import MAX_BODY, Listener, Token
from corrie.sources.live.traces.endpoints import Endpoints
from corrie.sources.live.traces.segments import segment_calls, split_collection
from corrie.stream.source_port import SourcePort

_PACKAGE = "skywalking."
_NO_COMMANDS = b""
_GATHER_SECONDS = 0.5
"""How long a batch gathers segments if no caller waits for it. Each batch starts a save."""
_BATCH_BYTES = 2 << 20
_SEGMENT_BYTES = 100
"""The memory that holding a segment takes, beyond its own bytes."""
_TICK_SECONDS = 0.1


class SkyWalkingSource:
    def __init__(
        self,
        listen: str | int = 11800,
        token: Token = None,
        tls_cert: str | None = None,
        tls_key: str | None = None,
        max_body: int = MAX_BODY,
        routes: Sequence[str] = (),
    ) -> None:
        self._listener = Listener("skywalking", listen, token, tls_cert, tls_key, max_body)
        self._endpoints = Endpoints(routes)

    def run(self, pipeline: SourcePort, stop: threading.Event) -> None:
        service = _Service(pipeline, stop, self._endpoints)
        with rpc.serving(self._listener, service.method):
            stop.wait()
        rpc.on_loop(service.finish())


class _Batch:
    """Gathers the segments of all streams, because each message holds only one."""

    save: asyncio.Task[CorrieError | None]
    """It starts with the batch's first segment. Batches are saved in order."""

    def __init__(self) -> None:
        self.segments: list[bytes] = []
        self.size_bytes = 0
        self.is_wanted, self.is_taken = asyncio.Event(), asyncio.Event()

    async def flush(self) -> None:
        self.is_wanted.set()
        await self.is_taken.wait()


class _Service:
    """All but `_submit` runs on the event loop."""

    def __init__(self, pipeline: SourcePort, stop: threading.Event, endpoints: Endpoints) -> None:
        self._pipeline, self._stop, self._endpoints = pipeline, stop, endpoints
        self._filling = _Batch()
        self._folding = asyncio.Lock()

    def method(self, path: str) -> rpc.Method:
        service, _, name = path[1:].partition("/")
        # The first agents of version 8 leave the package out.
        if "." in service and not service.startswith(_PACKAGE):
            raise rpc.Refusal(grpc.StatusCode.UNIMPLEMENTED, "this port is for SkyWalking's agents")
        if service.rpartition(".")[2] != "TraceSegmentReportService":
            return _discard
        return self._collect_in_sync if name == "collectInSync" else self._collect

    async def finish(self) -> None:
        """Submits what is left of the streams that were cut off."""
        if self._filling.segments:
            await self._filling.flush()
        async with self._folding:
            return

    async def _collect(self, segments: AsyncIterator[bytes]) -> bytes:
        last = None
        async for segment in segments:
            last = await self._add(segment)
        if last is not None:
            await last.flush()
            if error := await asyncio.shield(last.save):
                raise error
        return _NO_COMMANDS

    async def _collect_in_sync(self, collections: AsyncIterator[bytes]) -> bytes:
        try:
            return await self._collect(
                segment async for it in collections for segment in split_collection(it)
            )
        except DecodeError:
            problem = "the message is not a SegmentCollection"
            raise rpc.Refusal(grpc.StatusCode.INVALID_ARGUMENT, problem) from None

    async def _add(self, segment: bytes) -> _Batch:
        while (batch := self._filling).size_bytes >= _BATCH_BYTES:
            await batch.flush()
        if not batch.segments:
            batch.save = asyncio.create_task(self._save(batch))
        batch.segments.append(segment)
        batch.size_bytes += len(segment) + _SEGMENT_BYTES
        return batch

    async def _save(self, batch: _Batch) -> CorrieError | None:
        """Returns its error instead of raising it, as no stream may be left to await this task."""
        with suppress(TimeoutError):
            await asyncio.wait_for(batch.is_wanted.wait(), _GATHER_SECONDS)
        try:
            async with self._folding:
                self._filling = _Batch()
                batch.is_taken.set()
                receipt = await asyncio.to_thread(self._submit, batch.segments)
            await asyncio.wrap_future(receipt)
        except CorrieError as error:
            return error
        return None

    def _submit(self, segments: list[bytes]) -> Future[bool]:
        while not self._pipeline.wait_for_room(_TICK_SECONDS) and not self._stop.is_set():
            pass
        chunk = segment_calls(segments, self._endpoints).chunk()
        segments.clear()
        return self._pipeline.submit(chunk)


async def _discard(messages: AsyncIterator[bytes]) -> bytes:
    """Accepts heartbeats, meters, logs and the rest. Zero bytes are a valid reply of any type."""
    async for _ in messages:
        pass
    return _NO_COMMANDS
