"""Real `corrie collect` processes: events a second by each way in, and the delay to a consumer.

Each rolls up the same calls by endpoint and minute, with default settings, and publishes them. A
run lasts from the first byte sent until all is durable, and its totals are checked. Senders and
servers share the machine with the collectors, so the collectors' own CPU time is given too.
"""

from __future__ import annotations

import bisect
import os
import random
import re
import signal
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

import corrie
from benchmarks import report, senders
from benchmarks.calls import calls
from tests.services import servers
from tests.services.collectors import Collector, ask, until

JOB_A = """
[rollups.Endpoint]
by = ["service", "endpoint"]
time = "time"
every = ["1m"]

[rollups.Endpoint.measures]
calls = "count()"
errors = "count(where=error)"
total = "sum(latency_ms)"
worst = "max(latency_ms)"
"""
CONFIG = """
database = "{database}"
publish = "store"
{settings}

[[sources]]
{source}

[monitor]
listen = 0
{job}
p99 = "percentile(latency_ms, 99)"
"""
HTTP = 'type = "http"\nlisten = 0'
PARTITIONS = 6
TIMERS = {
    "default": ("", None),
    "`save_every = 0.01`, `publish_every = 0`, `poll=0.005`": (
        "save_every = 0.01\npublish_every = 0",
        0.005,
    ),
}
PROBES = 300

_PROBE_GAP_SECONDS = 0.02
_WATCH_SECONDS = 0.1


class Cost(NamedTuple):
    events: int
    seconds: float
    cpu_seconds: float
    saves: float
    saving_seconds: float

    def cells(self) -> list[str]:
        return [
            f"{self.events:,}",
            f"{round(self.events / self.seconds, -2):,.0f}",
            f"{self.cpu_seconds / self.seconds:.2f} cores",
            report.duration(self.cpu_seconds / self.events),
            f"{self.saves:,.0f}",
            report.duration(self.saving_seconds / self.saves),
        ]


