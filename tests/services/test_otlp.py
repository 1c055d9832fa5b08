"""OTLP's traces over gRPC and HTTP, and the shipped config that rolls them up."""

import gzip
import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as messages
from opentelemetry.proto.trace.v1.trace_pb2 import Span

import corrie
from tests.services.collectors import ask, certificate, until
from tests.services.http_calls import figure, locked
from tests.services.servers import new_name
from tests.services.tracing import (
    NOON_MS,
    apm,
    calls,
    channel,
    code_of,
    failure_of,
    keeping_calls,
)

SOURCE = 'type = "otlp"\nlisten_grpc = 0\nlisten_http = 0\n'
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
PROTOBUF, JSON = {"Content-Type": "application/x-protobuf"}, {"Content-Type": "application/json"}
TRACE = bytes(range(16))
INTERNAL, SERVER, CLIENT, PRODUCER, CONSUMER = range(1, 6)


def pairs(attributes):
    kinds = {str: "string_value", int: "int_value", float: "double_value"}
    return [{"key": key, "value": {kinds[type(it)]: it}} for key, it in attributes.items()]


def span(attributes=None, *, ms=5, **fields):
    start = NOON_MS * 10**6
    usual = {"name": "work", "kind": SERVER, "trace_id": TRACE, "span_id": os.urandom(8)}
    times = {"start_time_unix_nano": start, "end_time_unix_nano": start + int(ms * 1e6)}
    return Span(**usual | times | fields, attributes=pairs(attributes or {}))


def request(service, *spans, resource=None):
    attributes = pairs({"service.name": service} | (resource or {}))
    group = {"resource": {"attributes": attributes}, "scope_spans": [{"spans": spans}]}
    return messages.ExportTraceServiceRequest(resource_spans=[group]).SerializeToString()


def post(collector, body, headers=PROTOBUF, **options):
    return ask(collector.url_of("otlp", "http") + "/v1/traces", body, headers, **options)


@contextmanager
def exporter(collector, ca_file=None):
    with channel(collector.url_of("otlp", "grpc"), ca_file) as opened:
        yield opened.unary_unary(EXPORT)


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    source = SOURCE + 'routes = ["/users/<name>"]\nmax_body = 65536\njoin_spans = 10'
    edges = '[records.Edge]\nfields = ["service", "endpoint", "caller"]\nwhere = "caller != None"'
    with keeping_calls(tmp_path_factory.mktemp("otlp"), source, more=edges, listeners=2) as started:
        yield started
        assert started.stop() == 0
        assert "Traceback" not in started.log


@pytest.fixture
def export(collector):
    with exporter(collector) as method:
        yield method


@pytest.fixture(params=["grpc", "grpc-gzip", "http", "http-gzip"])
def send(request, collector, export):
    """Gives the answer to a request that is taken."""

    def by_http(body, headers):
        answer = post(collector, body, PROTOBUF | headers)
        assert (answer.status, answer.headers["Content-Type"]) == (200, PROTOBUF["Content-Type"])
        return answer.body

    way = {
        "grpc": export,
        "grpc-gzip": lambda body: export(body, compression=grpc.Compression.Gzip),
        "http": lambda body: by_http(body, {}),
        "http-gzip": lambda body: by_http(gzip.compress(body), {"Content-Encoding": "gzip"}),
    }[request.param]
    return lambda body: messages.ExportTraceServiceResponse.FromString(way(body))


@pytest.fixture
def service():
    return new_name()


def test_an_entry_span_is_a_saved_call_by_the_time_of_the_answer(collector, send, service):
    known = {"http.request.method": "GET", "url.path": "/item/17", "peer.service": "gateway"}
    entry = span(known | {"http.response.status_code": 200}, ms=42.5)
    others = [span(kind=kind) for kind in (0, INTERNAL, CLIENT, PRODUCER)]
    answer = send(request(service, *others, entry, resource={"service.instance.id": "pod-1"}))
    assert not answer.HasField("partial_success")
    columns = "time, instance, endpoint, latency_ms, status, error, caller, trace_id"
    assert calls(collector, columns, service) == [
        (NOON_MS, "pod-1", "GET /item/{id}", 42.5, 200, False, "gateway", TRACE.hex())
    ]


def test_a_request_that_is_sent_again_counts_once(collector, send, export, service):
    body = request(service, span(), span())
    send(body), send(body), export(body), send(b"")
    assert calls(collector, "count(*)", service) == [(2,)]


