"""SkyWalking's protocol. Messages are spelt here byte by byte, apart from corrie's own .proto."""

import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import pytest

from tests.services.collectors import ask, certificate, until
from tests.services.http_calls import locked
from tests.services.servers import new_name
from tests.services.tracing import (
    NOON_MS,
    calls,
    channel,
    code_of,
    failure_of,
    keeping_calls,
)

SOURCE = 'type = "skywalking"\nlisten = 0\n'
TRACES = "/skywalking.v3.TraceSegmentReportService"
ENTRY, EXIT, LOCAL = range(3)
HTTP, QUEUE = 3, 4


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += varint(number << 3), varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += varint(number << 3 | 2), varint(len(data)), data
    return b"".join(parts)


def span(name="/", *more, kind=ENTRY, id=0, parent=-1, layer=HTTP, ms=5, tags=None):
    times = (3, NOON_MS), (4, NOON_MS + ms)
    pairs = [(12, message((1, key), (2, value))) for key, value in (tags or {}).items()]
    peer = 7, "127.0.0.1:50000"
    return message(
        (1, id), (2, parent), *times, (6, name), peer, (8, kind), (9, layer), *pairs, *more
    )


def reference(service, is_of_thread=False):
    return 5, message((1, is_of_thread), (2, "t1"), (5, service), (6, "its-instance"))


def segment(service, *spans):
    return message((1, "t1"), (2, "s1"), *((3, it) for it in spans), (4, service), (5, "pod-1"))


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    source = SOURCE + 'routes = ["/users/{name}/cart"]\nmax_body = 65536'
    with keeping_calls(tmp_path_factory.mktemp("skywalking"), source) as started:
        yield started
        assert started.stop() == 0
        assert "Traceback" not in started.log


@pytest.fixture
def agent(collector):
    with channel(collector.url) as opened:
        yield opened


@pytest.fixture
def service():
    return new_name()


def collect(agent, *segments, **options):
    return code_of(agent.stream_unary(f"{TRACES}/collect"), iter(segments), **options)


def test_the_compiled_descriptor_is_that_of_the_proto_file(tmp_path):
    folder = files("corrie.sources.live.traces")
    compiler = [sys.executable, "-m", "grpc_tools.protoc", f"-I{folder}"]
    subprocess.run(
        [*compiler, f"--descriptor_set_out={tmp_path}/new", "segments.proto"], check=True
    )
    assert (tmp_path / "new").read_bytes() == (folder / "segments.binpb").read_bytes()


def test_an_entry_span_is_a_saved_call_by_the_time_of_the_answer(collector, agent):
    tags = {"http.method": "GET", "http.status_code": "200"}
    entry = span("/item/17", reference("pool", True), reference("gateway"), ms=42, tags=tags)
    others = span("/stock", kind=EXIT, id=1, parent=0), span("sum", kind=LOCAL, id=2, parent=0)
    assert collect(agent, segment("shop", *others, entry)) == "OK"
    columns = "time, instance, endpoint, latency_ms, status, error, caller, trace_id"
    assert calls(collector, columns, "shop") == [
        (NOON_MS, "pod-1", "GET /item/{id}", 42.0, 200, False, "gateway", "t1")
    ]


@pytest.mark.parametrize(
    ("name", "method", "endpoint"),
    [
        ("/item/17?colour=red", "get", "GET /item/{id}"),
        ("GET:/item/{itemId}", "GET", "GET /item/{id}"),
        ("{POST}/item/17", "", "POST /item/{id}"),
        ("/item/17", "", "/item/{id}"),
        ("/users/zoë/cart", "PUT", "PUT /users/{id}/cart"),
        ("/users/zoë/cart/all", "PUT", "PUT /users/zoë/cart/all"),
        ("shop.Cart#add(int)", "", "shop.Cart#add(int)"),
        ("", "", "unknown"),
        pytest.param("/" + "x" * 5000, "GET", "GET /" + "x" * 251, id="long"),
    ],
)
def test_an_endpoint_is_a_method_and_a_route(collector, agent, service, name, method, endpoint):
    collect(agent, segment(service, span(name, tags={"http.method": method})))
    assert calls(collector, "endpoint", service) == [(endpoint,)]


