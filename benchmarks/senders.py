"""Calls as the bodies of requests, made beforehand, and the cheapest ways to send them."""

from __future__ import annotations

import http.client
import random
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeAlias
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.compute as pc

from tests.services import servers

Send: TypeAlias = Callable[[bytes], None]
SendAll: TypeAlias = Callable[[str], None]
"""Takes a listener's URL, and returns once every body is acknowledged."""

CONNECTIONS = 8

_JSON_LINES = "application/x-ndjson"
_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def json_lines(events: pa.Table) -> pa.Array:
    pieces = []
    for name, column in zip(events.column_names, events.columns, strict=True):
        quote = '"' * pa.types.is_string(column.type)
        values = column.cast(pa.int64()) if name == "time" else column
        pieces += f'{"," if pieces else "{"}"{name}":{quote}', values.cast(pa.string()), quote
    return pc.binary_join_element_wise(*pieces, "}", "").cast(pa.large_binary()).combine_chunks()


def otlp_requests(events: pa.Table, size: int) -> list[bytes]:
    """A server span for each call, with the ten attributes that a web framework might give it."""
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    from opentelemetry.proto.trace.v1.trace_pb2 import Span

    def pairs(attributes: dict[str, str | int]) -> list[dict]:
        kinds = {str: "string_value", int: "int_value"}
        return [{"key": key, "value": {kinds[type(it)]: it}} for key, it in attributes.items()]

    chance, bodies, templates = random.Random(1), [], {}
    for batch in events.set_column(0, "time", events["time"].cast(pa.int64())).to_batches(size):
        request, spans = ExportTraceServiceRequest(), {}
        for call in batch.to_pylist():
            service, path, is_error = kind = call["service"], call["endpoint"], call["error"]
            if service not in spans:
                resource = {"attributes": pairs({"service.name": service})}
                spans[service] = (
                    request.resource_spans.add(resource=resource).scope_spans.add().spans
                )
            if kind not in templates:
                attributes = {
                    "http.request.method": "GET",
                    "http.route": path,
                    "http.response.status_code": 500 if is_error else 200,
                    "url.path": path,
                    "url.scheme": "https",
                    "server.address": service,
                    "server.port": 443,
                    "client.address": "192.0.2.7",
                    "network.protocol.version": "1.1",
                    "user_agent.original": "python-requests/2.32",
                }
                templates[kind] = Span(
                    name=f"GET {path}", kind=Span.SPAN_KIND_SERVER, attributes=pairs(attributes)
                )
            span = spans[service].add()
            span.CopyFrom(templates[kind])
            span.trace_id, span.span_id = chance.randbytes(16), chance.randbytes(8)
            span.start_time_unix_nano = call["time"] * 10**6
            span.end_time_unix_nano = (call["time"] + call["latency_ms"]) * 10**6
        bodies.append(request.SerializeToString())
    return bodies


def arrow(events: pa.Table, size: int) -> SendAll:
    bodies = []
    for batch in events.to_batches(size):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        bodies.append(sink.getvalue().to_pybytes())
    return _by_http(bodies, "/events", "application/vnd.apache.arrow.stream")


def text(lines: pa.Array, size: int) -> SendAll:
    return _by_http([b"\n".join(some) for some in slices(lines, size)], "/events", _JSON_LINES)


def otlp_http(bodies: Sequence[bytes]) -> SendAll:
    return _by_http(bodies, "/v1/traces", "application/x-protobuf")


def otlp_grpc(bodies: Sequence[bytes]) -> SendAll:
    import grpc

    def connect(url: str) -> Send:
        options = [("grpc.use_local_subchannel_pool", 1)]
        return grpc.insecure_channel(urlsplit(url).netloc, options).unary_unary(_EXPORT)

    return lambda url: _in_parallel(partial(connect, url), bodies)


def poster(url: str, media_type: str = _JSON_LINES) -> Send:
    """Over one connection, and with an idempotency key, as corrie's own client sends."""
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc, timeout=60)

    def post(body: bytes) -> None:
        headers = {"Content-Type": media_type, "Idempotency-Key": uuid.uuid4().hex}
        while True:
            connection.request("POST", address.path, body, headers)
            answer = connection.getresponse()
            said = answer.read()
            if answer.status != 429:
                break
            time.sleep(0.05)
        assert answer.status == 200, said

    return post


class Topic:
    def __init__(self, port: int, partitions: int) -> None:
        from confluent_kafka import Producer
        from confluent_kafka.admin import AdminClient, NewTopic

        self._name, self._partitions = servers.new_name(), partitions
        settings = {"bootstrap.servers": f"127.0.0.1:{port}", "log_level": 0}
        admin = AdminClient(settings)
        admin.create_topics([NewTopic(self._name, partitions)])[self._name].result()
        self._producer = Producer({**settings, "enable.idempotence": True})
        # The session must outlast the collectors' sleep while the topic fills.
        url = f"kafka://127.0.0.1:{port}/{self._name}?session.timeout.ms=120000"
        self.source = f'type = "kafka"\nurl = "{url}"'

    def send(self, value: bytes) -> None:
        self._producer.produce(self._name, value)
        assert self._producer.flush(60) == 0

    def fill(self, lines: pa.Array) -> None:
        for some in slices(lines, 60_000):
            for number, line in enumerate(some):
                self._producer.produce(self._name, line, partition=number % self._partitions)
            assert self._producer.flush(60) == 0


def slices(lines: pa.Array, size: int) -> Iterator[list[bytes]]:
    return (lines[start : start + size].to_pylist() for start in range(0, len(lines), size))


def _by_http(bodies: Sequence[bytes], path: str, media_type: str) -> SendAll:
    return lambda url: _in_parallel(partial(poster, url + path, media_type), bodies)


def _in_parallel(connect: Callable[[], Send], bodies: Sequence[bytes]) -> None:
    unsent = iter(bodies)

    def work() -> None:
        send = connect()
        for body in unsent:
            send(body)

    with ThreadPoolExecutor(CONNECTIONS) as threads:
        for done in [threads.submit(work) for _ in range(CONNECTIONS)]:
            done.result()
