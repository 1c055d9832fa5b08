import random
from dataclasses import replace

import pyarrow as pa
import pytest

import corrie
from corrie.stream import Records, Rollup, query
from corrie.stream.databases.bookkeeping import Bookkeeping
from corrie.stream.databases.protocols import Unavailable
from tests.rounds import seeds
from tests.stream.places import MINUTE, T0, bucket

ROLLUP = Rollup(
    "R",
    by="k",
    time="t",
    every=["1m", "2m", "15m", "1h", "1d"],
    last=["10m", "3h"],
    timezone="Asia/Kolkata",
    measures={
        "n": "count()",
        "most": "max(x)",
        "p": "percentile(x, 90)",
        "u": "distinct(x)",
        "rate": "n / minutes",
    },
    publish_sketches=True,
)
KEPT = Records("Kept", fields=["k", "x"], where="x > 900", time="t")
TABLES = ["R_1m", "R_2m", "R_15m", "R_1h", "R_1d", "R_last_10m", "R_last_3h"]
FIRST, LAST = 1000, 1250  # Midnight in Kolkata is at minute 1110.


def drawn(chance, count):
    return [
        {
            "t": T0 + chance.randrange(FIRST * MINUTE, LAST * MINUTE),
            "k": chance.choice("abc"),
            "x": chance.randrange(1000),
        }
        for _ in range(count)
    ]


def contents(place):
    kept = sorted(map(repr, place.saved("Kept")))
    return {name: place.rows(name) for name in TABLES}, kept


def is_within(event, start, end):
    return start * MINUTE <= event["t"] - T0 < end * MINUTE


def at(*minutes, k="a"):
    return [{"t": T0 + minute * MINUTE, "k": k, "x": 1} for minute in minutes]


@pytest.mark.soak
@pytest.mark.parametrize("seed", seeds(3, 200))
def test_replacing_equals_a_fresh_run_on_the_corrected_events(place, seed):
    chance = random.Random(seed)
    events = drawn(chance, 300)
    with place.open(ROLLUP, KEPT) as pipeline:
        pipeline.add_all(events)
        for _ in range(3):
            start = chance.randrange(FIRST - 10, LAST)
            end = start + chance.choice([1, 7, 70, 300])
            given = drawn(chance, chance.choice([0, 200]))
            inside = [it for it in given if is_within(it, start, end)]
            form = chance.choice([iter, pa.Table.from_pylist]) if given else list
            outside = pipeline.replace(bucket(start), bucket(end), form(given))
            assert outside == len(given) - len(inside)
            events = [it for it in events if not is_within(it, start, end)] + inside
            live = drawn(chance, chance.choice([0, 5]) if events else 5)
            pipeline.add_all(live)
            events += live
    with (fresh := place.another("fresh")).open(ROLLUP, KEPT) as pipeline:
        pipeline.add_all(events)
    assert contents(place) == contents(fresh)
    assert query(place.state(), "R", by="k") == query(fresh.database, "R", by="k")


def test_live_events_are_saved_while_the_new_ones_are_read(place):
    def slowly():
        yield from at(1)
        pipeline.add_all(at(30, 70))
        pipeline.flush()
        assert place.column("R_1h", "n") == [3, 1]
        yield from at(2)

    with place.open(ROLLUP) as pipeline:
        pipeline.add_all(at(0, 0, k="a"))
        pipeline.replace(bucket(0), bucket(5), slowly())
        assert [it["bucket"] for it in place.rows("R_1m")] == list(map(bucket, (1, 2, 30, 70)))
        assert place.column("R_1h", "n") == [3, 1]


def test_a_replacement_that_fails_midway_is_tried_again_whole(place, monkeypatch):
    errors, record_save = [Unavailable("the disk is full")], Bookkeeping.record_save

    def failing(*arguments):
        if errors:
            raise errors.pop()
        record_save(*arguments)

    place.run(ROLLUP, at(0, 0, 5, 61))
    with place.open(ROLLUP) as pipeline:
        monkeypatch.setattr(Bookkeeping, "record_save", failing)
        pipeline.replace(bucket(0), bucket(1), at(0))
    assert place.column("R_1h", "n") == [2, 1] and not errors


