"""Nanoseconds are cut to microseconds, with one note for each column."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corrie
from corrie.sources.files import lines

NOTE = "has nanoseconds, which are cut to microseconds"


def test_arrow_input_is_cut_towards_the_past_with_a_warning_a_publish(tmp_path, caplog):
    batches = [
        pa.record_batch(
            {
                "id": [n],
                "at": pa.array([ticks], pa.timestamp("ns")),
                "span": pa.array([ticks], pa.duration("ns")),
                "whole": pa.array([1000], pa.timestamp("ns")),
            }
        )
        for n, ticks in enumerate([1999, -1])
    ]
    with corrie.Producer(tmp_path) as producer:
        for data in (pa.Table.from_batches(batches), batches):
            caplog.clear()
            producer.publish(data, type="T", key="id")
            assert caplog.messages == [f"T.at {NOTE}", f"T.span {NOTE}"]
            assert {it.name for it in caplog.records} == {"corrie.producer"}
        for n, micros in enumerate([1, -1]):
            record, span = producer.state["T"][n], timedelta(microseconds=micros)
            assert (record.at, record.span) == (datetime(1970, 1, 1) + span, span)


def test_parquet(run, dump):
    at = pa.array([1700000000123456789], pa.timestamp("ns", "UTC"))
    pq.write_table(pa.table({"id": [1], "at": at}), "a.parquet")
    assert run("publish store a.parquet --type T --key id").stderr.count(NOTE) == 1
    assert dump()[0]["at"] == "2023-11-14T22:13:20.123456+00:00"


@pytest.mark.parametrize("zone", ["", "+00:00", "+02:00"])
@pytest.mark.parametrize("day", ["2024-01-31T", "31/01/2024 "])
def test_a_table_with_up_to_nine_digits(publish, dump, monkeypatch, day, zone):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 50)
    digits = ["1234567", "123456999", "123456000", "123456"]
    text = "id,at\n" + "".join(f"{n},{day}12:00:00.{it}{zone}\n" for n, it in enumerate(digits))
    for _ in range(2):
        assert publish(text).stderr.count(NOTE) == 1
        assert [it["at"] for it in dump()] == [f"2024-01-31T12:00:00.123456{zone}"] * 4


def test_zeros_need_no_note(publish):
    assert NOTE not in publish("id,at\n1,2024-01-31T12:00:00.1234560\n").stderr


def test_a_new_key_stays_text_as_its_values_could_become_equal(publish, dump):
    times = ["2024-01-31T12:00:00.000000001", "2024-01-31T12:00:00.000000002"]
    assert NOTE not in publish("id\n" + "\n".join(times)).stderr
    assert [it["id"] for it in dump()] == times


def test_json_into_stored_fields(publish, dump):
    Path("schema.txt").write_text(
        "T @PrimaryKey(id) { long id; DateTime at; Inner inner; Duration span; }"
        "Inner { DateTime at; } DateTime { long micros; int offset_seconds; }"
        "Duration { long seconds; int nanos; }"
    )
    at = "2024-01-31T12:00:00.123456"
    record = {"id": 1, "at": f"{at}7Z", "inner": {"at": f"{at}789"}, "span": "PT1.000001999S"}
    assert publish(json.dumps(record), "--schema schema.txt", "a.json").stderr.count(NOTE) == 3
    assert dump() == [{"id": 1, "at": f"{at}+00:00", "inner": {"at": at}, "span": "PT1.000001S"}]
