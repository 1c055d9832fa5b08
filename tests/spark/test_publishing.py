from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

import corrie
from corrie.spark import as_arrow, lookup

EVERY_TYPE = """
    SELECT 1 AS id, 'é' AS text, X'00ff' AS raw, true AS flag, 1.5D AS real, 7Y AS tiny,
        12.50BD AS price, DATE'2024-02-29' AS day,
        TIMESTAMP'2024-03-01 12:00:00.000001Z' AS instant,
        TIMESTAMP_NTZ'2024-03-01 12:00:00' AS wall, INTERVAL 90 SECONDS AS span,
        array(1L, 2L) AS list, map('a', 1L) AS tags,
        named_struct('at', TIMESTAMP'2024-03-01 00:00:00Z', 'who', array('x')) AS nested
    UNION ALL SELECT 2, null, null, null, null, null, null, null, null, null, null, null, null, null
"""


def test_every_type_is_published_and_comes_back_through_a_lookup(spark, tmp_path):
    frame = spark.sql(EVERY_TYPE)
    with corrie.Producer(tmp_path) as producer:
        producer.publish(as_arrow(frame), type="Thing", key="id")
    with corrie.Consumer(tmp_path) as consumer:
        state = consumer.state
    assert corrie.to_dict(state["Thing"][1]) == {
        "id": 1,
        "text": "é",
        "raw": b"\0\xff",
        "flag": True,
        "real": 1.5,
        "tiny": 7,
        "price": Decimal("12.50"),
        "day": date(2024, 2, 29),
        "instant": datetime(2024, 3, 1, 12, 0, 0, 1, tzinfo=UTC),
        "wall": datetime(2024, 3, 1, 12),
        "span": timedelta(seconds=90),
        "list": [1, 2],
        "tags": {"a": 1},
        "nested": {"at": datetime(2024, 3, 1, tzinfo=UTC), "who": ["x"]},
    }
    assert state["Thing"][1].instant.utcoffset() == timedelta(0)
    assert set(corrie.to_dict(state["Thing"][2]).values()) == {2, None}
    assert lookup(frame.select("id"), state, "Thing").collect() == frame.collect()


def test_an_empty_frame_gives_a_type_without_records(spark, tmp_path):
    with corrie.Producer(tmp_path) as producer:
        frame = spark.sql(EVERY_TYPE).where("id < 0")
        producer.publish(as_arrow(frame), type="Thing", key="id", allow_empty=True)
        assert producer.state["Thing"].to_arrow().column_names == frame.columns
        assert len(producer.state["Thing"]) == 0


def test_partitions_are_computed_as_the_producer_reads_them(spark, tmp_path):
    seen = spark.sparkContext.accumulator(0)

    def counting(batches):
        seen.add(1)
        yield from batches

    reader = as_arrow(spark.range(0, 10_000, 1, 5).mapInArrow(counting, "id long"))
    first = reader.read_next_batch()
    assert seen.value <= 2
    with corrie.Producer(tmp_path) as producer:
        producer.publish([first, reader], type="Number", key="id")
        assert sorted(producer.state["Number"]) == list(range(10_000))


def test_a_job_that_fails_publishes_nothing(spark, tmp_path):
    frame = spark.range(0, 4, 1, 2).where("assert_true(id < 3) IS NULL")
    with corrie.Producer(tmp_path) as producer:
        version = producer.publish([{"id": 9}], type="Number", key="id")
        with pytest.raises(Exception, match="is not true"):
            producer.publish(as_arrow(frame), type="Number")
        assert (producer.version, list(producer.state["Number"])) == (version, [9])


def test_what_cannot_be_published_is_refused_before_any_job(spark):
    with pytest.raises(corrie.UsageError, match=r"a Spark DataFrame, not a builtins\.list"):
        as_arrow([])
    with pytest.raises(corrie.UsageError, match="inside foreachBatch"):
        as_arrow(spark.readStream.format("rate").load())
    with pytest.raises(corrie.DataError, match="two columns named id"):
        as_arrow(spark.range(1).select("id", "id"))
    with pytest.raises(corrie.DataError, match="no Arrow form"):
        as_arrow(spark.sql("SELECT make_interval(1, 1, 1) AS span"))
