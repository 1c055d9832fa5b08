"""corrie.spark on a local Spark with two cores: a backfill beside a plain pipeline, and a lookup
beside a broadcast join. Spark is warmed up first, and rivals must give the same answer.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import count as numbers
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession, functions

import corrie
from benchmarks.calls import USERS, calls
from benchmarks.measuring import medians
from benchmarks.report import table
from benchmarks.streams import MEASURES, rollup
from corrie.spark import as_arrow, backfill, lookup
from corrie.stream import Pipeline
from tests.spark.sessions import local_spark

ROUNDS = 3


def run(folder: Path, count: int, records: int) -> str:
    path = folder / "calls.parquet"
    pq.write_table(calls(count), path, row_group_size=250_000)
    with local_spark(folder, **{"spark.driver.memory": "2g"}) as spark:
        frame = spark.read.parquet(str(path))
        contests = [
            (f"({job}) backfill from Parquet", "a plain `Pipeline`", *backfills(frame, path, job))
            for job in MEASURES
        ]
        work = f"lookup in {records:,} records"
        contests.append((work, "a broadcast join", *lookups(spark, frame, folder, records)))
    rows = [
        [work, f"{count / ours / 1e6:.2f}", peer, f"{count / its / 1e6:.2f}", f"{its / ours:.2f}"]
        for work, peer, ours, its in contests
    ]
    return table(["work", "corrie.spark, M events/s", "peer", "peer's", "ratio"], rows)


def backfills(frame: DataFrame, path: Path, job: str) -> tuple[float, float]:
    """From opening a pipeline on an empty database and store until it is closed."""
    places, last = (path.with_name(f"{job}{i}") for i in numbers()), {}

    def end_to_end(name: str, feed: Callable[[Pipeline], object]) -> None:
        place = next(places)
        last[name] = place.with_suffix(".db")
        with Pipeline([rollup(job)], database=last[name], publish=place) as pipeline:
            feed(pipeline)

    end_to_end("warming", partial(backfill, frame.sample(0.2), name="calls"))
    feeds = {
        "spark": partial(backfill, frame, name="calls"),
        "plain": lambda pipeline: pipeline.add_all(pq.ParquetFile(path).iter_batches()),
    }
    figures = medians({name: partial(end_to_end, name, it) for name, it in feeds.items()}, ROUNDS)
    assert _saved(last["spark"], job) == _saved(last["plain"], job)
    return figures["spark"], figures["plain"]


def lookups(
    spark: SparkSession, frame: DataFrame, folder: Path, records: int
) -> tuple[float, float]:
    """Adds two of a user's fields to each call. The join reads and broadcasts for every job."""
    ids = np.arange(records)
    plans = pa.array(["free", "basic", "premium"]).take(ids % 3)
    users = pa.table({"user": ids, "plan": plans, "age": 18 + ids % 60})
    pq.write_table(users, folder / "users.parquet")
    dimension = spark.read.parquet(str(folder / "users.parquet"))
    with corrie.Producer(folder / "users") as producer:
        producer.publish(as_arrow(dimension), type="User", key="user")
    with corrie.Consumer(folder / "users", shared=True, cache_dir=folder / "cache") as consumer:
        frame = frame.withColumn("user", frame.user * max(1, records // USERS))
        joins = {
            "lookup": lambda: lookup(frame, consumer.state, "User"),
            "join": lambda: frame.join(functions.broadcast(dimension), "user", "left"),
        }

        def answer(name: str) -> set[object]:
            return set(joins[name]().groupBy("plan").sum("age", "latency_ms").collect())

        assert answer("lookup") == answer("join")
        figures = medians({name: partial(answer, name) for name in joins}, ROUNDS)
    return figures["lookup"], figures["join"]


def _saved(database: Path, job: str) -> set[object]:
    columns = ", ".join(["bucket", "service", "endpoint", *MEASURES[job]])
    with closing(sqlite3.connect(database)) as connection:
        return set(connection.execute(f"SELECT {columns} FROM Endpoint_1m"))
