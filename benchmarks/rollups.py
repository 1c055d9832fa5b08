"""What rollups are asked for besides throughput: a merged percentile, a join, and a small save."""

from __future__ import annotations

import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count as numbers
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import corrie
from benchmarks.calls import START_MS, calls
from benchmarks.measuring import Figures, in_fresh_process, medians, summary
from benchmarks.report import Contest, contests
from benchmarks.streams import MEASURES
from corrie.stream import Pipeline, Rollup, query

PRODUCTS = 1_000_000
BRANDS = 1_000
SERVICE = "service-07"
CONTESTS = [
    Contest("a service's p99 over a day, from days", "by_day", "DuckDB", "duckdb", 0.05),
    Contest("the same, from hours", "by_hour", "DuckDB", "duckdb", 0.05),
    Contest("the same, from hours in SQLite", "by_hour_saved", "DuckDB", "duckdb"),
    Contest("revenue by brand, with a lookup", "joined", "the brand in the event", "plain", 2),
    Contest("saving one event at 15,000 groups", "window_15000", "at 1,500", "window_1500", 3),
]


def run(folder: Path, count: int) -> str:
    figures: Figures = {}
    for probe in (percentile_of_a_day, revenue_by_brand):
        figures |= in_fresh_process(probe, folder, count)
    return contests(CONTESTS, figures | in_fresh_process(small_saves, folder))


def percentile_of_a_day(folder: Path, count: int) -> Figures:
    """DuckDB has the events in a table of its own and both cores, and its faster percentile."""
    events = calls(count)
    spread = pc.multiply(pc.subtract(events["time"].cast(pa.int64()), START_MS), 24)
    events = events.set_column(0, "time", pc.add(spread, START_MS))
    by_hour = Rollup(
        "Hour",
        by=["service", "endpoint"],
        time="time",
        every=["1h"],
        measures=MEASURES["b"],
        publish_sketches=True,
    )
    database, store = folder / "day.db", folder / "day"
    rollups = [by_hour, replace(by_hour, name="Day", every=["1h", "1d"])]
    with Pipeline(rollups, database=database, publish=store) as pipeline:
        pipeline.add_all(events)
    with corrie.Consumer(store, follow=False) as consumer:
        state = consumer.state
    start = datetime.fromtimestamp(START_MS / 1000, UTC)
    day = {"start": start, "end": start + timedelta(days=1), "where": {"service": SERVICE}}
    connection = duckdb.connect()
    connection.execute("CREATE TABLE calls AS FROM events")

    def ours(source: corrie.State | Path, name: str) -> float:
        return query(source, name, measures="p99", **day)["p99"][0].as_py()

    def theirs(function: str) -> float:
        question = f"SELECT {function}(latency_ms, 0.99) FROM calls "
        question += "WHERE service = ? AND time >= ? AND time < ?"
        values = [SERVICE, START_MS, START_MS + 86_400_000]
        return connection.execute(question, values).fetchone()[0]

    rivals = {
        "by_day": partial(ours, state, "Day"),
        "by_hour": partial(ours, state, "Hour"),
        "by_hour_saved": partial(ours, database, "Hour"),
        "exact": partial(theirs, "quantile_disc"),
        "estimate": partial(theirs, "approx_quantile"),
    }
    exact = rivals["exact"]()
    for name, rival in rivals.items():
        assert abs(rival() / exact - 1) <= (0.05 if name == "estimate" else 0.0079), name
    figures = medians(rivals, 50)
    faster = min("exact", "estimate", key=figures.__getitem__)
    return figures | {"duckdb": figures[faster], "duckdb_mean": figures[f"{faster}_mean"]}


def revenue_by_brand(folder: Path, count: int) -> Figures:
    """Each event names any of a million products. The peer's events have the brand already."""
    chance = np.random.RandomState(3)
    brands = pa.array([f"brand-{i:04d}" for i in range(BRANDS)])
    brand_of, sold = (
        brands.take(chance.randint(BRANDS, size=PRODUCTS)),
        chance.randint(PRODUCTS, size=count),
    )
    with corrie.Producer(folder / "products") as producer:
        products = pa.table({"id": np.arange(PRODUCTS), "brand": brand_of})
        producer.publish(products, type="Product", key="id")
    source = calls(count)
    events = pa.table(
        {
            "time": source["time"],
            "id": sold,
            "brand": brand_of.take(sold),
            "cents": source["latency_ms"],
        }
    )
    measures = {"orders": "count()", "revenue": "sum(cents)"}
    plain = Rollup("Sales", by=["brand"], time="time", every=["1m"], measures=measures)
    joined = replace(plain, fields={"brand": "lookup('Product', id).brand"})
    runs, databases = numbers(), {}

    def roll_up(rollup: Rollup) -> None:
        place = folder / f"sales-{next(runs)}"
        database = databases[rollup is joined] = place.with_suffix(".db")
        with Pipeline([rollup], database=database, publish=place, lookups=tables) as pipeline:
            pipeline.add_all(events)

    with corrie.Consumer(folder / "products") as consumer:
        tables = {"Product": consumer.table("Product")}
        figures = medians({"plain": partial(roll_up, plain), "joined": partial(roll_up, joined)})
    one, other = (query(it, "Sales", by="brand", every="1m") for it in databases.values())
    assert one == other and pc.sum(one["orders"]).as_py() == count
    return figures


def small_saves(folder: Path) -> Figures:
    """The CPU time of adding and flushing one event, with an hour's window of two sketches."""
    measures = {"n": "count()", "p": "percentile(v, 99)", "d": "distinct(u)"}
    rollup = Rollup("R", by=["k"], time="t", every=["1m"], last=["1h"], measures=measures)
    chance, figures = np.random.RandomState(4), {}
    for groups in (1_500, 15_000):
        place, size, times = folder / f"window-{groups}", 5 * groups, []
        with Pipeline([rollup], database=place.with_suffix(".db"), publish=place) as pipeline:
            minutes = START_MS + 60_000 * np.repeat(np.arange(60), size)
            values = {
                "v": chance.rand(60 * size) * 1000,
                "u": chance.randint(10**6, size=60 * size),
            }
            pipeline.add_all(pa.table({"t": minutes, "k": np.arange(60 * size) % groups, **values}))
            pipeline.flush()
            for user in range(20):
                before = time.process_time()
                pipeline.add({"t": minutes[-1], "k": 1, "v": 1.5, "u": user})
                pipeline.flush()
                times.append(time.process_time() - before)
        with corrie.Consumer(place, follow=False) as consumer:
            assert consumer.state["R_last_1h"][1].n == 300 + len(times)
        figures |= summary(f"window_{groups}", times)
    return figures
