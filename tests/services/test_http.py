"""What the HTTP source takes, what it refuses, and what it answers."""

import gzip
import http.client
import json
import random
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pyarrow as pa
import pytest
import zstandard

from tests.services.collectors import Collector, ask
from tests.services.http_calls import (
    ARROW,
    JSON,
    LINES,
    config,
    figure,
    ipc,
    lines,
    post,
    some_events,
    totals,
)
from tests.services.servers import new_name

MAX_BODY = 100_000


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("http"), config(f"max_body = {MAX_BODY}")) as running:
        yield running
        assert running.stop() == 0
        assert "Traceback" not in running.log


def document(events):
    return json.dumps(events).encode()


def raw_deflate(data):
    return zlib.compress(data, wbits=-15)


def in_two(compress):
    return lambda data: compress(data[:20]) + compress(data[20:])


BODIES = {
    "array": (document, JSON),
    "array with a charset": (document, {"Content-Type": "Application/JSON; charset=utf-8"}),
    "array after a BOM": (lambda events: b"\xef\xbb\xbf" + document(events), JSON),
    "array, untyped": (document, {}),
    "indented objects": (lambda it: "".join(json.dumps(e, indent=1) for e in it).encode(), JSON),
    "lines": (lines, LINES),
    "lines with CRLF and gaps": (lambda it: lines(it).replace(b"\n", b"\r\n\r\n"), LINES),
    "lines, the last unended": (lambda it: lines(it).strip(), LINES),
    "array with a type of its own": (document, {"Content-Type": "application/vnd.shop+json"}),
    "array, labelled as lines": (document, LINES),
    "indented array, labelled as lines": (lambda it: json.dumps(it, indent=1).encode(), LINES),
    "lines run together, as by curl -d": (lambda it: lines(it).replace(b"\n", b""), LINES),
    "lines in UTF-16": (lambda it: lines(it).decode().encode("utf-16"), LINES),
    "lines, untyped": (lines, {}),
    "stream": (ipc, ARROW),
    "stream, untyped": (ipc, {}),
    "stream with lz4": (lambda it: ipc(it, compression="lz4"), ARROW),
    "stream of old": (lambda it: ipc(it, use_legacy_format=True), ARROW),
    "file": (lambda it: ipc(it, pa.ipc.new_file), {}),
    "file with zstd": (
        lambda it: ipc(it, pa.ipc.new_file, compression="zstd"),
        {"Content-Type": "application/vnd.apache.arrow.file"},
    ),
}


@pytest.mark.parametrize("form", BODIES)
def test_events_are_in_the_database_when_the_answer_comes(collector, form):
    (name, events), (encode, headers) = some_events(), BODIES[form]
    answer = post(collector, encode(events), headers)
    assert answer.json == {"events": 3, "rejected": 0, "repeat": False}
    assert totals(collector, name) == (3, 6)


def test_curl_needs_no_options_for_an_event_or_a_file_of_lines(collector, tmp_path):
    name, events = some_events()
    (tmp_path / "events.jsonl").write_bytes(lines(events))
    for data in (json.dumps(events[0]), f"@{tmp_path}/events.jsonl"):
        curl = ["curl", "-fsS", "--noproxy", "*", f"{collector.url}/events", "-d", data]
        subprocess.run(curl, check=True, capture_output=True)
    assert totals(collector, name) == (4, 7)


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("gzip", gzip.compress),
        ("gzip", in_two(gzip.compress)),
        ("deflate", zlib.compress),
        ("deflate", raw_deflate),
        ("zstd", zstandard.compress),
        ("zstd", in_two(zstandard.compress)),
    ],
)
def test_a_body_may_be_compressed_but_the_limit_holds(collector, encoding, compress):
    (name, events), headers = some_events(2000), LINES | {"Content-Encoding": encoding}
    body = lines(events).ljust(MAX_BODY)
    assert post(collector, compress(body + b" "), headers).status == 413
    assert post(collector, compress(body)[:-5], headers).status == 400
    assert post(collector, body, headers).status == 400
    assert totals(collector, name) is None
    assert post(collector, compress(body), headers).status == 200
    assert totals(collector, name) == (2000, 2001 * 1000)


def test_a_bad_event_is_set_aside_and_the_rest_count(collector):
    name, events = some_events()
    bad = [{"name": name, "n": "many"}, {"name": name, "n": float("inf")}, 17]
    body = lines([*events, *bad, {"name": name, "n": float("nan")}]) + b'{"cut": "sho\n\xff\n'
    answer = post(collector, body, LINES).json
    assert (answer["events"], answer["rejected"]) == (9, 3)
    assert totals(collector, name) == (6, 6)
    rejects = collector.query("SELECT reason, source FROM corrie_rejects ORDER BY id DESC LIMIT 3")
    assert {source for _, source in rejects} == {"http from 127.0.0.1"}
    assert answer["reason"] == rejects[-1][0]


