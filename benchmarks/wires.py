"""What it costs `corrie collect` to read text and spans: files, HTTP, Kafka and OTLP.

A file's time is that of the whole command, until the rows are durable and published. Its peer is
DuckDB in a running process, on all cores, told the columns' types, with its result fetched. A
wire's cost is all CPU time of the collector. The rivals take turns, and every answer is checked.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.csv

import corrie
from benchmarks import collectors, report, senders, stream_peers
from benchmarks.calls import calls
from benchmarks.measuring import LONG_ROUNDS, summary
from benchmarks.report import Contest
from tests.services import servers
from tests.services.collectors import CORRIE

PARTS = ["files", "http", "kafka", "otlp"]
CONTESTS = [
    Contest("a file of JSON Lines", "jsonl", "DuckDB", "jsonl_duckdb", 2.5),
    Contest("a file of CSV", "csv", "DuckDB", "csv_duckdb", 2.5),
    Contest("JSON Lines over HTTP, CPU an event", "http", "the baseline", "http_baseline", 0.33),
    Contest("JSON from Kafka, CPU an event", "kafka", "the baseline", "kafka_baseline", 0.5),
    Contest("OTLP over HTTP, CPU a span", "otlp_http", "protobuf's parse", "protobuf", 3),
    Contest("OTLP over gRPC, CPU a span", "otlp_grpc", "protobuf's parse", "protobuf", 3),
    Contest("of that, reading the request", "otlp_read", "protobuf's parse", "protobuf"),
]

_TYPES = (
    "{time: BIGINT, service: VARCHAR, endpoint: VARCHAR, latency_ms: BIGINT, error: BOOLEAN, "
    "user: BIGINT}"
)
_DUCKDB_READERS = {
    "jsonl": f"read_json(?, format = 'newline_delimited', columns = {_TYPES})",
    "csv": f"read_csv(?, header = true, auto_detect = false, columns = {_TYPES})",
}

Samples = Iterator[tuple[str, float]]


def run(folder: Path, count: int, parts: list[str], baseline: Path | None) -> str:
    """`baseline` is another checkout of corrie, built for this Python."""
    servers.isolate(os.environ)
    events = calls(count)
    builds = {"": {}}
    if baseline is not None:
        builds["_baseline"] = {"PYTHONPATH": str(baseline.absolute() / "src")}
    runs: dict[str, Callable[[], Samples]] = {
        "files": lambda: _files(folder, events),
        "http": lambda: _http(folder, events[: count // 5], builds),
        "kafka": lambda: _kafka(folder, events[: count // 5], builds),
        "otlp": lambda: _otlp(folder, events[: count // 20]),
    }
    samples, figures = defaultdict(list), {}
    for part in parts:
        for name, seconds in runs[part]():
            samples[name].append(seconds)
    for name, found in samples.items():
        figures |= summary(name, found)
    return report.contests(CONTESTS, figures)


def _files(folder: Path, events: pa.Table) -> Samples:
    expected = stream_peers.exact_answer(events, "a")
    with (folder / "calls.jsonl").open("wb") as file:
        file.writelines(
            b"\n".join(some) + b"\n" for some in senders.slices(senders.json_lines(events), 100_000)
        )
    pyarrow.csv.write_csv(
        events.set_column(0, "time", events["time"].cast(pa.int64())),
        folder / "calls.csv",
        pyarrow.csv.WriteOptions(quoting_style="none"),
    )
    for _ in range(LONG_ROUNDS):
        for kind in _DUCKDB_READERS:
            for name, roll_up in ((kind, _collect), (f"{kind}_duckdb", _duckdb)):
                seconds, answer = roll_up(folder / f"calls.{kind}")
                assert answer == expected, name
                yield name, seconds


def _collect(path: Path) -> tuple[float, stream_peers.Answer]:
    with tempfile.TemporaryDirectory(dir=path.parent) as own:
        Path(own, "c.toml").write_text(f'database = "r.db"\npublish = "store"\n{collectors.JOB_A}')
        start = time.perf_counter()
        subprocess.run([CORRIE, "collect", "--quiet", "c.toml", path], cwd=own, check=True)
        seconds = time.perf_counter() - start
        with corrie.Consumer(Path(own, "store")) as consumer:
            return seconds, {
                (it.service, it.endpoint, int(it.bucket.timestamp()) // 60): (
                    (it.calls, it.errors, it.total, it.worst)
                )
                for it in consumer.state["Endpoint_1m"].values()
            }


def _duckdb(path: Path) -> tuple[float, stream_peers.Answer]:
    reader = _DUCKDB_READERS[path.suffix[1:]].replace("?", f"'{path}'")
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        start = time.perf_counter()
        rows = connection.sql(
            f"SELECT service, endpoint, time // {stream_peers.MINUTE_MS}, count(*), "
            "count(*) FILTER (error), sum(latency_ms)::BIGINT, max(latency_ms) "
            f"FROM {reader} GROUP BY ALL"
        ).to_arrow_table()
        seconds = time.perf_counter() - start
    columns = [it.to_pylist() for it in rows.columns]
    return seconds, {row[:3]: row[3:] for row in zip(*columns, strict=True)}


def _http(folder: Path, events: pa.Table, builds: dict[str, dict[str, str]]) -> Samples:
    send = senders.text(senders.json_lines(events), 1000)
    for _ in range(LONG_ROUNDS):
        for suffix, environ in builds.items():
            cost = collectors.posted(folder, collectors.HTTP, events, send, environ)
            yield f"http{suffix}", cost.cpu_seconds / len(events)


def _kafka(folder: Path, events: pa.Table, builds: dict[str, dict[str, str]]) -> Samples:
    lines = senders.json_lines(events)
    with servers.Kafka() as kafka:
        for _ in range(LONG_ROUNDS):
            for suffix, environ in builds.items():
                cost = collectors.from_kafka(folder, kafka, None, 1, events, lines, environ)
                yield f"kafka{suffix}", cost.cpu_seconds / len(events)


def _otlp(folder: Path, events: pa.Table) -> Samples:
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    from corrie.sources.live.traces.endpoints import Endpoints
    from corrie.sources.live.traces.otlp_spans import span_picker

    paths = [(name,) for name in events.column_names if name != "user"]
    bodies = senders.otlp_requests(events, 512)
    for _ in range(LONG_ROUNDS):
        readers = {
            "protobuf": ExportTraceServiceRequest.FromString,
            "otlp_read": span_picker(paths, Endpoints([])).read,
        }
        for name, read in readers.items():
            start = time.thread_time()
            assert all(read(body) is not None for body in bodies)
            yield name, (time.thread_time() - start) / len(events)
        for key, send in (("http", senders.otlp_http), ("grpc", senders.otlp_grpc)):
            source = f'type = "otlp"\nlisten_{key} = 0'
            cost = collectors.posted(folder, source, events, send(bodies))
            yield f"otlp_{key}", cost.cpu_seconds / len(events)
