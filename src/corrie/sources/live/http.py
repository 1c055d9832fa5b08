"""`type = "http"`: events by POST /events, answered once they are durable."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from corrie.errors import DataError
from corrie.runtime.durations import Duration
from corrie.sources.events.json_events import JsonEvents
from corrie.sources.live.arrow_bodies import arrow_events
from corrie.sources.live.arrow_sizes import CONTINUATION, FILE_MAGIC
from corrie.sources.live.json_bodies import JsonBodies
from corrie.sources.live.listener import MAX_BODY, Listener, Token
from corrie.sources.live.receiver import RequestReceiver
from corrie.sources.live.web import serve
from corrie.stream.model.buckets import SECOND, micros_of
from corrie.stream.model.partials import Chunk, IdempotencyKey
from corrie.stream.settings import error_context
from corrie.stream.source_port import SourcePort


class HttpSource:
    def __init__(
        self,
        listen: str | int = 8600,
        token: Token = None,
        tls_cert: str | None = None,
        tls_key: str | None = None,
        max_body: int = MAX_BODY,
        keep_keys: Duration = "1d",
    ) -> None:
        self._listener = Listener("http", listen, token, tls_cert, tls_key, max_body)
        with error_context("keep_keys"):
            self._keep_seconds = micros_of(keep_keys) / SECOND

    def run(self, pipeline: SourcePort, stop: threading.Event) -> None:
        readers = _Readers(pipeline, self._listener.max_body)
        serve(self._listener, pipeline, stop, {"/events": partial(self._post, readers)})

    async def _post(
        self, readers: _Readers, request: Request, receiver: RequestReceiver
    ) -> Response:
        read = readers.of(request.headers.get("content-type", ""))
        origin = f"http from {request.client.host}" if request.client else "http"

        def decode(body: bytes) -> Chunk:
            if not body or body.isspace():
                raise DataError("the body is empty; send events as JSON, JSON Lines or Arrow")
            return read(body, origin)

        receipt = await receiver.receive(request, decode, self._idempotency_key(request))
        answer: dict[str, object] = {
            "events": receipt.events,
            "rejected": receipt.rejected,
            "repeat": not receipt.result(),
        }
        if receipt.first_reason is not None:
            answer["reason"] = receipt.first_reason
        return JSONResponse(answer)

    def _idempotency_key(self, request: Request) -> IdempotencyKey | None:
        if (key := request.headers.get("idempotency-key")) is None:
            return None
        if not re.fullmatch("[ -~]{1,255}", key):
            raise HTTPException(400, "an Idempotency-Key is 1 to 255 printable ASCII characters")
        return IdempotencyKey(f"http:{key}", self._keep_seconds)


class _Readers:
    def __init__(self, pipeline: SourcePort, limit: int) -> None:
        self._json = JsonBodies(JsonEvents(pipeline.plan.paths, pipeline.uses), limit)
        self._arrow = partial(arrow_events, limit=limit)

    def of(self, content_type: str) -> Callable[[bytes, str], Chunk]:
        match content_type.partition(";")[0].strip().lower().split("/"):
            case ["application" | "text", subtype] if subtype.rpartition("+")[2] == "json":
                return self._json.document
            case ["application", "x-ndjson" | "ndjson" | "jsonl" | "jsonlines" | "x-jsonlines"]:
                return self._json.lines
            case ["application", "vnd.apache.arrow.stream" | "vnd.apache.arrow.file"]:
                return self._arrow
            case (
                [""] | ["text", "plain"] | ["application", "x-www-form-urlencoded" | "octet-stream"]
            ):
                # Clients send these types by default, so they say nothing about the body.
                return self._guessed
        raise HTTPException(
            415,
            "Content-Type is application/json, application/x-ndjson or "
            f"application/vnd.apache.arrow.stream, not {content_type:.60}",
        )

    def _guessed(self, body: bytes, origin: str) -> Chunk:
        is_arrow = body.startswith((FILE_MAGIC, CONTINUATION))
        return self._arrow(body, origin) if is_arrow else self._json.document(body, origin)
