"""The client, against a real collector, and a stand-in that fails as it is told to."""

import dataclasses
import enum
import itertools
import json
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import MappingProxyType, SimpleNamespace
from typing import NamedTuple

import attrs
import msgspec
import numpy as np
import pyarrow as pa
import pydantic
import pytest

from corrie import UsageError, WaitTimeout
from corrie.runtime import env
from corrie.stream import Client, Pipeline, Records
from tests.services.collectors import Collector, certificate, until
from tests.services.http_calls import config, locked, some_events, totals
from tests.services.servers import free_port, new_name
from tests.stream.places import Place


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("client"), config("max_body = 100000")) as running:
        yield running


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.seen.append((self.headers["Idempotency-Key"], body))
        status, headers = self.server.script.pop(0) if self.server.script else (200, {})
        if status is not None:
            text = json.dumps(
                {"rejected": 0, "repeat": False} if status == 200 else {"error": "no"}
            )
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def stand_in():
    """Answers with each status of its `script`, where None hangs up, and then with 200."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.seen, server.script = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def run(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_events_are_sent_without_a_flush_as_they_were_when_added(collector):
    name = new_name()
    with Client(collector.url, send_every=0.01) as client:
        event = {"name": name}
        for event["n"] in (1, 2, 3):
            client.add(event)
        until(lambda: totals(collector, name) == (3, 6))


def test_threads_share_a_client_whose_batches_shrink_to_the_collectors_limit(collector):
    name, events = some_events(10_000)
    with Client(f"{collector.url}/events") as client, ThreadPoolExecutor(4) as threads:
        list(threads.map(client.add_all, [events] * 4))
    assert totals(collector, name) == (40_000, 4 * 10_001 * 5000)
    assert dataclasses.astuple(client.metrics()) == (40_000, 0, 0, 0, 0, 0, None)


def test_an_event_that_cannot_be_sent_costs_only_itself(collector, caplog):
    (name, events), circle = some_events(), {}
    circle["self"] = circle
    with Client(collector.url) as client:
        client.add_all([events[0], {"name": name * 10_000}, circle, *events[1:], {"n": 1}, None])
    assert totals(collector, name) == (3, 6)
    metrics = client.metrics()
    assert (metrics.sent, metrics.rejected, metrics.dropped) == (5, 2, 2)
    for words in ("413 the body is over", "cannot be written as JSON", "rejected events: "):
        assert words in caplog.text


class Colour(enum.Enum):
    RED = 1


class Size(enum.StrEnum):
    BIG = "big"


class Level(enum.IntEnum):
    HIGH = 3


@dataclasses.dataclass(slots=True)
class Slotted:
    text: str


@attrs.define
class Attributed:
    text: str


class Struct(msgspec.Struct):
    text: str


class Model(pydantic.BaseModel):
    text: str


class Named(NamedTuple):
    text: str


def test_an_event_means_what_it_means_to_a_pipeline(tmp_path):
    texts = ["é\n", "\ud800", "a\0", uuid.uuid4(), Colour.RED, Size.BIG, np.str_("s"), b"bytes"]
    numbers = [Decimal("1.5"), Decimal("NaN"), float("nan"), float("inf"), Level.HIGH, 2**70]
    numbers += [np.int64(4), np.float32(0.5), timedelta(seconds=2), "many", {1}]
    times = [datetime(2024, 3, 1, 12, 0, 0, 5, zone) for zone in (None, UTC)]
    times += [datetime(2024, 3, 1, tzinfo=timezone(timedelta(hours=2))), date(2024, 3, 1)]
    holders = [Slotted, Attributed, Struct, Model, SimpleNamespace]
    events = [
        *({"text": text} for text in texts),
        *({"number": number} for number in numbers),
        *({"at": at} for at in [*times, np.datetime64("2024-03-01T01:02:03")]),
        *(holder(text="outer") for holder in [*holders, Named]),
        *({"inner": holder(text="inner"), uuid.uuid4(): 1} for holder in holders),
        MappingProxyType({"text": "mapping", "hops": range(5, 7)}),
        *(None, "text", 1, [1], (1,)),
    ]
    fields = {
        "text": "text",
        "number": "number",
        "at": "at",
        "deep": "inner.text",
        "hop": "hops[1]",
    }
    types = {"number": "float", "at": "time"}
    with Pipeline(
        [Records("Seen", fields=fields, types=types)], database=tmp_path / "own.db"
    ) as it:
        it.add_all(events)
    records = "\n".join(
        f'records.Seen.{setting}.{key} = "{value}"'
        for setting, table in {"fields": fields, "types": types}.items()
        for key, value in table.items()
    )
    text = f'database = "rollups.db"\n{records}\n[[sources]]\ntype = "http"\nlisten = 0'
    with Collector(tmp_path, text) as collector, Client(collector.url) as client:
        client.add_all(events)
        client.flush()
        for query in (
            f"SELECT {', '.join(fields)} FROM Seen",
            "SELECT count(*) FROM corrie_rejects",
        ):
            assert collector.query(query) == collector.query(query, "own.db") != []


def test_fields_chooses_what_is_sent_and_reads_properties(stand_in):
    class Call:
        def __init__(self):
            self.path, self.password, self._private = "/", "s3cret", 1

        error = property(lambda self: True)

    with Client(stand_in.url, fields=["path", "error"]) as client:
        client.add_all([Call(), {"path": "/a", "password": "s3cret"}])
    with Client(stand_in.url) as client:
        client.add(Call())
    assert b"".join(body for _, body in stand_in.seen).splitlines() == [
        b'{"path":"/","error":true}',
        b'{"path":"/a","error":null}',
        b'{"path":"/","password":"s3cret"}',
    ]


def test_a_batch_is_tried_again_with_its_key_and_the_next_has_another(stand_in):
    stand_in.script += [(None, {}), (503, {}), (429, {"Retry-After": "soon"})]
    with Client(stand_in.url) as client:
        for n in (1, 2):
            client.add({"n": n})
            client.flush()
    *attempts, second = stand_in.seen
    assert attempts == [(attempts[0][0], b'{"n":1}\n')] * 4
    assert second[0] != attempts[0][0]
    assert (client.metrics().sent, client.metrics().retries) == (2, 3)


def test_no_event_is_left_behind_by_a_loop_that_ends_when_idle(stand_in, monkeypatch):
    monkeypatch.setattr("corrie.stream.sending.sender._IDLE_SECONDS", 0.001)
    before = set(threading.enumerate())
    client = Client(stand_in.url, send_every=0)
    for n in range(1, 21):
        client.add({"n": n})
        until(lambda n=n: client.metrics().sent == n)
    until(lambda: not any(it.name == "corrie-client" for it in set(threading.enumerate()) - before))
    assert [json.loads(body)["n"] for _, body in stand_in.seen] == list(range(1, 21))


def test_a_caller_that_stalls_while_it_starts_the_loop_still_sends(stand_in):
    class Stalling(env.Env):
        def start_loop(self, name, step, delay_seconds):
            stepped = threading.Event()
            loop = super().start_loop(name, lambda: (step(), stepped.set())[0], 0)
            stepped.wait()
            return loop

    with env.using(Stalling()), Client(stand_in.url) as client:
        client.add({"n": 1})
        client.flush(timeout=30)
    assert len(stand_in.seen) == 1


def test_it_waits_as_long_as_a_429_says(stand_in):
    stand_in.script += [(429, {"Retry-After": "60"})]
    client = Client(stand_in.url, send_every=0)
    client.add({})
    until(lambda: client.metrics().trouble)
    with pytest.raises(WaitTimeout, match="has not acknowledged 1 events: 429 no"):
        client.close(0.5)
    assert len(stand_in.seen) == 1
    assert (client.metrics().dropped, client.metrics().waiting) == (1, 0)


def test_a_batch_that_may_have_counted_never_gets_a_new_key(stand_in):
    stand_in.script += [(None, {}), (413, {})]
    with Client(stand_in.url, send_every=60) as client:
        client.add_all([{}, {}])
    assert len({key for key, _ in stand_in.seen}) == 1
    assert client.metrics().dropped == 2


def test_an_answer_that_comes_too_late_does_not_double_the_count(collector):
    name, events = some_events()
    with Client(collector.url, send_every=0, timeout=1) as client, locked(collector):
        client.add_all(events)
        until(lambda: client.metrics().retries >= 2)
    assert totals(collector, name) == (3, 6)


def test_with_no_collector_it_keeps_what_fits_and_sends_that_later(tmp_path, caplog):
    (name, events), port = some_events(1000), free_port()
    with Client(f"http://127.0.0.1:{port}", max_bytes=10_000) as client:
        client.add_all(events)
        until(lambda: client.metrics().trouble)
        with pytest.raises(WaitTimeout, match="Connection refused"):
            client.flush(0)
        metrics = client.metrics()
        assert 100 < metrics.waiting == 1000 - metrics.dropped
        assert metrics.waiting_bytes <= 10_000
        assert caplog.text.count("are being dropped") == 1
        with Collector(tmp_path, config(listen=port)) as collector:
            client.flush()
            assert totals(collector, name)[0] == client.metrics().sent == metrics.waiting


def test_on_full_wait_drops_nothing(collector):
    name, events = some_events(2000)
    with Client(collector.url, max_bytes=10_000, on_full="wait", send_every=60) as client:
        client.add_all(events)
    assert totals(collector, name) == (2000, 2001 * 1000)


def test_token_and_tls(tmp_path, caplog):
    (cert, key), (name, events) = certificate(tmp_path), some_events()
    settings = f'token = "s3cret"\ntls_cert = "{cert}"\ntls_key = "{key}"'
    with Collector(tmp_path, config(settings)) as collector:
        for wrong, words in [
            ({"token": "s3cret"}, "CERTIFICATE_VERIFY_FAILED"),
            ({"token": "s3cret2", "ca_file": cert}, "401 the token is missing or wrong"),
        ]:
            client = Client(collector.url, send_every=0, **wrong)
            client.add_all(events)
            until(lambda client=client: client.metrics().trouble)
            with pytest.raises(WaitTimeout, match=words):
                client.close(0)
        with Client(collector.url, token="s3cret", ca_file=cert) as client:
            client.add_all(events)
        assert totals(collector, name) == (3, 6)
    assert "s3cret" not in caplog.text + repr(client)


FORKING = """
import multiprocessing, os, sys, threading
from corrie.stream import Client