def test_a_broken_first_line_spoils_no_other(collector):
    name, events = some_events()
    assert post(collector, b'e": 1}\n' + lines(events), LINES).json["rejected"] == 1
    assert totals(collector, name) == (3, 6)


@pytest.mark.parametrize("field", ["class", "content-type", "__class__"])
def test_a_member_may_have_any_name(tmp_path, field):
    text = config().replace("sum(n)", f"sum(field('{field}'))")
    events = [{"name": "a", field: 2, "other": [{}]}, {"name": "a"}]
    with Collector(tmp_path, text) as collector:
        post(collector, events, JSON)
        post(collector, lines(events), LINES)
        assert totals(collector, "a") == (4, 4)


GOOD = lines([{"name": "refused", "n": 1}])


@pytest.mark.parametrize(
    ("body", "headers", "status", "words"),
    [
        (b"", JSON, 400, "empty"),
        (GOOD + b'{"name": }', JSON, 400, "line 2 column 10"),
        (b"name=a&n=1", {}, 400, "at 'name=a&n=1'"),
        (b"[" * 50_000, JSON, 400, "nested too deeply"),
        (b"9" * 5000, JSON, 400, "not JSON"),
        (gzip.compress(GOOD), JSON, 400, "Content-Encoding"),
        (b"name,n\na,1\n", LINES, 400, "no line can be read"),
        (GOOD + b"x\n" * 1001, LINES, 400, "over 1,000 lines"),
        (GOOD, ARROW, 400, "not sound Arrow"),
        (GOOD, {"Idempotency-Key": "k" * 256}, 400, "Idempotency-Key"),
        (GOOD, {"Idempotency-Key": ""}, 400, "Idempotency-Key"),
        (GOOD, {"Origin": "https://shop.example"}, 403, "web page"),
        (GOOD.ljust(MAX_BODY + 1), JSON, 413, "100,000 bytes"),
        (GOOD.ljust(200 * MAX_BODY), JSON, 413, "max_body"),
        (b"[" + b"1," * 20_000 + b"1]", JSON, 413, "12,500 events"),
        (b"{}" * 20_000, JSON, 413, "12,500 events"),
        (b"{}" * 20_000, LINES, 413, "12,500 events"),
        (GOOD + b"1\n" * 20_000, LINES, 413, "12,500 events"),
        (GOOD, {"Content-Type": "text/csv"}, 415, "application/x-ndjson"),
        (GOOD, {"Content-Encoding": "br"}, 415, "gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_says_why_and_takes_nothing(collector, body, headers, status, words):
    answer = post(collector, body, headers)
    assert answer.status == status
    assert words in answer.json["error"]
    assert totals(collector, "refused") is None


def test_a_wrong_path_or_method_is_told_the_right_one(collector):
    lost = ask(collector.url, GOOD)
    assert (lost.status, "/events" in lost.json["error"]) == (404, True)
    assert ask(f"{collector.url}/events").headers["Allow"] == "POST"


def test_a_chunked_body_has_the_same_limit_and_the_connection_lives_on(collector):
    name, events = some_events()
    statuses = []
    with closing(http.client.HTTPConnection(collector.url.removeprefix("http://"))) as connection:
        for pieces in ([lines(events)] * 5000, [bytes([byte]) for byte in lines(events)]):
            connection.request("POST", "/events", iter(pieces), LINES)
            with connection.getresponse() as response:
                statuses.append((response.status, response.will_close, bool(response.read())))
    assert statuses == [(413, False, True), (200, False, True)]
    assert totals(collector, name) == (3, 6)


def test_requests_with_one_key_count_once_even_at_the_same_time(collector):
    (name, events), key = some_events(), {"Idempotency-Key": new_name()}
    assert post(collector, b"{", key).status == 400
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda _: post(collector, events, key).json, range(16)))
    assert sorted(answer["repeat"] for answer in answers) == [False] + [True] * 15
    assert totals(collector, name) == (3, 6)
    assert not post(collector, events).json["repeat"]
    assert totals(collector, name) == (6, 12)


def test_metrics_count_events_and_answers(collector):
    names = ["corrie_pipeline_events_total", "corrie_pipeline_rejected_total"]

    def figures():
        refused = figure(collector.url, "corrie_http_responses_total", status="400")
        return [*(figure(collector.url, name) for name in names), refused]

    before = figures()
    post(collector, [*some_events()[1], {}])
    post(collector, b"{")
    assert [new - old for new, old in zip(figures(), before, strict=True)] == [4, 1, 1]


def named(name, count):
    """The same name in every row, in each of the ways that Arrow can hold it."""
    one, zeros = pa.array([name]), pa.array([0] * count, pa.int8())
    view = pa.array([name], pa.string_view())
    return {
        "dictionary": pa.DictionaryArray.from_arrays(zeros, one),
        "dictionary of views": pa.DictionaryArray.from_arrays(zeros, view),
        "runs": pa.RunEndEncodedArray.from_arrays([count], one),
        "views": pa.repeat(view[0], count),
    }


@pytest.mark.parametrize("form", named("", 1))
def test_arrow_may_repeat_a_value_but_not_into_a_flood(collector, form):
    name = new_name()
    table = pa.table({"name": named(name, 1000)[form], "n": [1] * 1000})
    assert post(collector, ipc(table), ARROW).status == 200
    assert totals(collector, name) == (1000, 1000)
    flood = named("x" * 30_000, 1000)[form]
    for column in (flood, pa.StructArray.from_arrays([flood], ["inner"])):
        answer = post(collector, ipc(pa.table({"name": column})), ARROW)
        assert (answer.status, "spelled out" in answer.json["error"]) == (413, True)


def wide_table(name):
    return pa.table(
        {
            "name": [name, name],
            "n": [1, None],
            "list": [["a", None], None],
            "pair": pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)),
            "view": pa.array([[1], [2, 3]], pa.list_view(pa.int8())),
            "map": pa.array([{"a": 1}, {}], pa.map_(pa.string(), pa.int8())),
            "struct": [{"a": 1.5, "b": b"bytes"}, None],
            "flag": [True, None],
            "nothing": [None, None],
            "decimal": pa.array([1, 2]).cast(pa.decimal128(30, 2)),
            "uuid": pa.array([b"0" * 16, None], pa.uuid()),
            "kind": pa.array(["a", None]).dictionary_encode(),
            "text": pa.array(["longer than twelve bytes", None], pa.string_view()),
            "either": pa.UnionArray.from_sparse(
                pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.array(["a", "b"])]
            ),
        }
    )