def test_an_error_is_a_5xx_or_a_marked_span_that_is_no_4xx(collector, agent, service):
    failed = 11, True
    spans = [
        span("/", failed, tags={"http.status_code": "404"}),
        span("/", tags={"status_code": "503"}),
        span("/", failed, tags={"http.status_code": "200"}),
        span("/", failed, tags={"http.status_code": "soon"}),
    ]
    collect(agent, *(segment(service, it) for it in spans))
    expected = [(404, False), (503, True), (200, True), (None, True)]
    assert calls(collector, "status, error", service) == expected


def test_a_request_with_nested_entry_spans_counts_once(collector, agent, service):
    nested = segment(service, span("/inner", id=1, parent=0), span("/outer"))
    polling = segment(service, span("orders", id=1, parent=0, layer=QUEUE), span("/poll"))
    collect(agent, nested, polling, segment(service, span("/skipped", (14, True))))
    assert calls(collector, "endpoint", service) == [("/inner",), ("orders",), ("/poll",)]


def test_an_entry_span_is_a_call_for_each_of_its_references(collector, agent, service):
    batch = span("orders", *map(reference, ["shop", "shop", "cron"]), layer=QUEUE)
    collect(agent, segment(service, batch), segment(service, span("/", reference("pool", True))))
    assert calls(collector, "caller", service) == [("shop",), ("shop",), ("cron",), (None,)]


def test_text_that_is_not_utf8_costs_no_segment(collector, agent, service):
    collect(agent, segment(service, span(b"/caf\xc3", tags={"http.params": b"\xff"})))
    assert calls(collector, "endpoint", service) == [("/caf\ufffd",)]


def test_segments_are_saved_while_their_streams_stay_open(collector, agent, service):
    feeds = [queue.SimpleQueue() for _ in range(60)]
    method = agent.stream_unary(f"{TRACES}/collect")
    streams = [method.future(iter(feed.get, None)) for feed in feeds]
    for sent in (60, 120):
        for feed in feeds:
            feed.put(segment(service, span()))
        until(lambda sent=sent: calls(collector, "count(*)", service) == [(sent,)])
    for feed in feeds:
        feed.put(None)
    assert [stream.result() for stream in streams] == [b""] * 60


@pytest.mark.parametrize("traces", [TRACES, "/TraceSegmentReportService"])
def test_collect_in_sync_takes_many_segments(collector, agent, service, traces):
    method = agent.unary_unary(f"{traces}/collectInSync")
    assert code_of(method, message(*[(1, segment(service, span()))] * 3)) == "OK"
    assert calls(collector, "count(*)", service) == [(3,)]
    assert code_of(method, b"") == "OK"
    assert code_of(method, b"\xff\xff") == "INVALID_ARGUMENT"


def test_whatever_else_an_agent_calls_is_answered_with_no_commands(agent):
    for path in (
        "skywalking.v3.ManagementService/reportInstanceProperties",
        "skywalking.v3.ManagementService/keepAlive",
        "skywalking.v3.JVMMetricReportService/collect",
        "skywalking.v3.CLRMetricReportService/collect",
        "skywalking.v3.ConfigurationDiscoveryService/fetchConfigurations",
        "skywalking.v3.ProfileTask/getProfileTaskCommands",
        "skywalking.v10.AsyncProfilerTask/getAsyncProfilerTaskCommands",
        "skywalking.v10.PprofTask/getPprofTaskCommands",
        "ManagementService/keepAlive",
    ):
        assert agent.unary_unary(f"/{path}")(message((1, "shop"))) == b""
    for path in (
        "EventService/collect",
        "LogReportService/collect",
        "MeterReportService/collect",
        "MeterReportService/collectBatch",
        "SpanAttachedEventReportService/collect",
    ):
        assert agent.stream_unary(f"/skywalking.v3.{path}")(iter([message((1, 1))] * 3)) == b""
    other = agent.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
    assert code_of(other, b"") == "UNIMPLEMENTED"