url, name = sys.argv[1:]
client = Client(url, send_every=60, max_bytes=100_000, on_full="wait")
stop = threading.Event()

def keep_busy():
    while not stop.is_set():
        client.add({"name": name + "busy", "n": 0})
        client.metrics()

def in_child():
    assert client.metrics().sent == client.metrics().waiting == 0
    client.add({"name": name, "n": 100})

(busy := threading.Thread(target=keep_busy)).start()
for _ in range(8):
    client.add({"name": name, "n": 1})
    if (pid := os.fork()) == 0:
        in_child()
        sys.exit()
    assert os.waitpid(pid, 0)[1] == 0
    (child := multiprocessing.get_context("fork").Process(target=in_child)).start()
    child.join()
stop.set()
busy.join()
client.add({"name": name, "n": 1})
"""


def test_each_process_sends_its_own_events_and_flushes_as_it_exits(collector):
    done = run(FORKING, collector.url, name := new_name())
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    assert totals(collector, name) == (25, 1609)


def test_a_process_exits_though_its_collector_is_gone_and_says_what_is_lost():
    script = "import sys, corrie.stream; corrie.stream.Client(sys.argv[1]).add({})"
    script += "; print(*sys.modules)"
    done = run(script, f"http://127.0.0.1:{free_port()}")
    assert done.returncode == 0
    assert "has not acknowledged 1 events" in done.stderr
    assert not {"starlette", "uvicorn", "msgspec", "pyarrow"} & set(done.stdout.split())


@pytest.mark.parametrize(
    ("url", "settings", "words"),
    [
        ("127.0.0.1:8600", {}, "url: expected"),
        ("http://me:s3cret@127.0.0.1", {}, "no login"),
        ("http://127.0.0.1:port", {}, "url: expected"),
        (None, {}, "url: expected"),
        ("http://127.0.0.1", {"token": "s3cret\r\nX: y"}, "token: "),
        ("http://127.0.0.1", {"ca_file": __file__}, "https://"),
        ("https://127.0.0.1", {"ca_file": __file__}, "no PEM certificate"),
        ("https://127.0.0.1", {"ca_file": "absent.pem"}, "cannot read absent.pem"),
        ("http://127.0.0.1", {"fields": "path"}, "fields: "),
        ("http://127.0.0.1", {"max_bytes": 0}, "max_bytes: "),
        ("http://127.0.0.1", {"send_every": "soon"}, "send_every: "),
        ("http://127.0.0.1", {"on_full": "block"}, "on_full: "),
    ],
)
def test_a_wrong_setting_is_named(url, settings, words):
    with pytest.raises(UsageError, match=words) as raised:
        Client(url, **settings)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize("time", [30, 30.5, "1.5m", "1w", "99999999w", timedelta(days=2)])
def test_every_duration_takes_every_form(stand_in, time):
    client = Client(stand_in.url, send_every=time, timeout=time)
    for finish in (client.flush, client.close):
        client.add({})
        finish(timeout=time)
    assert client.metrics().sent == 2


@pytest.mark.parametrize("time", [float("inf"), 1e300])
def test_flush_and_close_take_an_endless_timeout(stand_in, time):
    client = Client(stand_in.url, send_every=60)
    for count, finish in enumerate((client.flush, client.close), 1):
        client.add({})
        finish(time)
        assert client.metrics().sent == count


@pytest.mark.parametrize("time", ["soon", True, float("nan"), [30]])
def test_a_wrong_timeout_loses_nothing(stand_in, time):
    with Client(stand_in.url, send_every=60) as client:
        for finish in (client.flush, client.close):
            client.add({})
            with pytest.raises(UsageError, match="timeout"):
                finish(timeout=time)
    assert (client.metrics().sent, client.metrics().dropped) == (2, 0)


class Interrupt(BaseException):
    pass


def add_with_interruption(client, number, handler):
    """Adds until `handler` has run, as a signal's would, at the step of that number.

    Gives how many events were taken before that, or None if three took fewer steps.
    """
    steps, added = itertools.count(), 0

    def on_step(frame, event, _):
        if event in ("call", "return", "c_return") and next(steps) == number:
            handler()

    try:
        sys.setprofile(on_step)
        while added < 3:
            client.add({"n": added})
            added += 1
    except (Interrupt, UsageError):
        return added
    finally:
        sys.setprofile(None)
    return added if next(steps) > number + 1 else None


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("closes", [False, True], ids=["raising", "closing"])
def test_a_signal_at_any_step_of_add_loses_nothing_that_was_taken(stand_in, closes):
    for number in itertools.count():
        stand_in.seen.clear()
        client = Client(stand_in.url, send_every=60, max_bytes=120, on_full="wait")

        def handler(client=client):
            if closes:
                client.close(30)
            raise Interrupt

        added = add_with_interruption(client, number, handler)
        client.close(30)
        if added is None:
            break
        sent = [json.loads(line)["n"] for _, body in stand_in.seen for line in body.splitlines()]
        assert sent in (list(range(added)), list(range(added + 1)))
        assert (client.metrics().sent, client.metrics().dropped) == (len(sent), 0)
    assert number > 50


def test_urllib3_is_loaded_only_for_a_client():
    assert "urllib3" not in run("import sys, corrie.stream; print(*sys.modules)").stdout.split()


def test_wrong_calls_are_refused(stand_in):
    with Client(stand_in.url) as client:
        with pytest.raises(UsageError, match="pass one event to add"):
            client.add_all({"n": 1})
        for call in (client.add, client.add_all):
            with pytest.raises(UsageError, match="as Arrow"):
                call(pa.table({"n": [1]}))
    client.close()
    with pytest.raises(UsageError, match="closed"):
        client.add({})
    assert stand_in.seen == []


def test_a_decimal_arrives_with_all_its_digits(tmp_path):
    text = (
        'database = "rollups.db"\npublish = "store"\n[[sources]]\ntype = "http"\nlisten = 0\n'
        '[rollups.R]\ntypes = { price = "decimal" }\n'
        'measures = { exact = "sum(price)", rough = "sum(cost)" }'
    )
    prices = [Decimal("123456789012.345678"), Decimal("19.99")]
    with Collector(tmp_path, text) as collector:
        with Client(collector.url) as client:
            client.add_all({"price": it, "cost": it} for it in prices)
        assert collector.stop() == 0
    expected = {"key": "all", "exact": sum(prices), "rough": sum(map(float, prices))}
    assert Place(tmp_path).published("R") == [expected]
