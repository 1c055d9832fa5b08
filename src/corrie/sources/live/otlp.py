"""OpenTelemetry's traces, over gRPC and HTTP.

An exporter that misses the answer sends the same bytes again. Spans have random ids, so a request's
hash serves as its idempotency key.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

import grpc
import xxhash
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as messages
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from corrie.errors import DataError, UsageError
from corrie.sources.live import rpc, web
from corrie.sources.live.listener import Listener, Token
from corrie.sources.live.receiver import FOLDING_THREADS, RETRY_SOON, Decode, RequestReceiver
from corrie.sources.live.traces.callers import Callers
from corrie.sources.live.traces.decoding import decoded
from corrie.sources.live.traces.endpoints import Endpoints
from corrie.sources.live.traces.late_calls import LateCalls
from corrie.sources.live.traces.otlp_json import parse_json
from corrie.sources.live.traces.otlp_spans import span_calls, span_picker
from corrie.stream.model.partials import Chunk, IdempotencyKey, Receipt
from corrie.stream.settings import error_context
from corrie.stream.source_port import SourcePort

_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_MAX_BODY = 64 << 20
"""The protocol recommends this limit, because an exporter drops a batch that is too large."""
_KEY_SECONDS = 600
"""Keys are kept twice as long as the OpenTelemetry Collector retries."""
_MOST_CALLS, _MOST_MESSAGES = 1024, 8
_ARRIVAL_SECONDS = 10
"""This is how long an exporter waits by default."""


class OtlpSource:
    def __init__(
        self,
        listen_grpc: str | int | None = None,
        listen_http: str | int | None = None,
        token: Token = None,
        tls_cert: str | None = None,
        tls_key: str | None = None,
        max_body: int = _MAX_BODY,
        routes: Sequence[str] = (),
        join_spans: int = 0,
    ) -> None:
        if listen_grpc is None and listen_http is None:
            listen_grpc, listen_http = 4317, 4318
        self._grpc, self._http = (
            None
            if at is None
            else Listener("otlp", at, token, tls_cert, tls_key, max_body, key=key)
            for key, at in (("listen_grpc", listen_grpc), ("listen_http", listen_http))
        )
        with error_context("join_spans"):
            if type(join_spans) is not int or join_spans < 0:
                raise UsageError(f"expected how many spans to remember, not {join_spans!r:.40}")
        self._callers = Callers(join_spans) if join_spans else None
        self._endpoints = Endpoints(routes)

    def run(self, pipeline: SourcePort, stop: threading.Event) -> None:
        read = _Reader(pipeline, self._endpoints, self._callers).read
        with ExitStack() as stack:
            if self._grpc:
                executor = stack.enter_context(ThreadPoolExecutor(FOLDING_THREADS, "corrie-fold"))
                service = _GrpcService(pipeline, read, executor)
                stack.enter_context(rpc.serving(self._grpc, service.method))
            if self._http:
                web.serve(self._http, pipeline, stop, {"/v1/traces": partial(self._post, read)})
            stop.wait()

    async def _post(
        self, read: Callable[..., Chunk], request: Request, receiver: RequestReceiver
    ) -> Response:
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        is_json = media_type == _JSON
        try:
            if media_type not in (_PROTOBUF, _JSON):
                raise HTTPException(415, f"Content-Type is {_PROTOBUF} or {_JSON}")
            decode = partial(read, is_json=is_json)
            receipt = await receiver.receive(request, decode, _idempotency_key)
        except HTTPException as refusal:
            status = Status(message=refusal.detail)
            if refusal.status_code == 408:
                # Exporters send again only after 429, 502, 503 and 504.
                return _response(status, is_json, 503, {**RETRY_SOON, **(refusal.headers or {})})
            return _response(status, is_json, refusal.status_code, refusal.headers)
        return _response(_answer(receipt), is_json)


class _Reader:
    """Any thread may use it."""

    def __init__(self, pipeline: SourcePort, endpoints: Endpoints, callers: Callers | None) -> None:
        self._endpoints, self._callers = endpoints, callers
        self._picker = span_picker(pipeline.plan.paths, endpoints)
        self._late_calls = LateCalls(pipeline)

    def read(self, body: bytes, is_json: bool = False) -> Chunk:
        if not (is_json or self._callers) and (rows := self._picker.read(body)) is not None:
            return Chunk(rows, origin="otlp")
        try:
            request = (parse_json if is_json else decoded)(messages.ExportTraceServiceRequest, body)
        except DecodeError as error:
            raise DataError(f"this is not OTLP's request for traces: {error}") from None
        calls = span_calls(request, self._endpoints, self._callers)
        if calls.late:
            self._late_calls.submit(calls.late, _idempotency_key(body, "otlp-edges"))
        return calls.chunk()


class _GrpcService:
    """A message's size is unknown until it is read, so only a few calls at a time may read."""

    def __init__(self, pipeline: SourcePort, read: Decode, executor: ThreadPoolExecutor) -> None:
        self._pipeline, self._read, self._executor = pipeline, read, executor
        self._read_slots, self._calls = asyncio.Semaphore(_MOST_MESSAGES), 0

    def method(self, path: str) -> rpc.Method:
        if path != _EXPORT:
            raise rpc.Refusal(grpc.StatusCode.UNIMPLEMENTED, "corrie takes only OTLP's traces here")
        return self._export

    async def _export(self, bodies: AsyncIterator[bytes]) -> bytes:
        if self._calls >= _MOST_CALLS:
            raise _retry_later("too many requests wait")
        self._calls += 1
        try:
            async with self._read_slots:
                receipt = await self._submit(bodies)
            await asyncio.wrap_future(receipt)
        finally:
            self._calls -= 1
        return bytes(_answer(receipt).SerializeToString())

    async def _submit(self, bodies: AsyncIterator[bytes]) -> Receipt:
        try:
            async with asyncio.timeout(_ARRIVAL_SECONDS):
                # This reads to the end, or gRPC's iterator keeps the message until a garbage
                # collection.
                body, more = [await anext(aiter(bodies), None) for _ in range(2)]
        except TimeoutError:
            raise _retry_later("the message did not arrive in time") from None
        if body is None or more is not None:
            raise rpc.Refusal(grpc.StatusCode.INVALID_ARGUMENT, "a call takes exactly one message")
        return await asyncio.wrap_future(self._executor.submit(self._fold, body))

    def _fold(self, body: bytes) -> Receipt:
        if not self._pipeline.wait_for_room(0):
            raise _retry_later("saving is behind")
        try:
            chunk = self._read(body)
        except DataError as error:
            raise rpc.Refusal(grpc.StatusCode.INVALID_ARGUMENT, str(error)) from None
        return self._pipeline.submit(chunk, _idempotency_key(body))