def test_rejected_spans_make_a_partial_success(collector, send, service):
    answer = send(request(service, span(ms=-1), span(), span(start_time_unix_nano=0)))
    assert answer.partial_success.rejected_spans == 2
    assert "ends before it starts" in answer.partial_success.error_message
    assert calls(collector, "count(*)", service) == [(1,)]
    rejects = f"SELECT source FROM corrie_rejects WHERE event LIKE '%{service}%'"
    assert collector.query(rejects) == [("otlp",)] * 2
    assert "NUL" in send(request(service, span(name="\0"))).partial_success.error_message


@pytest.mark.parametrize(
    ("key", "value", "route"),
    [
        ("http.route", "/item/<int:number>/reviews", "/item/{id}/reviews"),
        ("http.route", "/item/{number:[0-9]{1,4}}/{part}", "/item/{id}/{id}"),
        ("http.route", "/item/:number/:part?", "/item/{id}/{id}"),
        ("http.route", r"/item/:number(\d+)", "/item/{id}"),
        ("http.route", r"/item/:number((?:a|b)[^/)]\))?/:rest*", "/item/{id}/{id}"),
        ("http.route", "/trips/:from-:to/:name.:type", "/trips/{id}-{id}/{id}.{id}"),
        ("http.route", "^item/(?P<pk>[^/.]+)/$", "/item/{id}/"),
        ("http.route", "/docs/[...page]", "/docs/{id}"),
        ("http.route", "/v1/things:list", "/v1/things:list"),
        ("url.path", "/users/ada", "/users/{id}"),
        ("http.target", "/item/17?colour=red", "/item/{id}"),
        ("http.url", "https://shop.example:8443/item/17#top", "/item/{id}"),
        ("url.full", "https://shop.example?page=2", "/"),
    ],
)
def test_an_endpoint_is_a_method_and_a_route(collector, export, service, key, value, route):
    old, new = {"http.method": "GET", key: value}, {"http.request.method": "GET", key: value}
    export(request(service, span(old), span(new)))
    assert calls(collector, "endpoint", service) == [(f"GET {route}",)] * 2


def test_a_template_in_a_name_is_spelt_alike(collector, export, service):
    names = [r"GET /u/:id(\d+)?/cart", "GET /u/:id((?:a|b)+)/cart", "GET /u/17/cart?at=/:x"]
    export(request(service, *(span(name=name) for name in names)))
    assert calls(collector, "endpoint", service) == [("GET /u/{id}/cart",)] * 3


def test_text_that_is_not_utf8_costs_no_span(collector, send, service):
    cut = span({"user_agent.original": "@@", "@@": 1}, name="caf@@", events=[{"name": "@@"}])
    cut.span_id = cut.trace_id = b"\xff" * 8
    damaged = (
        cut.SerializeToString().replace(b"\x02@@", b"\x02@\xc3").replace(b"caf@@", b"caf@\xc3")
    )
    body = request(service, span(name="é"), cut).replace(cut.SerializeToString(), damaged)
    assert not send(body).HasField("partial_success")
    found = calls(collector, "endpoint, trace_id", service)
    assert found == [("é", TRACE.hex()), ("caf@\ufffd", "ff" * 8)]


def test_nor_does_it_in_json(collector, service):
    spans = b", ".join(
        b'{"name": "%b", "kind": 2, "startTimeUnixNano": 1, "endTimeUnixNano": 2}'
        % (service.encode() + end)
        for end in (b"\xc3", rb"\ud83d", rb"\ud83d\ude00", rb"\\ud83d")
    )
    assert post(collector, json_span(spans), JSON).json == {}
    found = collector.query(f"SELECT endpoint FROM Call WHERE endpoint LIKE '{service}%'")
    assert found == [(service + end,) for end in ("\ufffd", "\ufffd", "😀", r"\ud83d")]


def test_by_default_a_request_may_have_64_mib(tmp_path):
    with keeping_calls(tmp_path, SOURCE, listeners=2) as collector, exporter(collector) as export:
        padding = {"padding": "x" * (63 << 20)}
        assert post(collector, request("a", span(padding))).status == 200
        export(request("b", span(padding)))
        assert post(collector, bytes((64 << 20) + 1)).status == 413
        assert calls(collector, "service") == [("a",), ("b",)]


def test_an_upload_that_a_stop_cuts_off_gets_an_answer_that_is_retried(tmp_path):
    head = b"POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Type: application/x-protobuf\r\n"
    with keeping_calls(tmp_path, 'type = "otlp"\nlisten_http = 0') as collector:
        port = int(collector.url.rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port), 60) as upload:
            upload.sendall(head + b"Content-Length: 100\r\nExpect: 100-continue\r\n\r\n")
            assert upload.recv(1000).startswith(b"HTTP/1.1 100")
            collector.signal(signal.SIGTERM)
            answer = upload.recv(1000)
        assert answer.startswith(b"HTTP/1.1 503") and b"retry-after: 1" in answer
        assert collector.wait() == 0


