import math
import struct

import pytest

import corrie
from corrie.stream import DatabaseError, Rollup
from tests.stream.places import MINUTE, T0, bucket


def timed(**measures):
    return Rollup("R", time="t", every="1m", measures=measures)


def test_a_null_is_skipped_and_a_measure_of_nothing_is_null(place):
    names = ("count", "distinct", "sum", "min", "max", "mean", "first", "last")
    more = {"p": "percentile(x, 50)", "h": "histogram(x, [1])", "top": "top(x, 2, u)"}
    rollup = timed(n="count()", r="n / count", **{it: f"{it}(x)" for it in names}, **more)
    place.run(rollup, [{"t": T0}, {"t": T0, "x": None}, {"t": T0, "x": math.nan}])
    (row,) = place.rows("R_1m")
    values = {name: value for name, value in row.items() if value is not None and name != "bucket"}
    assert values == {"n": 3, "count": 0, "distinct": 0, "h": [0, 0]}


def test_an_integer_sum_never_wraps_and_recovers(place, caplog):
    rollup = timed(total="sum(x)", mean="mean(x)")
    place.run(rollup, [{"t": T0, "x": 2**63 - 1}] * 2)
    assert place.column("R_1m", "total") == [None]
    assert place.column("R_1m", "mean") == [2.0**63]
    assert "R_1m.total is null" in caplog.text
    place.run(rollup, [{"t": T0, "x": -(2**63)}, {"t": T0, "x": math.nan}])
    assert place.column("R_1m", "total") == [2**63 - 2]


def test_the_least_integer_does_not_stop_publishing(place):
    rollup = Rollup("R", by="k", measures={"least": "min(x)", "top": "top(x, 1, x)"})
    place.run(rollup, [{"k": 1, "x": -(2**63)}, {"k": -(2**63), "x": 1}, {"k": 2, "x": 3}])
    assert [(row["k"], row["least"]) for row in place.published("R")] == [(1, None), (2, 3)]
    assert len(place.reasons()) == 1


def test_small_integers_are_exact_percentiles_and_one_is_one_point_zero(place):
    rollup = timed(p="percentile(x, 99.9)", low="percentile(x, 0)", d="distinct(x)", top="max(x)")
    values = [-127] + [-3] * 997 + [-2, -1]
    place.run(rollup, [{"t": T0, "x": x} for x in values])
    place.run(rollup, [{"t": T0 + MINUTE, "x": x} for x in (1, 1.0, 0, -0.0)])
    found = [(it["p"], it["low"], it["d"], it["top"]) for it in place.rows("R_1m")]
    assert found == [(-2, -127, 4, -1), (1, 0, 2, 1)]


def test_a_column_widens_under_a_running_consumer(place):
    with place.open(Rollup("R", by="k", measures={"x": "sum(x)", "t": "top(x, 1)"})) as pipeline:
        pipeline.add_all([{"k": "a", "x": 12}, {"k": "b", "x": 1}])
        pipeline.flush()
        with corrie.Consumer(place.store, follow=False) as consumer:
            assert type(consumer.state["R"]["b"].x) is int
            pipeline.add({"k": "a", "x": 12.5})
            pipeline.flush()
            consumer.refresh()
            table = consumer.state["R"]
            assert (table["a"].x, repr(table["b"].x), table["a"].t[0].value) == (24.5, "1.0", 12.5)


def test_a_new_measure_is_null_in_old_buckets_even_after_a_late_event(place):
    place.run(timed(n="count()"), [{"t": T0}, {"t": T0 + MINUTE}])
    grown = timed(n="count()", bad="count(where=e)", share="bad / n", p="percentile(t, 50)")
    place.run(grown, [{"t": T0 + minute * MINUTE, "e": True} for minute in (1, 2)])
    found = [(it["n"], it["bad"], it["share"], it["p"] is None) for it in place.rows("R_1m")]
    assert found == [(1, None, None, True), (2, None, None, True), (1, 1, 1.0, False)]


def test_a_running_total_counts_a_new_measure_from_then_on(place):
    place.run(Rollup("R", measures={"n": "count()"}), [{"x": 1}])
    place.run(Rollup("R", measures={"n": "count()", "x": "sum(x)", "r": "x / n"}), [{"x": 5}])
    assert place.rows("R") == [{"key": "all", "n": 2, "x": 5, "r": None}]


def test_a_measure_that_was_left_out_for_a_time_does_not_pass_for_whole(place):
    both, events = timed(n="count()", x="sum(x)"), [{"t": T0, "x": 1}, {"t": T0 + MINUTE, "x": 1}]
    place.run(both, events)
    place.run(timed(n="count()"), events[1:])
    assert "x" not in place.published("R_1m")[0]
    place.run(both, events)
    assert [(it["n"], it["x"]) for it in place.rows("R_1m")] == [(2, 2), (3, None)]


