"""Real agents, started by their own launchers, report two web apps to the shipped config."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import corrie
from tests.services.collectors import PATIENCE_SECONDS, ask, until
from tests.services.servers import free_port
from tests.services.tracing import apm

BIN = Path(sys.executable).parent
TOKEN = "dummy-token"
ROUTES = 'routes = ["/users/{name}"]'

VISITS = {
    **{f"/item/{number}?colour=red": 200 for number in range(12)},
    "/users/ada": 200,
    "/users/grace": 200,
    "/broken": 500,
    "/missing/7": 404,
}
CALLS_AND_ERRORS = {
    ("shop", "GET /item/{id}"): (12, 0),
    ("shop", "GET /users/{id}"): (2, 0),
    ("shop", "GET /broken"): (1, 1),
    ("shop", "GET /missing/{id}"): (1, 0),
    ("shop", "POST /checkout"): (1, 0),
    ("stock", "GET /stock/{id}"): (12, 1),
}


def skywalking(collector, service):
    return [BIN / "sw-python", "run"], {
        "SW_AGENT_COLLECTOR_BACKEND_SERVICES": collector.url_of("skywalking").partition("://")[2],
        "SW_AGENT_AUTHENTICATION": TOKEN,
        "SW_AGENT_NAME": service,
        "SW_AGENT_INSTANCE_NAME": f"{service}-1",
        # So that it makes each of its periodic calls within the test.
        "SW_AGENT_COLLECTOR_HEARTBEAT_PERIOD": "1",
        "SW_AGENT_COLLECTOR_GET_PROFILE_TASK_INTERVAL": "1",
        "SW_AGENT_METER_REPORTER_PERIOD": "1",
    }


def opentelemetry(protocol, conventions):
    def settings(collector, service):
        address = collector.url_of("otlp", protocol[:4]).partition("://")[2]
        return [BIN / "opentelemetry-instrument"], {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{address}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_EXPORTER_OTLP_HEADERS": f"authorization=Bearer%20{TOKEN}",
            "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
            "OTEL_METRICS_EXPORTER": "none",
            "OTEL_LOGS_EXPORTER": "none",
            "OTEL_SERVICE_NAME": service,
            "OTEL_RESOURCE_ATTRIBUTES": f"service.instance.id={service}-1",
            "OTEL_SEMCONV_STABILITY_OPT_IN": conventions,
            "OTEL_BSP_SCHEDULE_DELAY": "200",
        }

    return settings


@contextmanager
def running(agent, collector, service, *arguments):
    launcher, settings = agent(collector, service)
    environ = {k: v for k, v in os.environ.items() if not k.startswith(("OTEL_", "SW_"))}
    port, log = free_port(), collector.folder / f"{service}.log"
    command = [*launcher, sys.executable, Path(__file__).with_name("shop.py"), port, *arguments]
    with log.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=output,
            env=environ | settings | {"no_proxy": "127.0.0.1"},
        )

    def is_listening():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        until(is_listening, service)
        yield port
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_SECONDS) == 0, log.read_text()
    finally:
        process.kill()
        process.wait()


def figures(consumer, name, *keys):
    """Calls and errors, or nothing while the dataset lacks the type."""
    try:
        rows = consumer.table(f"{name}_last_5m").values()
    except corrie.NotFoundError:
        return {}
    return {tuple(getattr(it, key) for key in keys): (it.calls, it.errors) for it in rows}


def complaints(log):
    """An agent warns of each library that it has a plugin for and that is not installed."""
    pattern = r"\[(ERROR|WARNING)\]|RpcError|StatusCode|[Ff]ailed to|Transient|Exception in"
    lines = log.read_text().splitlines()
    return [it for it in lines if re.search(pattern, it) and "Plugin sw_" not in it]


AGENTS = {
    "SkyWalking": skywalking,
    "OTLP over gRPC, old conventions": opentelemetry("grpc", conventions=""),
    "OTLP over HTTP, stable conventions": opentelemetry("http/protobuf", conventions="http"),
}


@pytest.fixture(params=AGENTS)
def agent(request):
    return AGENTS[request.param]


def test_every_agent_gives_a_consumer_the_same_figures(agent, tmp_path):
    with (
        apm(tmp_path, f'token = "{TOKEN}"\n{ROUTES}') as collector,
        running(agent, collector, "stock") as stock,
        running(agent, collector, "shop", stock) as shop,
    ):
        for path, status in VISITS.items():
            assert ask(f"http://127.0.0.1:{shop}{path}").status == status
        assert ask(f"http://127.0.0.1:{shop}/checkout", b"").status == 200
        with corrie.Consumer(tmp_path / "apm", poll=0.05, timeout=PATIENCE_SECONDS) as consumer:
            edges = {("shop", "stock"): (12, 1)}
            until(lambda: figures(consumer, "Edge", "caller", "service") == edges, "the edge")
            until(lambda: figures(consumer, "Endpoint", "service", "endpoint") == CALLS_AND_ERRORS)
            instances = figures(consumer, "Instance", "instance")
            assert instances == {("shop-1",): (17, 1), ("stock-1",): (12, 1)}
            checkout = consumer.table("Endpoint_last_5m")["shop", "POST /checkout"]
            assert checkout.mean >= 599 and checkout.satisfied == 0
            assert len(checkout.slowest[0].label) == 32
    assert complaints(tmp_path / "shop.log") == complaints(tmp_path / "stock.log") == []
    assert collector.query("SELECT sum(calls) FROM Service_1m", "apm.db") == [(29,)]
    assert collector.query("SELECT * FROM corrie_rejects", "apm.db") == []
    assert "Traceback" not in collector.log


def test_an_agent_with_the_wrong_token_says_so_and_counts_for_nothing(agent, tmp_path):
    with apm(tmp_path, 'token = "another"') as collector, running(agent, collector, "stock") as at:
        assert ask(f"http://127.0.0.1:{at}/stock/1").status == 200
        until(lambda: re.search("UNAUTHENTICATED|401", str(complaints(tmp_path / "stock.log"))))
    assert collector.query("SELECT * FROM Service_1m", "apm.db") == []


def test_corries_messages_load_beside_the_agents_own():
    from skywalking.protocol.language_agent.Tracing_pb2 import SegmentCollection

    from corrie.sources.live.traces.segments import split_collection

    theirs = SegmentCollection(segments=[{"service": "shop"}, {"service": "stock"}])
    expected = [segment.SerializeToString() for segment in theirs.segments]
    assert split_collection(theirs.SerializeToString()) == expected
