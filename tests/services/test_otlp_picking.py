"""Calls that are picked out of a request's bytes must equal those that protobuf's parser gives."""

import random

import pytest
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from corrie.sources.live.traces.calls import Call
from corrie.sources.live.traces.decoding import decoded
from corrie.sources.live.traces.endpoints import Endpoints
from corrie.sources.live.traces.otlp_spans import span_calls, span_picker
from tests.rounds import rounds
from tests.services.test_otlp import NOON_MS, SOURCE, post, request, span
from tests.services.tracing import calls, keeping_calls

KEYS = [
    *("http.request.method", "http.method", "http.route", "url.path", "http.target", "url.full"),
    *("http.url", "http.response.status_code", "http.status_code", "service.peer.name"),
    *("peer.service", "service.name", "host.name", "process.pid", "k8s.pod.name", "other", ""),
]
VALUES = [
    *(
        {"string_value": it}
        for it in ("", "get", "/a/17", "/a/<n>", "http://h/é?q", "503", "x" * 300)
    ),
    *({"int_value": it} for it in (0, 200, 404, 500, -1)),
    *({}, {"double_value": 200.0}, {"array_value": {"values": [{"string_value": "a"}]}}),
]


def some_request(chance):
    def attributes(most):
        count = chance.randrange(most)
        return [{"key": chance.choice(KEYS), "value": chance.choice(VALUES)} for _ in range(count)]

    def some_span():
        start = NOON_MS * 10**6 + chance.randrange(10**9)
        return {
            "name": chance.choice(["", "work", "GET /b/3"]),
            "kind": chance.choice([0, 1, 2, 2, 2, 3, 5]),
            "trace_id": chance.randbytes(chance.choice([16, 16, 8, 0])),
            "trace_state": chance.choice(["", "ot=th:8", "a=b,ot=th:fd7"]),
            "start_time_unix_nano": start,
            "end_time_unix_nano": start + chance.randrange(-(10**7), 10**9),
            "attributes": attributes(12),
            "status": chance.choice([None, {"code": 1}, {"code": 2, "message": "why"}]),
            "events": [{"name": "e", "attributes": attributes(3)}],
        }

    groups = [
        {
            "resource": chance.choice([None, {"attributes": attributes(8)}]),
            "scope_spans": [{"spans": [some_span(), some_span()]}] * chance.randrange(3),
        }
        for _ in range(2)
    ]
    body = bytearray(ExportTraceServiceRequest(resource_spans=groups).SerializeToString())
    for _ in range(chance.choice([0, 1, 1, 3])):
        body[chance.randrange(len(body))] = chance.randrange(256)
    return bytes(body)


@pytest.mark.soak
def test_what_is_picked_is_what_protobuf_parses():
    chance, endpoints, names = random.Random(3), Endpoints(["/b/{n}"]), list(Call.__annotations__)
    picker = span_picker([*((it,) for it in names), ("service", "x"), ("absent",)], endpoints)
    outcomes = set()
    for _ in range(rounds(1500, 100_000)):
        rows = picker.read(body := some_request(chance))
        try:
            expected = span_calls(decoded(ExportTraceServiceRequest, body), endpoints, None)
        except DecodeError:
            assert rows is None
            continue
        outcomes.add(rows is None)
        if rows is not None:
            found = list(zip(*(rows.column(i)[0] for i in range(len(names) + 2)), strict=True))
            # Text with a NUL is a bad cell, which reads as None.
            assert found == [
                (*(None if "\0" in str(it) else it for it in call.values()), None, None)
                for call in expected.events
            ]
            assert not expected.rejects
    assert outcomes == {True, False}


@pytest.mark.parametrize("more", ["", "join_spans = 10"])
def test_a_sampling_threshold_gives_the_adjusted_count(tmp_path, more):
    counts = {
        "": 1,
        "ot=th:0": 1,
        "ot=th:8": 2,
        "a=b, ot=rv:0123456789abcd;th:c;x:y ,c=d": 4,
        "ot=th:e6666666666666": 10,
        "ot=th:4": 4 / 3,
        "ot=th:ffffffffffffff": 2**56,
        **dict.fromkeys(["ot=th:", "ot=th:8g", f"ot=th:{'8' * 15}", "not=th:8", "ot=xth:8"], 1),
        "ot=rv:1,b=x;th:8": 1,
    }
    with keeping_calls(tmp_path, SOURCE + more, listeners=2) as collector:
        post(collector, request("shop", *(span(trace_state=it) for it in counts)))
        found = [it for (it,) in calls(collector, "adjusted_count")]
    assert found == pytest.approx(list(counts.values()))
