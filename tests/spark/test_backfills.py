import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import duckdb
import pyarrow.parquet as pq
import pytest
from pyspark import TaskContext

import corrie
from benchmarks.calls import calls
from corrie.spark import backfill
from corrie.stream import Rollup
from tests.stream.places import Place
from tests.stream.remote_rollups import ROLLUPS, events, outcome

TOTAL = Rollup("Total", measures={"n": "count()", "total": "sum(id)"})


def total(place):
    [row] = place.saved("Total")
    return row["n"], row["total"]


def test_a_backfill_leaves_the_database_as_a_plain_pipeline_would(spark, tmp_path):
    table, here, there = events(20_000), Place(tmp_path / "here"), Place(tmp_path / "there")
    with here.open(*ROLLUPS, save_rows=10**6, save_every=60) as plain:
        plain.add_all(table)
    with there.open(*ROLLUPS, max_bytes=200_000) as pipeline:
        assert backfill(spark.createDataFrame(table).repartition(3), pipeline, name="march")
        assert outcome(there) == outcome(here)
    assert there.published("R_1h") == here.published("R_1h")
    assert (pipeline.metrics().events, pipeline.metrics().rejected) == (20_000, 40)
    sources = there.query("SELECT DISTINCT source FROM corrie_rejects")
    assert sources == [{"source": "spark:backfill:march"}]


def test_parquet_with_timestamps_agrees_with_duckdb(spark, place, tmp_path):
    pq.write_table(calls(100_000), path := tmp_path / "calls.parquet")
    measures = {"n": "count()", "errors": "count(where=error)", "total": "sum(latency_ms)"}
    rollup = Rollup("S", by=["service"], time="time", every=["1m"], measures=measures)
    with place.open(rollup) as pipeline:
        backfill(spark.read.parquet(str(path)), pipeline, name="calls")
    exact = duckdb.sql(
        "SELECT service, epoch_ms(time) // 60000 * 60, count(*), count(*) FILTER (error), "
        f"sum(latency_ms) FROM '{path}' GROUP BY ALL"
    )
    found = [{**row, "bucket": row["bucket"].timestamp()} for row in place.rows("S_1m")]
    assert sorted(tuple(row.values()) for row in found) == sorted(exact.fetchall())


@pytest.mark.parametrize("is_live", [True, False])
def test_executors_look_up_the_pipelines_tables(spark, place, is_live):
    with corrie.Producer(store := place.folder / "products") as producer:
        products = [{"id": it, "brand": "ab"[it % 2]} for it in range(5)]
        producer.publish(products, type="Product", key="id")
    fields = {"brand": "coalesce(lookup('Item', id).brand, '?')"}
    rollup = Rollup("R", by="brand", fields=fields, measures={"n": "count()"})
    with corrie.Consumer(store) as consumer:
        table = consumer.table("Product") if is_live else consumer.state["Product"]
        with place.open(rollup, lookups={"Item": table}) as pipeline:
            backfill(spark.range(6).repartition(2), pipeline, name="sales")
    assert {row["brand"]: row["n"] for row in place.rows("R")} == {"a": 3, "b": 2, "?": 1}
    assert pipeline.metrics().missed == 1


def test_a_name_counts_once_and_its_rerun_starts_no_job(spark, place):
    with place.open(TOTAL) as pipeline:
        assert backfill(spark.range(10), pipeline, name="a")
        assert backfill(spark.range(0), pipeline, name="empty")
    with place.open(TOTAL) as pipeline:
        failing = spark.range(10).where("raise_error('it ran') IS NULL")
        assert not backfill(failing, pipeline, name="a")
        assert not backfill(failing, pipeline, name="empty")
        assert backfill(spark.range(10), pipeline, name="b")
    assert total(place) == (20, 90)


def test_tasks_that_fail_after_shipping_count_once(spark, place, tmp_path):
    def failing_once(batches):
        yield from batches
        if (task := TaskContext.get()).attemptNumber() == 0:
            (tmp_path / f"failed-{task.partitionId()}").touch()
            raise OSError("lost")

    frame = spark.range(0, 100_000, 1, 2).mapInArrow(failing_once, "id long")
    with place.open(TOTAL, max_bytes=1) as pipeline:
        backfill(frame, pipeline, name="a")
    assert len(list(tmp_path.glob("failed-*"))) == 2
    assert total(place) == (100_000, sum(range(100_000)))


