"""A listener's settings, its health, and how it behaves under strain."""

import re
import resource
import select
import signal
import socket
import ssl
import subprocess
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from urllib.error import URLError

import pytest

import corrie
from tests.processes import frozen
from tests.services.collectors import CORRIE, Collector, ask, certificate, until
from tests.services.http_calls import (
    begin,
    config,
    connect,
    figure,
    lines,
    locked,
    post,
    some_events,
    status_of,
    totals,
)

TOKEN = "s3cret-t0ken"


def refusal(folder, text):
    (folder / "bad.toml").write_text(text)
    command = [CORRIE, "collect", "bad.toml"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    assert run.returncode == 1
    assert "Traceback" not in run.stderr
    assert "s3cret" not in run.stderr
    return run.stderr


def test_acknowledged_events_reach_a_consumer(tmp_path):
    name, events = some_events()
    with Collector(tmp_path, config(top='publish = "store"')) as collector:
        assert collector.url.startswith("http://127.0.0.1:")
        post(collector, events)
        with corrie.Consumer(tmp_path / "store", timeout=60) as consumer:
            until(lambda: "Total" in consumer.state and name in consumer.state["Total"])
            assert consumer.state["Total"][name].total == 6
        assert "anyone" not in collector.log


@pytest.mark.parametrize("token", [f'"{TOKEN}"', '{ env = "THE_TOKEN" }', '{ file = "token" }'])
def test_a_token_guards_all_but_health(tmp_path, token):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    (name, events), right = some_events(), {"Authorization": f"Bearer {TOKEN}"}
    with Collector(tmp_path, config(f"token = {token}"), environ={"THE_TOKEN": TOKEN}) as collector:
        for wrong in ("Bearer", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", "Bearer \xe9"):
            assert post(collector, events, {"Authorization": wrong}).status == 401
        assert post(collector, events).headers["WWW-Authenticate"] == "Bearer"
        assert ask(f"{collector.url}/metrics").status == 401
        assert ask(f"{collector.url}/metrics", headers=right).status == 200
        assert ask(f"{collector.url}/healthz")[:2] == (200, b"ok\n")
        assert post(collector, events, right).status == 200
        assert totals(collector, name) == (3, 6)
        assert TOKEN not in collector.log


def test_tls(tmp_path):
    (cert, key), (name, events) = certificate(tmp_path), some_events()
    with Collector(tmp_path, config(f'tls_cert = "{cert}"\ntls_key = "{key}"')) as collector:
        with pytest.raises(URLError, match="CERTIFICATE_VERIFY_FAILED"):
            post(collector, events)
        with pytest.raises(OSError):
            ask(collector.url.replace("https", "http"))
        assert post(collector, events, ca_file=cert).status == 200
        assert totals(collector, name) == (3, 6)
        assert collector.stop() == 0
        assert "Traceback" not in collector.log


def test_a_public_address_with_no_token_gets_a_warning(caplog):
    # Not through the command, which would open the port to the network.
    from corrie.sources.live.listener import Listener

    for listen, token in [("0.0.0.0:1", None), ("[::]:2", None), ("0.0.0.0:3", TOKEN), (4, None)]:
        listener = Listener("http", listen, token)
        listener.log_ready("http", listener.port)
    assert [record.getMessage() for record in caplog.records if record.levelname == "WARNING"] == [
        f"http: anyone who can reach http://{address} may use it; set a `token`"
        for address in ("0.0.0.0:1", "[::]:2")
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (config(listen="localhost"), 'listen: expected a port, or "host:port"'),
        (config(listen=70000), "listen: expected a port"),
        (config('token = ""'), "token: a token is printable"),
        (config('token = "s3cret with spaces"'), "token: a token is printable"),
        (config('token = { env = "CORRIE_UNSET" }'), "CORRIE_UNSET is not set"),
        (config('token = { file = "absent" }'), "token: cannot read absent"),
        (config('token = { value = "s3cret" }'), "token: expected the token in quotes"),
        (config('tls_cert = "a.crt"'), "tls_key: TLS needs tls_cert and tls_key"),
        (config('tls_cert = "a.crt"\ntls_key = "b.key"'), "its own key"),
        (config('tls_cert = "a.crt"\ntls_key = "-----BEGIN s3cret"'), "the path of a PEM file"),
        (config('max_body = "8MB"'), "max_body: expected bytes"),
        (config('keep_keys = "soon"'), "keep_keys: 'soon' is not a span"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_wrong_setting_is_named(tmp_path, text, words):
    certificate(tmp_path, "a")
    certificate(tmp_path, "b")
    assert words in refusal(tmp_path, text)


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        words = f"cannot listen on 127.0.0.1:{port}: Address already in use"
        assert words in refusal(tmp_path, config(listen=port))


def test_the_monitor_serves_figures_and_takes_no_events(tmp_path):
    with Collector(tmp_path, config("[monitor]\nlisten = 0"), listeners=2) as collector:
        monitor, body = collector.url_of("monitor"), lines(some_events()[1])
        assert ask(f"{monitor}/events", body).status == 404
        assert ask(f"{collector.url_of('http')}/events", body).status == 200
        assert figure(monitor, "corrie_pipeline_events_total") == 3
        assert ask(f"{monitor}/healthz").status == 200


def test_two_collectors_on_one_database_count_a_key_once_even_after_a_kill(tmp_path):
    name, events = some_events()
    body = lines(events)
    with Collector(tmp_path, config()) as one, Collector(tmp_path, config(), name="two") as two:
        for key in range(20):
            both = [begin(it, body, head=f"Idempotency-Key: {key}\r\n") for it in (one, two)]
            assert list(map(status_of, both)) == [200, 200]
        one.kill()
        assert post(one.start(), events, {"Idempotency-Key": "7"}).json["repeat"]
        assert totals(two, name) == (60, 120)


def test_a_key_is_forgotten_after_keep_keys(tmp_path):
    (name, events), key = some_events(), {"Idempotency-Key": "once"}
    with Collector(tmp_path, config('keep_keys = "1s"')) as collector:
        post(collector, events, key)
        until(lambda: not post(collector, events, key).json["repeat"])
        assert totals(collector, name) == (6, 12)


def test_while_it_cannot_save_it_acknowledges_nothing_and_says_so(tmp_path):
    name, events = some_events()
    with Collector(tmp_path, config(top="max_bytes = 1")) as collector:
        with locked(collector):
            waiting = []
            for count in (1, 2):  # One for each side of the window.
                waiting.append(begin(collector, lines(events)))
                until(lambda n=count: figure(collector.url, "corrie_pipeline_waiting_rows") == n)
            behind = post(collector, events)
            assert (behind.status, behind.headers["Retry-After"]) == (429, "1")
            until(lambda: ask(f"{collector.url}/healthz").status == 503)
            assert b"cannot save" in ask(f"{collector.url}/healthz").body
            assert select.select(waiting, [], [], 0)[0] == []
        assert list(map(status_of, waiting)) == [200, 200]
        assert totals(collector, name) == (6, 12)
        until(lambda: ask(f"{collector.url}/healthz").status == 200)


def test_on_a_signal_it_answers_what_it_took_and_waits_for_no_slow_client(tmp_path):
    name, events = some_events()
    with Collector(tmp_path, config()) as collector, connect(collector):
        stalled = begin(collector, lines(events), length=1000)
        with locked(collector):
            taken = begin(collector, lines(events))
            until(lambda: figure(collector.url, "corrie_pipeline_waiting_rows"))
            collector.signal(signal.SIGTERM)
            assert status_of(stalled) == 408
        assert status_of(taken) == 200
        assert collector.wait() == 0
        assert totals(collector, name) == (3, 6)
        assert "Traceback" not in collector.log


def test_a_request_that_cannot_be_saved_before_it_stops_gets_503(tmp_path):
    with Collector(tmp_path, config()) as collector:
        with locked(collector):
            taken = begin(collector, lines(some_events()[1]))
            until(lambda: figure(collector.url, "corrie_pipeline_waiting_rows"))
            collector.signal(signal.SIGTERM)
            assert status_of(taken) == 503
        assert collector.wait() == 0
        assert "Traceback" not in collector.log


def test_a_body_that_is_cut_short_counts_for_nothing(tmp_path):
    name, events = some_events()
    with Collector(tmp_path, config()) as collector:
        begin(collector, lines(events), length=1000).close()
        until(lambda: figure(collector.url, "corrie_http_responses_total", status="408"))
        assert totals(collector, name) is None


def peak_bytes(collector):
    status = Path(f"/proc/{collector.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) << 10


def test_stalled_bodies_take_bounded_memory_and_give_way(tmp_path):
    name, events = some_events(20_000)
    with Collector(tmp_path, config(f"max_body = {1 << 20}")) as collector, ExitStack() as stack:
        before = figure(collector.url, "process_resident_memory_bytes")
        with frozen(collector.process):  # So that it finds them all at once, which costs most.
            for _ in range(300):
                stack.enter_context(begin(collector, b" " * 1_000_000, length=1 << 20))
        until(lambda: figure(collector.url, "corrie_http_responses_total") > 200)
        assert peak_bytes(collector) < before + (100 << 20)
        until(lambda: post(collector, lines(events).ljust(1 << 20)).status == 200)
        assert totals(collector, name)[0] == 20_000


def test_stalled_bodies_take_bounded_memory_with_tls_too(tmp_path):
    cert, key = certificate(tmp_path)
    context = ssl.create_default_context(cafile=cert)
    settings = f'max_body = {1 << 20}\ntls_cert = "{cert}"\ntls_key = "{key}"'
    head = b"POST /events HTTP/1.1\r\nHost: x\r\nContent-Length: 1048576\r\n\r\n"
    with Collector(tmp_path, config(settings)) as collector, ExitStack() as stack:
        secure = partial(context.wrap_socket, server_hostname="localhost")
        connections = [stack.enter_context(secure(connect(collector))) for _ in range(300)]
        before = peak_bytes(collector)
        with frozen(collector.process):
            for connection in connections:
                connection.sendall(head + b" " * 1_000_000)
        until(lambda: figure(collector.url, "corrie_http_responses_total", ca_file=cert) > 200)
        assert peak_bytes(collector) < before + (160 << 20)


def test_silent_connections_do_not_use_up_its_file_descriptors(tmp_path):
    collector, limits = Collector(tmp_path, config()), resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
        try:
            stack.enter_context(collector)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        for _ in range(200):
            stack.enter_context(connect(collector)).sendall(b"POST /ev")
        assert post(collector, some_events()[1]).status == 200
        until(lambda: figure(collector.url, "process_open_fds") < 100)
        assert "Traceback" not in collector.log
