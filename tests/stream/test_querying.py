import json
from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

import corrie
from corrie.stream import DatabaseError, Rollup, query
from tests.stored.samples import Squares
from tests.stream.places import MINUTE, T0, bucket

CALLS = Rollup(
    "Call",
    by=["service", "path"],
    time="t",
    every=["1m", "1h"],
    measures={"n": "count()", "p99": "percentile(ms, 99)", "rate": "n / minutes"},
    publish_sketches=True,
)


def calls(minutes, service="shop", path="/", ms=1):
    return [{"t": T0 + it * MINUTE, "service": service, "path": path, "ms": ms} for it in minutes]


def ask(place, **question):
    answer = query(place.database, "Call", **question)
    assert query(place.state(), "Call", **question).equals(answer, check_metadata=True)
    return answer


def used(answer):
    return answer.schema.metadata[b"buckets"].decode()


def describe_as_the_first_release(place):
    for row in place.query("SELECT * FROM corrie_tables"):
        text = json.dumps(dict(list(json.loads(row["description"]).items())[:7]))
        place.query(f"UPDATE corrie_tables SET description = '{text}' WHERE name = '{row['name']}'")


def test_a_percentile_is_merged_and_not_the_greatest_of_the_buckets(place):
    place.run(CALLS, calls([0] * 500, ms=50) + calls([1], path="/rare", ms=7000))
    assert max(place.column("Call_1m", "p99")) > 6900
    assert ask(place, by="service").to_pylist() == [
        {"service": "shop", "n": 501, "p99": 50, "rate": 250.5}
    ]


def test_a_range_excludes_its_end_and_takes_the_fewest_buckets(place):
    place.run(CALLS, calls(range(300)))
    answer = ask(place, start=bucket(55), end="2024-03-01T03:02")
    assert answer.to_pylist() == [{"n": 127, "p99": 1, "rate": 1}]
    assert used(answer) == "5 of 1m, 2 of 1h, 2 of 1m"
    assert used(ask(place, start=bucket(-0.5), end=bucket(299.5))) == "5 of 1h"


def test_steps_that_the_range_cuts_short_give_rates_for_what_is_left(place):
    place.run(CALLS, calls(range(300)))
    answer = ask(place, start=bucket(100), end=bucket(250), every="2h")
    assert answer["bucket"].to_pylist() == [bucket(0), bucket(120), bucket(240)]
    assert (answer["n"].to_pylist(), answer["rate"].to_pylist()) == ([20, 120, 10], [1, 1, 1])


def test_days_are_those_of_the_rollups_zone(place):
    place.run(replace(CALLS, timezone="Asia/Kolkata"), calls(range(0, 1440, 10)))
    answer = ask(place, every="1d")
    midnights = [datetime(2024, 3, it, tzinfo=ZoneInfo("Asia/Kolkata")) for it in (1, 2)]
    assert (answer["bucket"].to_pylist(), answer["n"].to_pylist()) == (midnights, [111, 33])


def test_no_events_give_one_row_only_if_nothing_is_grouped(place):
    place.run(CALLS, [])
    assert query(place.database, "Call", every="1h", by="path").num_rows == 0
    assert query(place.database, "Call")["n"].to_pylist() == [0]
    place.run(CALLS, calls([0]))
    assert ask(place, where={"service": "other"}).to_pylist() == [{"n": 0, "p99": None, "rate": 0}]
    assert ask(place, start=bucket(60), by="path").num_rows == 0


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ({"start": bucket(30)}, "1m from 2024-03-01T03:59:00Z, 1h; ask for 2024-03-01T00:00:00Z"),
        ({"end": bucket(30), "every": "1m"}, "cannot cover exactly 2024-03-01T00:00:00Z"),
        ({"start": bucket(250.5)}, "ask for 2024-03-01T04:10:00Z to"),
        ({"start": bucket(0), "every": "5m"}, "cannot cover exactly"),
        ({"every": "90s"}, "cannot be cut into steps of 90s"),
        ({"start": bucket(60), "end": bucket(60)}, "end: it must be after start"),
        ({"start": 1709251200}, "start: expected a datetime"),
        ({"by": ["servce"]}, "did you mean service"),
        ({"where": "ms > 5"}, "where: ms is not one of the rollup's by fields"),
        ({"where": {"path": 5}}, "path is text, which never equals 5"),
        ({"where": {"path": b"/"}}, "path is text, which never equals b'/'"),
        ({"where": "path > 5"}, "wrong type; path is text"),
        ({"measures": ["p98"]}, "did you mean p99"),
    ],
)
def test_what_cannot_be_answered_rightly_is_refused_with_the_cause(place, question, words):
    place.run(replace(CALLS, keep={"1m": "1h"}), calls(range(300)))
    for source in (place.database, place.state()):
        with pytest.raises(corrie.UsageError, match=words):
            query(source, "Call", **question)