def test_a_job_that_fails_counts_nothing_and_can_be_run_again(spark, place):
    frame = spark.range(0, 10, 1, 2)
    with place.open(TOTAL) as pipeline:
        with pytest.raises(Exception, match="is not true"):
            backfill(frame.where("assert_true(id < 9) IS NULL"), pipeline, name="a")
        assert backfill(frame, pipeline, name="a")
    assert total(place) == (10, 45)


def test_of_two_jobs_with_one_name_only_the_later_counts(spark, place, monkeypatch):
    frame = spark.range(0, 10, 1, 1)
    fetch = type(frame).toLocalIterator
    with place.open(TOTAL) as first, place.open(TOTAL, publish=None) as second:

        def overtaken(*arguments):
            monkeypatch.undo()
            assert backfill(frame, second, name="a")
            return fetch(*arguments)

        monkeypatch.setattr(type(frame), "toLocalIterator", overtaken)
        with pytest.raises(corrie.UsageError, match="another job has started on spark:backfill:a"):
            backfill(frame, first, name="a")
    assert total(place) == (10, 45)


def test_a_locked_database_is_waited_for(spark, place, caplog):
    with place.open(TOTAL) as pipeline, closing(sqlite3.connect(place.database)) as other:
        other.execute("BEGIN IMMEDIATE")
        with ThreadPoolExecutor() as pool:
            counted = pool.submit(backfill, spark.range(10), pipeline, name="a")
            while "cannot start on spark:backfill:a" not in caplog.text and not counted.done():
                time.sleep(0.05)
            other.rollback()
    assert counted.result()
    assert total(place) == (10, 45)


def test_executors_that_settle_a_key_differently_count_nothing(spark, place):
    mixed = Rollup("R", by=["k"], fields={"k": "id if id < 1 else 'x'"}, measures={"n": "count()"})
    with place.open(mixed) as pipeline, pytest.raises(corrie.DataError, match="in some events"):
        backfill(spark.range(0, 2, 1, 2), pipeline, name="a")
    assert pipeline.metrics().events == 0


def test_fields_are_found_as_in_arrow_and_other_columns_are_not_computed(spark, place):
    frame = spark.range(0, 3, 1, 1).selectExpr(
        "named_struct('id', id) AS user",
        "map('http.method', 'GET') AS tags",
        "id AS `a.b`",
        "1.25BD AS price",
        "100 AS PRICE",
        "raise_error('it was read') AS unused",
    )
    measures = {"users": "sum(user.id)", "flat": "sum(a.b)", "paid": "sum(price)"}
    rollup = Rollup("R", by=["verb"], fields={"verb": "tags['http.method']"}, measures=measures)
    with place.open(rollup) as pipeline:
        backfill(frame, pipeline, name="a")
    with place.open(Rollup("N", measures={"n": "count()"}), publish=None) as pipeline:
        backfill(frame, pipeline, name="b")
    assert place.saved("R") == [{"verb": "GET", "users": 3, "flat": 3, "paid": 3.75}]
    assert place.saved("N") == [{"key": "all", "n": 3}]


def test_a_mistake_shows_at_the_call(spark, place):
    frame = spark.range(1)
    with place.open(TOTAL) as pipeline:
        with pytest.raises(corrie.UsageError, match="name= takes 1 to 200"):
            backfill(frame, pipeline, name="")
        with pytest.raises(corrie.UsageError, match="an open Pipeline"):
            backfill(frame, [TOTAL], name="a")
        with pytest.raises(corrie.UsageError, match=r"foreachBatch\(sink"):
            backfill(spark.readStream.format("rate").load(), pipeline, name="a")
        with pytest.raises(corrie.DataError, match="two columns named id"):
            backfill(frame.select("id", "id"), pipeline, name="a")
    with pytest.raises(corrie.UsageError, match="closed"):
        backfill(frame, pipeline, name="a")