def test_a_standby_replaces_and_the_leader_publishes_that(place):
    with place.open(ROLLUP, publish_every=0) as leader, place.open(ROLLUP) as standby:
        leader.add_all(at(0, 5, k="bad") + at(61))
        leader.flush()
        standby.replace(bucket(0), bucket(60), at(7))
        leader.add_all(at(7))
    assert [(it["k"], it["n"]) for it in place.rows("R_1h")] == [("a", 2), ("a", 1)]


def test_a_coarse_bucket_whose_finer_rows_have_expired_is_replaced_whole_or_not_at_all(place):
    rollup = replace(ROLLUP, every=["1m", "1h"], last=(), keep={"1m": "30m"})
    with place.open(rollup) as pipeline:
        pipeline.add_all(at(0, 20, 200))
        with pytest.raises(corrie.UsageError, match=r"R_1h cannot be corrected from .*T00:00:00Z"):
            pipeline.replace(bucket(10), bucket(30), at(15))
        assert place.column("R_1h", "n") == [2, 1]
        pipeline.replace(bucket(0), bucket(60), at(0, 15, 16))
        pipeline.replace(bucket(190), bucket(200), at(195))
    assert (place.column("R_1h", "n"), place.column("R_1m", "n")) == ([3, 2], [1, 1])


def test_a_query_without_bounds_spans_the_events_that_are_left(place):
    with place.open(ROLLUP) as pipeline:
        pipeline.add_all(at(10, 30, 31))
        for start, events in ((31, at(31)), (10, [])):
            pipeline.replace(bucket(start), bucket(start + 1), events)
        assert query(pipeline, "R")["rate"].to_pylist() == [1]


def test_expired_events_are_not_forgotten_when_all_others_are_taken_out(place):
    with place.open(replace(ROLLUP, every="1m", last=(), keep="10m")) as pipeline:
        pipeline.add_all(at(0, 100))
        pipeline.replace(bucket(100), bucket(101), [])
        assert query(pipeline, "R")["n"].to_pylist() == [0]
        with pytest.raises(corrie.UsageError, match="cannot cover"):
            query(pipeline, "R", start=bucket(0), end=bucket(50))


def test_a_coarse_bucket_is_not_rebuilt_from_overflow_rows(place):
    with place.open(replace(ROLLUP, max_groups=1)) as pipeline:
        pipeline.add_all(at(0) + at(0, k="b"))
        with pytest.raises(corrie.UsageError, match="overflow row; replace all of that bucket"):
            pipeline.replace(bucket(1), bucket(2), at(1))


def test_what_cannot_be_right_is_refused_and_changes_nothing(place):
    with place.open(ROLLUP, Rollup("Total", measures={"n": "count()"})) as pipeline:
        pipeline.add_all(at(0, 0))
        pipeline.flush()
        with pytest.raises(corrie.UsageError, match="Total has no time="):
            pipeline.replace(bucket(0), bucket(1), at(0))
        with pytest.raises(corrie.UsageError, match=r"whole buckets of 1m, such as .*00:01:00Z"):
            pipeline.replace(bucket(0), bucket(0.5), at(0), rollups="R")
        with pytest.raises(corrie.DataError, match=r"nothing was replaced.*t is missing"):
            pipeline.replace(bucket(0), bucket(1), [{"time": T0}], rollups="R")
        with pytest.raises(ZeroDivisionError):
            pipeline.replace(bucket(0), bucket(1), (at(0)[0 // it] for it in (1, 0)), rollups="R")
        assert place.column("R_1m", "n") == [2]
        pipeline.replace(bucket(0), bucket(1), at(0), rollups=["R"])
    assert (place.column("R_1m", "n"), place.column("Total", "n")) == ([1], [2])
