"""The two stream jobs as corrie's peers do them, each in its fastest form.

Job "a" is the count, errors, sum and max of latency by service, endpoint and minute. Job "b" adds
the 99th percentile of latency, and distinct users.
"""

from __future__ import annotations

from collections.abc import Iterable
from operator import itemgetter
from typing import Any, TypeAlias

import duckdb
import pyarrow as pa

Event: TypeAlias = dict[str, Any]
Answer: TypeAlias = dict[tuple[str, str, int], tuple[float, ...]]
"""By service, endpoint and the minute since the epoch."""

MINUTE_MS = 60_000


def as_dicts(table: pa.Table) -> list[Event]:
    """Times are milliseconds, which is the cheapest form for the peers to cut into minutes."""
    return table.set_column(0, "time", table["time"].cast(pa.int64())).to_pylist()


def group_by(
    calls: pa.Table,
    job: str,
    p99: str = "approx_quantile",
    users: str = "approx_count_distinct(user)",
) -> pa.Table:
    more = f", {p99}(latency_ms, 0.99), {users}" if job == "b" else ""
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.register("calls", calls.set_column(0, "time", calls["time"].cast(pa.int64())))
        return connection.sql(
            f"SELECT service, endpoint, time // {MINUTE_MS}, count(*), "
            f"count(*) FILTER (error), sum(latency_ms)::BIGINT, max(latency_ms){more} "
            "FROM calls GROUP BY ALL"
        ).to_arrow_table()


def exact_answer(calls: pa.Table, job: str) -> Answer:
    exact = group_by(calls, job, "quantile_disc", "count(DISTINCT user)")
    columns = [it.to_pylist() for it in exact.columns]
    return {row[:3]: row[3:] for row in zip(*columns, strict=True)}


def dict_loop_a(events: Iterable[Event]) -> Answer:
    groups: dict[Any, Any] = {}
    for event in events:
        key = event["service"], event["endpoint"], event["time"] // 60_000
        latency = event["latency_ms"]
        row = groups.get(key)
        if row is None:
            row = groups[key] = [0, 0, 0, latency]
        row[0] += 1
        row[2] += latency
        if event["error"]:
            row[1] += 1
        if latency > row[3]:
            row[3] = latency
    return groups


def dict_loop_b(events: Iterable[Event]) -> Answer:
    groups: dict[Any, Any] = {}
    for event in events:
        key = event["service"], event["endpoint"], event["time"] // 60_000
        row = groups.get(key)
        if row is None:
            row = groups[key] = [0, [], set()]
        if event["error"]:
            row[0] += 1
        row[1].append(event["latency_ms"])
        row[2].add(event["user"])
    return {key: _finish_b(row) for key, row in groups.items()}


def bytewax_fold(events: list[Event], job: str) -> Answer:
    from bytewax import operators
    from bytewax.dataflow import Dataflow
    from bytewax.testing import TestingSink, TestingSource, run_main

    def fold_a(row: list[Any], event: Event) -> list[Any]:
        latency = event["latency_ms"]
        row[0] += 1
        row[1] += event["error"]
        row[2] += latency
        if latency > row[3]:
            row[3] = latency
        return row

    def fold_b(row: list[Any], event: Event) -> list[Any]:
        row[0] += event["error"]
        row[1].append(event["latency_ms"])
        row[2].add(event["user"])
        return row

    def keyed(batch: list[Event]) -> list[tuple[str, Event]]:
        # Bytewax's keys must be text.
        return [(f"{it['service']} {it['endpoint']} {it['time'] // 60_000}", it) for it in batch]

    flow, found = Dataflow("calls"), []
    stream = operators.input("in", flow, TestingSource(events, batch_size=100_000))
    stream = operators.flat_map_batch("key", stream, keyed)
    if job == "a":
        stream = operators.fold_final("fold", stream, lambda: [0, 0, 0, 0], fold_a)
    else:
        stream = operators.fold_final("fold", stream, lambda: [0, [], set()], fold_b)
    operators.output("out", stream, TestingSink(found))
    run_main(flow)
    keys = (key.split() for key in map(itemgetter(0), found))
    return {
        (service, endpoint, int(minute)): row if job == "a" else _finish_b(row)
        for (service, endpoint, minute), (_, row) in zip(keys, found, strict=True)
    }


def _finish_b(row: list[Any]) -> tuple[float, ...]:
    errors, latencies, users = row
    latencies.sort()
    count = len(latencies)
    p99 = latencies[(99 * count + 99) // 100 - 1]
    return count, errors, sum(latencies), latencies[-1], p99, len(users)