def test_other_endpoints_are_the_names_of_their_spans(collector, export, service):
    odd = span({"http.method": 1.5}, name="GET /item/17")
    export(request(service, span(name="shop.Cart/Add"), span(name="orders", kind=CONSUMER), odd))
    expected = [("shop.Cart/Add",), ("orders",), ("GET /item/{id}",)]
    assert calls(collector, "endpoint", service) == expected


def test_an_error_is_a_5xx_or_a_marked_span_that_is_no_4xx(collector, export, service):
    failed = {"code": 2}
    spans = [
        span({"http.response.status_code": 404}, status=failed),
        span({"http.status_code": "503"}),
        span(status=failed),
        span(status={"code": 1}),
    ]
    export(request(service, *spans))
    expected = [(404, False), (503, True), (None, True), (None, False)]
    assert calls(collector, "status, error", service) == expected


def test_an_instance_without_an_id_is_its_pod_or_its_process(collector, export, service):
    host = {"host.name": "web1", "process.pid": 77}
    for resource in (host | {"k8s.pod.name": "pod-1"}, host, {}):
        export(request(service, span(), resource=resource))
    assert calls(collector, "instance", service) == [("pod-1",), ("web1:77",), ("unknown",)]


def test_json_has_hexadecimal_ids_and_may_have_unknown_fields(collector, export, service):
    parent = span(kind=CLIENT)
    export(request("gateway", parent))
    entry = {
        "traceId": TRACE.hex().upper(),
        "spanId": "00f067aa0ba902b7",
        "parentSpanId": parent.span_id.hex(),
        "name": "GET /item/17",
        "kind": 2,
        "startTimeUnixNano": str(NOON_MS * 10**6),
        "endTimeUnixNano": (NOON_MS + 7) * 10**6,
        "attributes": [{"key": "http.status_code", "value": {"intValue": "500"}}],
        "fromTheFuture": True,
    }
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": service}}]}
    group = {"resource": resource, "scopeSpans": [{"spans": [entry, {"kind": 2}]}]}
    headers = {"Content-Type": "application/json; charset=utf-8"}
    answer = post(collector, json.dumps({"resourceSpans": [group]}).encode(), headers)
    assert answer.json["partialSuccess"]["rejectedSpans"] == "1"
    assert calls(collector, "endpoint, latency_ms, error, caller, trace_id", service) == [
        ("GET /item/{id}", 7.0, True, "gateway", TRACE.hex())
    ]
    assert post(collector, b"{}", JSON).json == {}


def json_span(text):
    return b'{"resourceSpans": [{"scopeSpans": [{"spans": [%b]}]}]}' % text


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"\xff{",
        pytest.param(b"[" * 50_000, id="deep"),
        b'{"resourceSpans": 1}',
        b'{"resourceSpans": [{"resource": 1}]}',
        json_span(b"null"),
        json_span(b'{"traceId": "AAECAwQFBgcICQoLDA0ODw=="}'),
        json_span(b'{"spanId": 7}'),
        json_span(b'{"kind": 1e999}'),
        json_span(b'{"startTimeUnixNano": -1}'),
        json_span(b'{"attributes": [{"key": "a", "value": "b"}, 7]}'),
    ],
)
def test_bad_json_gets_400_and_a_status_in_json(collector, body):
    answer = post(collector, body, JSON)
    assert answer.status == 400
    assert "not OTLP's request for traces" in answer.json["message"]


def test_what_can_never_be_taken_gets_an_answer_that_is_not_retried(collector, export, service):
    answer = post(collector, b"\xff\xff")
    assert answer.status == 400
    assert "not OTLP's request" in Status.FromString(answer.body).message
    assert code_of(export, b"\xff\xff") == "INVALID_ARGUMENT"
    assert post(collector, b"", {"Content-Type": "text/plain"}).status == 415
    large = request(service, span(name="x" * 70_000))
    assert post(collector, large).status == 413
    zipped = PROTOBUF | {"Content-Encoding": "gzip"}
    assert post(collector, gzip.compress(large), zipped).status == 413
    for compression in (None, grpc.Compression.Gzip):
        assert code_of(export, large, compression=compression) == "RESOURCE_EXHAUSTED"
    assert calls(collector, "*", service) == []
    with channel(collector.url_of("otlp", "grpc")) as opened:
        logs = opened.unary_unary("/opentelemetry.proto.collector.logs.v1.LogsService/Export")
        assert code_of(logs, b"") == "UNIMPLEMENTED"
        for bodies in ([], [b"", b""]):
            assert code_of(opened.stream_unary(EXPORT), iter(bodies)) == "INVALID_ARGUMENT"