def run(folder: Path, count: int) -> str:
    """`count` calls go as Arrow. The slower ways take the first part of them."""
    servers.isolate(os.environ)
    events = calls(count)
    some, few = events[: count * 2 // 5], events[: count // 20]
    lines, spans = senders.json_lines(some), senders.otlp_requests(few, 512)
    costs = {
        "HTTP, Arrow, 10,000 a request": posted(
            folder, HTTP, events, senders.arrow(events, 10_000)
        ),
        "HTTP, JSON Lines, 1,000 a request": posted(folder, HTTP, some, senders.text(lines, 1000)),
    }
    for name, send in (("HTTP", senders.otlp_http), ("gRPC", senders.otlp_grpc)):
        source = f'type = "otlp"\nlisten_{name.lower()} = 0'
        costs[f"OTLP over {name}, 512 a request"] = posted(folder, source, few, send(spans))
    with servers.Kafka() as kafka, servers.Postgres() as postgres:
        costs["Kafka"] = from_kafka(folder, kafka, None, 1, some, lines)
        for size, name in ((1, "1 collector"), (3, "3 collectors")):
            cost = from_kafka(folder, kafka, postgres, size, some, lines)
            costs[f"Kafka into PostgreSQL, {name}"] = cost
        delays = [_delay(folder, broker, name) for broker in (None, kafka) for name in TIMERS]
    header = ["way in", "events", "events/s", "collectors' CPU", "CPU an event", "saves", "a save"]
    return "\n\n".join(
        [
            f"Into SQLite unless it says otherwise, from {senders.CONNECTIONS} connections or "
            f"{PARTITIONS} partitions.",
            report.table(header, [[name, *it.cells()] for name, it in costs.items()]),
            f"From sending an event to seeing it in a consumer of a directory, {PROBES} times:",
            report.table(["way in", "timers", "median", "mean", "p99"], delays),
        ]
    )


def posted(
    folder: Path,
    source: str,
    events: pa.Table,
    send: Callable[[str], None],
    environ: dict[str, str] | None = None,
) -> Cost:
    with _fleet(folder, source, environ=environ) as fleet:
        [url] = set(fleet[0].wait_for(r"listening on (\S+)\n", 2)) - {fleet[0].url_of("monitor")}
        return _timed(fleet, events, lambda: send(url))


def from_kafka(
    folder: Path,
    kafka: servers.Kafka,
    postgres: servers.Postgres | None,
    size: int,
    events: pa.Table,
    lines: pa.Array,
    environ: dict[str, str] | None = None,
) -> Cost:
    database = "rollups.db"
    if postgres is not None:
        with postgres.client() as client:
            client.execute(f"CREATE DATABASE {(database := servers.new_name())}")
        database = postgres.database_url(database)
    topic = senders.Topic(kafka.port, PARTITIONS)
    with _fleet(folder, topic.source, size, database, environ=environ) as fleet:
        until(lambda: all(_partitions(it) == PARTITIONS // size for it in fleet), "the group")
        # They sleep while the topic fills, so that neither that nor the group's forming is timed.
        _signal(fleet, signal.SIGSTOP)
        topic.fill(lines)

        def drain() -> None:
            _signal(fleet, signal.SIGCONT)
            while _metric(fleet, "corrie_pipeline_events_total") < len(events):
                time.sleep(_WATCH_SECONDS)

        return _timed(fleet, events, drain)


def _timed(fleet: Sequence[Collector], events: pa.Table, work: Callable[[], None]) -> Cost:
    cpu_before, start = _cpu_seconds(fleet), time.perf_counter()
    work()
    seconds, cpu = time.perf_counter() - start, _cpu_seconds(fleet) - cpu_before
    saves, saving = (_metric(fleet, f"corrie_step_seconds_{it}", "save") for it in ("count", "sum"))
    _check(fleet, events)
    return Cost(len(events), seconds, cpu, saves, saving)


def _check(fleet: Sequence[Collector], events: pa.Table) -> None:
    expected = [len(events), pc.sum(events["error"]).as_py(), pc.sum(events["latency_ms"]).as_py()]
    with _consumer(fleet) as consumer:
        until(lambda: _total(consumer.state, "calls") >= len(events), "the last version")
        found = [_total(consumer.state, measure) for measure in ("calls", "errors", "total")]
    assert found == expected, (found, expected)


def _delay(folder: Path, kafka: servers.Kafka | None, timers: str) -> list[str]:
    settings, poll = TIMERS[timers]
    topic = kafka and senders.Topic(kafka.port, 1)
    event, chance = senders.json_lines(calls(1))[0].as_py(), random.Random(1)
    sent, seen = [], []
    with _fleet(folder, topic.source if topic else HTTP, settings=settings) as [collector]:
        send = topic.send if topic else senders.poster(collector.url_of("http") + "/events")
        send(event)
        with _consumer([collector], poll) as consumer:
            consumer.subscribe(
                lambda _, new: seen.append((_total(new, "calls") - 1, time.perf_counter()))
            )
            for _ in range(PROBES):
                # At random, so as not to fall in step with a timer.
                time.sleep(chance.uniform(0, 2 * _PROBE_GAP_SECONDS))
                sent.append(time.perf_counter())
                send(event)
            until(lambda: seen and seen[-1][0] == PROBES, "the last event")
    # The events count in the order of their sending.
    delays = [seen[bisect.bisect_left(seen, (i,))][1] - at for i, at in enumerate(sent, 1)]
    p99 = statistics.quantiles(delays, n=100)[-1]
    figures = statistics.median(delays), statistics.fmean(delays), p99
    return ["Kafka" if kafka else "HTTP", timers, *map(report.duration, figures)]


@contextmanager
def _fleet(
    folder: Path,
    source: str,
    size: int = 1,
    database: str = "rollups.db",
    settings: str = "",
    environ: dict[str, str] | None = None,
) -> Iterator[list[Collector]]:
    config = CONFIG.format(database=database, settings=settings, source=source, job=JOB_A)
    with ExitStack() as stack:
        own = stack.enter_context(tempfile.TemporaryDirectory(dir=folder))
        yield [
            stack.enter_context(Collector(own, config, name=f"c{i}", environ=environ))
            for i in range(size)
        ]


def _consumer(fleet: Sequence[Collector], poll: float | None = None) -> corrie.Consumer:
    until(lambda: _metric(fleet, "corrie_version_info"), "the first version")
    return corrie.Consumer(fleet[0].folder / "store", poll=poll)


def _total(state: corrie.State, measure: str) -> int:
    return sum(getattr(row, measure) for row in state["Endpoint_1m"].values())


def _partitions(collector: Collector) -> int:
    moves = re.findall(r"kafka: (reading|leaving) \S+\[(\d+)\]", collector.log)
    return list({number: move for move, number in moves}.values()).count("reading")


def _signal(fleet: Sequence[Collector], number: int) -> None:
    for collector in fleet:
        collector.signal(number)


def _metric(fleet: Sequence[Collector], name: str, step: str = "") -> float:
    pages = "".join(ask(it.url_of("monitor") + "/metrics").body.decode() for it in fleet)
    label = f'step="{step}"' if step else ""
    return sum(map(float, re.findall(rf"(?m)^{name}{{.*{label}.*}} (\S+)$", pages)))


def _cpu_seconds(fleet: Sequence[Collector]) -> float:
    stats = [Path(f"/proc/{it.process.pid}/stat").read_text().rpartition(")")[2] for it in fleet]
    return sum(int(ticks) for it in stats for ticks in it.split()[11:13]) / os.sysconf("SC_CLK_TCK")