def test_bad_segments_are_rejected_and_their_stream_goes_on(collector, agent, service):
    bad = [b"\xff\xff", segment(service, span(ms=-1)), segment(service, span("/\0"))]
    assert collect(agent, *bad, segment(service, span("/good"))) == "OK"
    assert calls(collector, "endpoint", service) == [("/good",)]
    reasons = "\n".join(it for (it,) in collector.query("SELECT reason FROM corrie_rejects"))
    for cause in ("not a SkyWalking segment", "ends before it starts", "NUL"):
        assert cause in reasons


def test_a_message_over_the_limit_is_refused(collector, agent, service):
    assert collect(agent, segment(service, span("/" * 70_000))) == "RESOURCE_EXHAUSTED"
    assert calls(collector, "*", service) == []


def test_a_token_and_tls_keep_others_out(tmp_path):
    cert, key = certificate(tmp_path)
    source = SOURCE + f'token = "dummy-token"\ntls_cert = "{cert}"\ntls_key = "{key}"'
    one, right = segment("shop", span()), [("authentication", "dummy-token")]
    with keeping_calls(tmp_path, source) as collector:
        with channel(collector.url) as plain:
            assert collect(plain, one, metadata=right) == "UNAVAILABLE"
        with channel(collector.url, cert) as agent:
            assert collect(agent, one) == "UNAUTHENTICATED"
            assert collect(agent, one, metadata=[("authentication", "x")]) == "UNAUTHENTICATED"
            heartbeat = agent.unary_unary("/skywalking.v3.ManagementService/keepAlive")
            assert code_of(heartbeat, b"") == "UNAUTHENTICATED"
            assert collect(agent, one, metadata=right) == "OK"
        assert calls(collector, "count(*)") == [(1,)]
        assert collector.url.startswith("grpcs://127.0.0.1:")
        assert "dummy-token" not in collector.log


def test_a_stream_waits_while_saving_is_behind_and_loses_nothing(tmp_path):
    source, count = SOURCE + "[monitor]\nlisten = 0", 3000
    segments = [segment("shop", span(tags={"padding": "x" * 10_000}))] * count
    with (
        keeping_calls(tmp_path, source, "max_bytes = 1", listeners=2) as collector,
        channel(collector.url_of("skywalking")) as agent,
        ThreadPoolExecutor(1) as thread,
    ):
        unsent = iter(segments)
        with locked(collector):
            answer = thread.submit(code_of, agent.stream_unary(f"{TRACES}/collect"), unsent)
            until(lambda: ask(collector.url_of("monitor") + "/healthz").status == 503)
            assert unsent.__length_hint__() and not answer.done()
        assert answer.result() == "OK"
        assert calls(collector, "count(*)") == [(count,)]


def test_it_stops_cleanly_although_a_stream_is_open(tmp_path):
    feed = queue.SimpleQueue()
    with keeping_calls(tmp_path, SOURCE) as collector, channel(collector.url) as agent:
        stream = agent.stream_unary(f"{TRACES}/collect").future(iter(feed.get, None))
        feed.put(segment("shop", span()))
        until(lambda: calls(collector, "*"))
        assert collector.stop() == 0
        assert stream.code().name == "UNAVAILABLE"
        feed.put(None)
        assert "Traceback" not in collector.log


def test_a_second_collector_cannot_share_the_port(collector, tmp_path):
    port = collector.url.rpartition(":")[2]
    status, problem = failure_of(tmp_path, f'type = "skywalking"\nlisten = {port}')
    assert status == 1
    assert f"cannot listen on 127.0.0.1:{port}: Address already in use" in problem
