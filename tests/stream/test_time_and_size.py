import random
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from corrie.stream import Records, Rollup
from corrie.stream.saving import totals
from tests.stream.places import MINUTE, T0, bucket


def counting(**settings):
    return Rollup("R", **{"time": "t", "every": "1m", "measures": {"n": "count()"}, **settings})


def at(*minutes, **fields):
    return [{"t": T0 + minute * MINUTE, **fields} for minute in minutes]


def counts(place, table="R_1m"):
    return {row["bucket"]: row["n"] for row in place.rows(table)}


def test_one_instant_lands_in_one_bucket_however_it_is_written(place, monkeypatch):
    instant = datetime(2023, 11, 5, 6, 30, tzinfo=UTC)
    times = [
        *("2023-11-05T01:30:00-05:00", "2023-11-05 02:30-0400", "2023-11-05T06:30:59.999999999"),
        *(instant.astimezone(ZoneInfo("America/New_York")), instant.replace(tzinfo=None)),
        *(instant.timestamp(), int(instant.timestamp())),
    ]
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "America/New_York")
            time.tzset()
            with place.open(counting(time_unit="s")) as pipeline:
                pipeline.add_all({"t": it} for it in times)
                pipeline.add_all(pa.table({"t": pa.array([instant], pa.timestamp("ns", "+09:00"))}))
    finally:
        time.tzset()
    assert counts(place) == {instant: 8}


def test_times_are_read_and_written_as_python_does(place):
    chance = random.Random(1)
    start = datetime(2, 1, 1, tzinfo=UTC)
    times = [start + timedelta(seconds=chance.uniform(0, 6.3e10)) for _ in range(2000)]
    place.run(Records("R", fields=[], time="t"), [{"t": it.isoformat()} for it in times])
    rows = place.query('SELECT t FROM "R"')
    assert sorted(datetime.fromisoformat(row["t"]) for row in rows) == sorted(times)


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Kathmandu"])
def test_days_run_from_local_midnight_also_when_the_clocks_change(place, zone):
    minutes = range(7 * 1440, 12 * 1440, 5)
    place.run(counting(every=["1h", "1d"], timezone=zone), at(*minutes))
    expected = {}
    for minute in minutes:
        day = bucket(minute).astimezone(ZoneInfo(zone)).replace(hour=0, minute=0).astimezone(UTC)
        expected[day] = expected.get(day, 0) + 1
    assert counts(place, "R_1d") == expected
    assert set(counts(place, "R_1h").values()) == {12}


def test_a_backlog_adds_to_stored_rows_but_revives_no_expired_one(place, caplog):
    rollup = counting(every=["1m", "1h"], keep={"1m": "10m"})
    place.run(rollup, at(0, 15))
    place.run(rollup, at(20))
    assert counts(place) == {bucket(15): 1, bucket(20): 1}
    assert place.run(rollup, at(0, 9, 10, 15)).late == 2
    assert counts(place) == {bucket(10): 1, bucket(15): 2, bucket(20): 1}
    assert counts(place, "R_1h") == {bucket(0): 7}
    assert "2 events came too late" in caplog.text


def test_rows_expire_from_a_running_dataset(place):
    with place.open(counting(by="k", keep="2m")) as pipeline:
        for minute in range(5):
            pipeline.add_all(at(minute, k=1))
            pipeline.flush()
            assert list(counts(place)) == list(map(bucket, range(max(minute - 2, 0), minute + 1)))


def test_a_time_far_ahead_is_reported_and_expires_nothing(place):
    now = int(time.time())
    times = [now - 3000, "2099-01-01", now * 1000, now + 20 * 3600]
    metrics = place.run(counting(time_unit="s", keep="1h"), [{"t": it} for it in times])
    assert metrics.rejected == 2 and len(counts(place)) == 2
    assert all("check time_unit" in reason for reason in place.reasons())


def test_a_trailing_window_merges_sketches_and_forgets_idle_keys(place):
    measures = {"p": "percentile(x, 50)", "users": "distinct(u)", "rate": "count() / minutes"}
    rollup = counting(by="k", last="2m", measures=measures)
    place.run(rollup, at(0, k="idle", x=1, u=1) + at(1, 1, 1, k="a", x=10, u=1))
    assert place.column("R_last_2m", "k") == ["a", "idle"]
    with place.open(rollup) as pipeline:
        pipeline.add_all(at(2, k="a", x=100, u=1))
        pipeline.flush()
        assert place.rows("R_last_2m") == [{"k": "a", "p": 10, "users": 1, "rate": 2}]
        pipeline.add_all(at(3, k="a", x=120, u=2))
    assert place.rows("R_last_2m") == [{"k": "a", "p": 100, "users": 2, "rate": 1}]


def test_a_key_that_is_new_on_every_event_overflows_and_totals_add_up(place, caplog, monkeypatch):
    monkeypatch.setattr(totals, "CACHE_BYTES", 1)
    rollup = counting(by=["method", "path", "code"], max_groups=50)
    for run in range(2):
        with place.open(rollup, save_rows=100) as pipeline:
            for i in range(20_000):
                pipeline.add(
                    {"t": T0 + i % 2 * MINUTE, "method": "GET", "path": f"/{run}/{i}", "code": 1}
                )
            pipeline.add_all(at(0, method="GET", path="/0/0", code=1))
    rows = place.rows("R_1m")
    assert len(rows) == 102 and sum(row["n"] for row in rows) == 40_002
    assert {(it["path"], it["code"]) for it in rows if it["n"] > 3} == {("(other)", 2**63 - 1)}
    assert [row["n"] for row in rows if row["path"] == "/0/0"] == [3]
    assert pipeline.metrics().overflowed == 20_000 and "mostly from path" in caplog.text


def test_records_are_filtered_appended_and_expired(place):
    slow = Records("Slow", fields=["id", "x"], where="x > 10", time="t", keep="5m")
    with place.open(slow, counting()) as pipeline:
        pipeline.add_all(at(0, 5, id="old", x=11) + at(6, id="fast", x=10))
        pipeline.flush()
        pipeline.add_all(pa.Table.from_pylist(at(10, id="new", x=12)))
        pipeline.add_all(at(10, id="new", x=12))
    assert [
        (row["t"][11:16], row["id"]) for row in place.query('SELECT * FROM "Slow" ORDER BY t')
    ] == [
        ("00:05", "old"),
        ("00:10", "new"),
        ("00:10", "new"),
    ]
    assert "Slow" not in pipeline.metrics().records


@pytest.mark.parametrize("unit", ["s", "ms"])
def test_seconds_that_are_read_as_milliseconds_get_a_warning(place, caplog, unit):
    rollup = Rollup("R", time="t", every="1m", time_unit=unit, measures={"n": "count()"})
    place.run(rollup, [{"t": T0 // 1000}], publish=None)
    assert ('set time_unit = "s"' in caplog.text) == (unit == "ms")


def test_a_spreadsheets_day_numbers_get_a_warning(place, caplog):
    place.run(counting(), [{"t": 45352.5}], publish=None)
    assert "a spreadsheet's day numbers" in caplog.text