def edges(collector, service):
    return collector.query(f"SELECT endpoint, caller FROM Edge WHERE service = '{service}'")


def test_a_caller_is_found_whichever_span_comes_first(collector, export, service):
    early, late = span(kind=CLIENT), span(kind=PRODUCER)
    export(request("early", early))
    export(request(service, span(name="a", parent_span_id=early.span_id)))
    link = {"trace_id": TRACE, "span_id": late.span_id}
    consumed = span(name="b", kind=CONSUMER, trace_id=os.urandom(16), links=[link])
    stranger = span(name="c", trace_id=os.urandom(16), parent_span_id=late.span_id)
    for body in [request(service, consumed, stranger)] * 2 + [request("late", late)] * 2:
        assert post(collector, body).status == 200
    found = calls(collector, "endpoint, caller", service)
    assert found == [("a", "early"), ("b", None), ("c", None)]
    assert edges(collector, service) == [("a", "early"), ("b", "late")]


def test_a_late_caller_reaches_the_rollups_that_need_one_and_none_counts_twice(tmp_path):
    counts = {
        "True": 2,
        "caller is not None": 1,
        "not error and caller == 'gateway'": 1,
        "error and caller is not None": 0,
        "caller in ['gateway', 'cron']": 1,
        "caller not in ['cron', 'probe']": 1,
        "startswith(lower(caller), 'gate')": 1,
        "caller is not None or not error": 2,
        "coalesce(caller, 'user') != 'probe'": 2,
        "(caller if error else service) is not None": 2,
    }
    rollups = "".join(
        f'[rollups.R{i}]\nwhere = "{where}"\nmeasures = {{ n = "count()" }}\n'
        for i, where in enumerate(counts)
    )
    parent, source = span(kind=CLIENT), 'type = "otlp"\nlisten_http = 0\njoin_spans = 10'
    with keeping_calls(tmp_path, source, more=rollups) as collector:
        post(collector, request("shop", span(parent_span_id=parent.span_id), span()))
        post(collector, request("gateway", parent))
        found = [collector.query(f"SELECT total(n) FROM R{i}")[0][0] for i in range(len(counts))]
    assert dict(zip(counts, found, strict=True)) == counts


@pytest.mark.parametrize("order", [1, -1], ids=["parents first", "children first"])
def test_the_join_forgets_all_but_the_newest_spans(collector, export, service, order):
    parents = [span(kind=CLIENT) for _ in range(25)]
    children = [span(name=str(i), parent_span_id=it.span_id) for i, it in enumerate(parents)]
    for body in [request("gateway", *parents), request(service, *children)][::order]:
        export(body)
    assert [int(name) for name, _ in edges(collector, service)] == list(range(15, 25))
    assert calls(collector, "count(*)", service) == [(25,)]


def test_by_default_each_span_is_one_event_and_a_resend_is_known_after_a_kill(tmp_path):
    parent = span(kind=CLIENT)
    body = request("shop", span(parent_span_id=parent.span_id))
    with keeping_calls(tmp_path, 'type = "otlp"\nlisten_http = 0') as collector:
        assert post(collector, body).status == post(collector, request("a", parent)).status == 200
        assert collector.url.startswith("http://127.0.0.1:")
        collector.kill()
        assert post(collector.start(), body).status == 200
        assert calls(collector, "service, caller") == [("shop", None)]


def test_a_token_and_tls_keep_others_out(tmp_path):
    cert, key = certificate(tmp_path)
    source = SOURCE + f'token = "dummy-token"\ntls_cert = "{cert}"\ntls_key = "{key}"'
    with keeping_calls(tmp_path, source, listeners=2) as collector:
        with exporter(collector) as plain:
            assert code_of(plain, b"") == "UNAVAILABLE"
        with exporter(collector, cert) as export:
            for token, status, code in [
                (None, 401, "UNAUTHENTICATED"),
                ("wrong", 401, "UNAUTHENTICATED"),
                ("dummy-token", 200, "OK"),
            ]:
                given = {"authorization": f"Bearer {token}"} if token else {}
                answer = post(collector, request("a", span()), PROTOBUF | given, ca_file=cert)
                assert answer.status == status
                assert code_of(export, request("b", span()), metadata=[*given.items()]) == code
        assert calls(collector, "service") == [("a",), ("b",)]