def test_without_a_start_it_takes_what_is_kept(place):
    place.run(replace(CALLS, keep={"1m": "1h"}), calls(range(300)))
    assert ask(place)["n"].to_pylist() == [300]
    assert sum(ask(place, every="1m")["n"].to_pylist()) == 61


def test_a_width_serves_only_the_times_for_which_it_has_every_event(place):
    fine = replace(CALLS, every=["1m"])
    place.run(fine, calls(range(90)))
    place.run(CALLS, calls(range(90, 180)))
    assert (used(ask(place)), ask(place)["n"].to_pylist()) == ("120 of 1m, 1 of 1h", [180])
    place.run(fine, calls([130]))
    assert ask(place)["n"].to_pylist() == [181]
    place.run(CALLS, calls(range(180, 240)))
    assert (used(ask(place)), ask(place)["n"].to_pylist()) == ("180 of 1m, 1 of 1h", [241])


def test_a_width_that_the_first_release_added_late_is_found_out(place):
    place.run(replace(CALLS, every=["1m"]), calls(range(90)), publish=None)
    place.run(CALLS, calls(range(90, 180)), publish=None)
    describe_as_the_first_release(place)
    assert query(place.database, "Call")["n"].to_pylist() == [180]
    place.run(CALLS, calls([200]))
    assert (used(ask(place)), ask(place)["n"].to_pylist()) == ("120 of 1m, 2 of 1h", [181])


@pytest.mark.parametrize("name", ["Call", "Call_last"])
def test_the_first_release_may_save_between_two_saves_of_a_window(place, name):
    rollup = replace(CALLS, name=name, last="5m")
    place.run(rollup, calls([0]))
    describe_as_the_first_release(place)
    assert query(place.database, name)["n"].to_pylist() == [1]
    place.run(rollup, calls([1]))
    assert place.column(f"{name}_last_5m", "n") == [2]


def test_a_running_total_that_takes_over_a_name_may_have_a_key_named_bucket(place):
    place.run(CALLS, calls([0]))
    total = Rollup("Call", by="bucket", measures={"n": "count()"}, publish_sketches=True)
    place.run(total, [{"bucket": "photos"}] * 2)
    assert ask(place, by="bucket").to_pylist() == [{"bucket": "photos", "n": 2}]


def test_a_measure_is_null_over_buckets_that_are_older_than_it(place):
    place.run(CALLS, calls([0]))
    place.run(replace(CALLS, measures={"n": "count()", "users": "distinct(ms)"}), calls([60]))
    assert ask(place).to_pylist() == [{"n": 2, "users": None}]
    assert ask(place, start=bucket(60)).to_pylist() == [{"n": 1, "users": 1}]


def test_an_overflow_row_is_reported_even_if_the_filter_drops_it(place, caplog):
    place.run(replace(CALLS, max_groups=1), calls([0]) + calls([0], path="/more"))
    caplog.clear()
    assert ask(place)["n"].to_pylist() == [2] and not caplog.text
    answer = ask(place, where="service == 'shop'")
    assert (answer["n"].to_pylist(), answer.schema.metadata[b"overflowed"]) == ([1], b"true")
    assert "may lack some of its events" in caplog.text


def test_a_running_total_is_regrouped_with_measures_of_ones_own(place, caplog):
    measures = {"n": "count()", "squared": "squares(ms)"}
    total = Rollup("Call", by="path", measures=measures, functions={"squares": Squares})
    with place.open(total) as pipeline:
        pipeline.add_all(calls([0], ms=2) + calls([0], path="/b", ms=3))
        pipeline.flush()
        assert query(pipeline, "Call").to_pylist() == [{"n": 2, "squared": 13}]
    assert query(place.database, "Call").to_pylist() == [{"n": 2}]
    assert "give it in functions=" in caplog.text
    with pytest.raises(corrie.UsageError, match="running total"):
        query(place.database, "Call", start=datetime.now(UTC))
    with pytest.raises(corrie.UsageError, match="set publish_sketches=True"):
        query(place.state(), "Call")


def test_sketches_follow_a_running_pipeline_and_can_be_turned_on_later(place):
    place.run(replace(CALLS, publish_sketches=False), calls([0], ms=100))
    with place.open(CALLS) as pipeline, corrie.Consumer(place.store) as consumer:
        for count in (2, 3):
            pipeline.add_all(calls([count * 40]))
            pipeline.flush()
            consumer.wait_for(pipeline.version, timeout=60)
            answer = query(consumer, "Call", measures=["n", "p99"])
            assert answer.to_pylist() == [{"n": count, "p99": 100}]


def test_keys_of_any_text_stay_values(place):
    paths = ["'; DROP TABLE x; --", "?", "$1", "%s", "é\\"]
    place.run(CALLS, [event for path in paths for event in calls([0], path=path)])
    answer = ask(place, by="path", where={"path": [*paths, "\0", "\ud800"]})
    assert answer["path"].to_pylist() == sorted(paths)


def test_asking_creates_no_database(place):
    for _ in range(2):
        with pytest.raises(DatabaseError, match=r"no such file|not a rollup database"):
            query(place.database, "Call")