def test_arrow_may_have_any_columns_and_any_number_of_batches(collector):
    table = wide_table(name := new_name())
    batch = table.to_batches()[0]
    for batches in ([], [batch.slice(0, 0)], [batch, batch.slice(1), batch]):
        body = ipc(pa.Table.from_batches(batches, table.schema))
        assert post(collector, body, ARROW).json["events"] == sum(map(len, batches))
    assert totals(collector, name) == (5, 2)


@pytest.mark.parametrize("writer", [pa.ipc.new_stream, pa.ipc.new_file])
@pytest.mark.parametrize("codec", ["lz4", "zstd"])
def test_the_limit_holds_for_arrows_own_compression(collector, writer, codec):
    text = pa.array(["x" * (MAX_BODY + 1)])
    for column in (text, text.dictionary_encode()):
        body = ipc(pa.table({"name": column}), writer, compression=codec)
        answer = post(collector, body, ARROW)
        assert len(body) < MAX_BODY / 10
        assert (answer.status, "decompressed" in answer.json["error"]) == (413, True)


def test_arrow_rows_that_take_no_bytes_are_limited_too(collector):
    nothing = pa.Array.from_buffers(pa.null(), 2**30, [None])
    assert post(collector, ipc(pa.table({"name": nothing})), ARROW).status == 413


def test_arrow_with_a_flaw_anywhere_is_refused_whole(collector):
    name, events = some_events()
    table = pa.concat_tables(map(pa.Table.from_pylist, [events, [{"name": "=" * 77, "n": 1}] * 2]))
    body, offsets = ipc(table), b"".join(n.to_bytes(4, "little") for n in (0, 77, 154))
    for flawed in (
        body.replace(offsets, offsets[:4] + b"\xff\xff\xff\x7f" + offsets[8:]),
        body.replace(b"====", b"\xff\xfe\xfd\xfc"),
        body[:-30],
        body + body,
    ):
        assert post(collector, flawed, ARROW).status == 400
    assert totals(collector, name) is None


@pytest.mark.parametrize("writer", [pa.ipc.new_stream, pa.ipc.new_file])
@pytest.mark.parametrize("codec", [None, "lz4"])
def test_damaged_arrow_is_taken_or_refused_and_does_no_harm(collector, writer, codec):
    body, dice = ipc(wide_table("damaged"), writer, compression=codec), random.Random(8)
    statuses = set()
    for _ in range(200):
        damaged = bytearray(body)
        for _ in range(dice.randint(1, 3)):
            damaged[dice.randrange(len(body))] = dice.choice([0, 1, 127, 255, dice.randrange(256)])
        statuses.add(post(collector, bytes(damaged), ARROW).status)
    assert {200, 400} <= statuses <= {200, 400, 413}
    assert ask(f"{collector.url}/healthz").status == 200