def test_exporters_are_told_to_try_later_while_saving_is_behind(tmp_path):
    with (
        keeping_calls(tmp_path, SOURCE, "max_bytes = 1", listeners=2) as collector,
        exporter(collector) as export,
        ThreadPoolExecutor(2) as threads,
    ):
        with locked(collector):
            # One is being saved, and one fills the other side of the window.
            answers = [threads.submit(export, request("shop", span()))]
            until(lambda: ask(collector.url_of("otlp", "http") + "/healthz").status == 503)
            answers.append(threads.submit(export, request("shop", span())))
            until(lambda: post(collector, b"\xff").status == 429)
            body = request("shop", span())
            answer = post(collector, body)
            assert (answer.status, answer.headers["Retry-After"]) == (429, "1")
            with pytest.raises(grpc.RpcError) as refusal:
                export(body)
            assert not answers[0].done()
        assert refusal.value.code().name == "UNAVAILABLE"
        trailers, delay = dict(refusal.value.trailing_metadata()), RetryInfo()
        assert Status.FromString(trailers["grpc-status-details-bin"]).details[0].Unpack(delay)
        assert delay.retry_delay.seconds == 1
        assert RetryInfo.FromString(trailers["google.rpc.retryinfo-bin"]) == delay
        assert [answer.result() for answer in answers] == [b"", b""]
        export(body)
        assert calls(collector, "count(*)") == [(3,)]


def test_many_large_calls_at_once_take_bounded_memory(tmp_path):
    body = request("shop", span({"padding": "x" * 2_000_000}))
    with keeping_calls(tmp_path, SOURCE, listeners=2) as collector, exporter(collector) as export:

        def resident_bytes():
            return figure(collector.url_of("otlp", "http"), "process_resident_memory_bytes")

        before = resident_bytes()
        with locked(collector):
            answers = [export.future(body) for _ in range(200)]
            until(lambda: ask(collector.url_of("otlp", "http") + "/healthz").status == 503)
            assert resident_bytes() < before + (150 << 20)
        assert [answer.result() for answer in answers] == [b""] * 200
        assert calls(collector, "count(*)") == [(1,)]


@pytest.mark.parametrize(
    ("setting", "problem"),
    [
        ("listen_grpc = true", "listen_grpc: expected a port"),
        ("join_spans = true", "join_spans: expected how many spans"),
        ('routes = "/users/{name}"', "routes: expected paths"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, setting, problem):
    status, message = failure_of(tmp_path, f'type = "otlp"\nlisten_http = 0\n{setting}')
    assert status != 0
    assert problem in message


def test_the_shipped_config_gives_the_usual_figures(tmp_path):
    latencies = [10] * 5 + [500, 501, 2000, 2001]
    parents = [span(kind=CLIENT) for _ in latencies]
    served = [
        span(name="GET /item/7", ms=ms, parent_span_id=parent.span_id)
        for ms, parent in zip(latencies, parents, strict=True)
    ]
    failed = span(name="POST /pay", ms=3000, trace_id=b"\xee" * 16, status={"code": 2})
    with apm(tmp_path) as collector, exporter(collector) as export:
        export(request("gateway", *parents[:4]))
        export(request("shop", *served, resource={"service.instance.id": "one"}))
        export(request("shop", failed, resource={"service.instance.id": "two"}))
        export(request("gateway", *parents[4:]))
        assert collector.stop() == 0
    with corrie.Consumer(tmp_path / "apm") as consumer:
        shop = consumer.table("Service_last_5m")["shop"]
        assert (shop.calls, shop.errors, shop.success_rate, shop.apdex) == (10, 1, 0.9, 0.7)
        assert shop.mean == pytest.approx((sum(latencies) + 3000) / 10)
        assert [shop.p50, shop.p90, shop.p99] == pytest.approx([10, 2001, 3000], rel=0.008)
        assert (shop.slowest[0].value, shop.slowest[0].label) == (3000, "ee" * 16)
        instances = consumer.table("Instance_last_5m")
        assert [instances["shop", name].success_rate for name in ("one", "two")] == [1, 0]
        assert consumer.table("Endpoint_last_5m")["shop", "GET /item/{id}"].calls == 9
        assert consumer.table("Edge_last_5m")["gateway", "shop"].calls == 9
    assert collector.query("SELECT latency_ms FROM SlowCall", "apm.db") == [(2001,), (3000,)]
    assert collector.query("SELECT * FROM corrie_rejects", "apm.db") == []