def _idempotency_key(body: bytes, kind: str = "otlp") -> IdempotencyKey:
    return IdempotencyKey(f"{kind}:{xxhash.xxh3_128_hexdigest(body)}", _KEY_SECONDS)


def _answer(receipt: Receipt) -> Any:
    answer = messages.ExportTraceServiceResponse()
    if receipt.rejected:
        answer.partial_success.rejected_spans = receipt.rejected
        answer.partial_success.error_message = receipt.first_reason or ""
    return answer


def _retry_later(cause: str) -> rpc.Refusal:
    """The protocol's signal to slow down. Exporters look for the delay in either trailer."""
    code, problem = grpc.StatusCode.UNAVAILABLE, f"{cause}; send it again later"
    delay, status = (
        RetryInfo(retry_delay={"seconds": 1}),
        Status(code=code.value[0], message=problem),
    )
    status.details.add().Pack(delay)
    return rpc.Refusal(
        code,
        problem,
        ("grpc-status-details-bin", status.SerializeToString()),
        ("google.rpc.retryinfo-bin", delay.SerializeToString()),
    )


def _response(
    message: Any, is_json: bool, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    if is_json:
        return Response(json_format.MessageToJson(message, indent=None), status, headers, _JSON)
    return Response(message.SerializeToString(), status, headers, _PROTOBUF)