@pytest.mark.parametrize(
    "change",
    [
        {"measures": {"x": "max(x)"}},
        {"by": ["k", "j"]},
        {"where": "x > 0"},
        {"fields": {"x": "x * 2"}},
        {"timezone": "Asia/Tokyo"},
    ],
    ids=str,
)
def test_a_change_that_would_corrupt_numbers_is_refused(place, change):
    settings = {"by": ["k"], "time": "t", "every": "1d", "measures": {"x": "sum(x)"}}
    place.run(Rollup("R", **settings), [{"k": "a", "t": T0, "x": 1}], publish=None)
    with pytest.raises(DatabaseError, match=r"change it back, or give the \w+ a new name"):
        place.open(Rollup("R", **settings | change))
    place.run(Rollup("R", **settings | {"measures": {"x": "sum( x )"}}), [])
    assert place.column("R_1d", "x") == [1]


def test_stored_states_never_change(place):
    rollup = timed(
        n="count()",
        s="sum(x)",
        f="first(u)",
        p="percentile(x, 50)",
        d="distinct(u)",
        e="distinct(x)",
    )
    place.run(rollup, [{"t": 1, "x": 5, "u": "q"}, {"t": 2, "x": 500.5, "u": "z"}], publish=None)
    (row,) = place.query('SELECT * FROM "R_1m"')
    assert {name: value.hex() for name, value in row.items() if isinstance(value, bytes)} == {
        "_state": "0100010202130205000000000000487f4000000000000000000405d00f040171",
        "_sketch_3": "010607a0811801db0601",
        "_sketch_4": "01080810d40918a2f80fe4",
        "_sketch_5": "010a083eb31f9c4d3197c0",
    }


def test_a_damaged_state_stops_the_save_and_is_not_written_over(place):
    place.run(timed(n="count()"), [{"t": T0}])
    place.query(f'UPDATE "R_1m" SET _state = {place.blob("01007f")}')
    with pytest.raises(DatabaseError, match="R_1m: a state is damaged"):
        place.run(timed(n="count()"), [{"t": T0}])
    assert place.column("R_1m", "n") == [1]


class GeometricMean:
    def __init__(self, count=0, logs=0.0):
        self.count, self.logs = count, logs

    def add(self, value):
        self.merge(GeometricMean(1, math.log(value)))

    def merge(self, other):
        self.count, self.logs = self.count + other.count, self.logs + other.logs

    def result(self):
        return math.exp(self.logs / self.count)

    def to_bytes(self):
        return struct.pack("<qd", self.count, self.logs)

    @classmethod
    def from_bytes(cls, data):
        return cls(*struct.unpack("<qd", data))


def test_a_measure_of_your_own_merges_across_runs_and_fails_alone(place, caplog):
    measures = {"g": "geomean(x)", "n": "count()"}
    rollup = Rollup("R", by="k", measures=measures, functions={"geomean": GeometricMean})
    place.run(rollup, [{"k": "a", "x": 2}, {"k": "b", "x": -1}])
    place.run(rollup, [{"k": "a", "x": 8}, {"k": "b", "x": 5}])
    assert [(it["g"], it["n"]) for it in place.rows("R")] == [(pytest.approx(4), 2), (None, 2)]
    assert "geomean() of R raised ValueError" in caplog.text


def test_a_large_integer_beside_a_float_in_a_top_does_not_stop_publishing(place):
    rollup = Rollup("R", measures={"t": "top(x, 2, u)", "swapped": "top(u, 2, x)"})
    place.run(rollup, [{"x": 1.5, "u": 1}, {"x": 2**60 + 1, "u": 2}])
    (row,) = place.published("R")
    assert row["t"] == [{"value": 2.0**60, "label": 2}, {"value": 1.5, "label": 1}]
    assert row["swapped"] == [{"value": 2, "label": 2.0**60}, {"value": 1, "label": 1.5}]


def test_a_column_of_times_and_numbers_is_published_as_text(place):
    place.run(timed(x="max(t) if count() > 1 else 0"), [{"t": T0}, {"t": T0}, {"t": T0 + MINUTE}])
    assert [row["x"][:10] for row in place.published("R_1m")] == ["2024-03-01", "0"]


def test_min_and_max_take_the_time_of_the_rollup_however_it_is_written(place):
    times = [bucket(0.5), "2024-03-01T13:00:10+13:00", T0 + 45_000]
    place.run(timed(start="min(t)", end="max(t)", ms="end - start"), [{"t": it} for it in times])
    (row,) = place.published("R_1m")
    assert (row["start"], row["end"], row["ms"]) == (bucket(1 / 6), bucket(0.75), 35_000)


def test_the_greatest_of_another_time_is_skipped_with_the_way_out(place, caplog):
    place.run(Rollup("R", measures={"seen": "max(at)"}), [{"at": bucket(0)}], publish=None)
    assert "declare its type in types" in caplog.text
