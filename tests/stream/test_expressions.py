import re
from collections import namedtuple
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from corrie import UsageError
from corrie.stream import Records, Rollup

EVENT = {
    "n": -7,
    "x": 2.5,
    "s": "Get",
    "digits": "42",
    "yes": True,
    "nan": float("nan"),
    "none": None,
    "a-b": 3,
    "path": "/item/17/v2/550e8400-e29b-41d4-a716-446655440000?page=2",
    "request": {"user": {"id": 9}, "hops": [5, 6]},
    "at": datetime(2024, 2, 29, 23, 30, tzinfo=timezone(timedelta(hours=-1))),
    "day": date(1969, 12, 31),
    "price": Decimal("1.10"),
}
MEANINGS = {
    "n // 2": -4,
    "n % 3": 2,
    "-n * x + 1": 18.5,
    "n / 0": None,
    "abs(n)": 7,
    "round(x / 3, 2)": 0.83,
    "round(123456, -5)": 100000.0,
    "round(x * 1e307, 2)": 2.5 * 1e307,
    "int(x)": 2,
    "int(digits) + float('1e2')": 142.0,
    "str(n)": "-7",
    "str(x)": "2.5",
    "bool('TRUE')": 1,
    "coalesce(none, nan, absent, 5)": 5,
    "none + 1": None,
    "none > 1 or yes": 1,
    "none > 1 and yes": None,
    "not (none > 1)": None,
    "none is None and s is not None and s != None": 1,
    "-8 < n <= -7": 1,
    "9007199254740993 > 9007199254740992.0": 1,
    "s in ['Get', 'Put'] and n not in (1, 2)": 1,
    "'et' in s and s.startswith('G') and not endswith(s, 'G')": 1,
    "n > 0 and s > 1": 0,
    "lower(s) if yes == true else 'no'": "get",
    "route(path)": "/item/{id}/v2/{id}",
    "request.user.id + request['hops'][1] + field('a-b')": 18,
    "coalesce(request.hops[2], request.nobody.id)": None,
    "at": "2024-03-01T00:30:00.000000Z",
    "day": "1969-12-31T00:00:00.000000Z",
    "at - time('2024-03-01 01:29:59.5+01:00')": 500.0,
    "at > '2024-03-01'": 1,
    "price": 1.1,
}


def test_an_expression_means_the_same_for_dicts_objects_and_arrow(place):
    fields = {f"c{i}": text for i, text in enumerate(MEANINGS)}
    with place.open(Records("Row", fields=fields)) as pipeline:
        pipeline.add(EVENT)
        pipeline.add(SimpleNamespace(**EVENT))
        pipeline.add({**EVENT, "n": np.int16(-7), "x": np.float32(2.5), "yes": np.True_})
        pipeline.add_all(pa.Table.from_pylist([{**EVENT, "n": 1}, EVENT]).slice(1))
    rows = place.query('SELECT * FROM "Row"')
    assert place.reasons() == [] and len(rows) == 4
    for row in rows:
        assert dict(zip(MEANINGS, row.values(), strict=True)) == MEANINGS


def test_a_duration_counts_in_milliseconds_whatever_its_type(place):
    spans = np.array([5_000_000, "NaT"], "timedelta64[ns]")
    with place.open(Records("Row", fields=["x"])) as pipeline:
        pipeline.add_all(pa.table({"x": spans}))
        pipeline.add_all({"x": x} for x in [*spans, np.timedelta64(5, "ms"), timedelta(0, 0.005)])
    assert [row["x"] for row in place.query('SELECT x FROM "Row"')] == [5, None, 5, None, 5, 5]


@pytest.mark.parametrize(
    "kind",
    [pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())],
    ids=str,
)
def test_every_arrow_layout_of_text_gives_the_same_keys(place, kind):
    events = pa.table(
        {"k": pa.array(["a", "ü" * 9, "a"], kind), "x": pa.array([1, 2, 3], pa.uint8())}
    )
    place.run(Rollup("R", by="k", measures={"x": "sum(x)"}), events, publish=None)
    assert place.saved("R") == [{"k": "a", "x": 4}, {"k": "ü" * 9, "x": 2}]


def test_a_bad_event_is_rejected_with_its_reason_and_changes_no_rollup(place):
    good = {"k": "a", "t": 0, "x": 1}
    bad = {
        "k is missing or null": {**good, "k": None},
        "k is an integer, not text as before": {**good, "k": 5},
        "k is a float": {**good, "k": 1.5},
        "k holds a NUL": {**good, "k": "a\0"},
        "or is not UTF-8": {**good, "k": "\ud800"},
        "t is missing": {"k": "a"},
        "t is not an ISO 8601": {**good, "t": "2023-02-29T00:00:00"},
        "an event is a dict or an object": "text",
    }
    timed = Rollup("R", by="k", time="t", every="1d", measures={"x": "sum(x)"})
    with place.open(Rollup("All", measures={"n": "count()"}), timed) as pipeline:
        pipeline.add_all([good, *bad.values(), namedtuple("Event", good)(**good)])
    assert place.rows("All") == [{"key": "all", "n": 2}]
    assert place.rows("R_1d") == [{"k": "a", "bucket": datetime(1970, 1, 1, tzinfo=UTC), "x": 2}]
    assert pipeline.metrics().rejected == len(place.reasons()) == len(bad)
    for words in bad:
        assert any(words in reason for reason in place.reasons()), words


class Faulty:
    x = property(lambda self: 1 / 0)


UNUSABLE = {
    "x is text, not a number": {"x": "0.004, 2.996"},
    "x is a list": {"x": [1]},
    "x is infinite": {"x": float("inf")},
    "x needs more than 64 bits": {"x": 2**63},
    "x raised an exception": Faulty(),
}


@pytest.mark.parametrize("words", UNUSABLE)
def test_a_measure_skips_a_value_that_it_cannot_use_and_the_event_counts(place, caplog, words):
    measures = {"n": "count()", "total": "sum(x)", "most": "max(x)", "p": "percentile(x, 50)"}
    metrics = place.run(Rollup("R", measures=measures), [{"x": 2}, UNUSABLE[words], {"x": 2}])
    assert place.rows("R") == [{"key": "all", "n": 3, "total": 4, "most": 2, "p": 2}]
    assert (metrics.skipped, metrics.rejected, place.reasons()) == (1, 0, [])
    assert words in caplog.text


def test_a_skip_leaves_the_value_to_whatever_can_use_it(place):
    measures = {
        "given": "count(x)",
        "total": "sum(x)",
        "large": "count(where=x > 1)",
        "worst": "top(y, 2, x)",
    }
    events = [{"k": 1, "x": 2, "y": 1}, {"k": 1, "x": "?", "y": 5}, {"x": "rejected"}]
    kept = Records("Kept", fields={"x": "str(x)"})
    with place.open(Rollup("R", by="k", measures=measures), kept) as it:
        it.add_all(events)
    worst = [{"value": 5, "label": None}, {"value": 1, "label": 2}]
    assert place.rows("R") == [{"k": 1, "given": 2, "total": 2, "large": 1, "worst": worst}]
    assert {row["x"] for row in place.saved("Kept")} == {"2", "?"}
    assert (it.metrics().skipped, it.metrics().rejected) == (3, 1)


def test_an_event_that_a_filter_leaves_out_is_not_checked(place):
    measures = {"x": "sum(x, where=unit == 'ms')"}
    rollup = Rollup("R", by="k", where="kind == 'call'", measures=measures)
    call = {"kind": "call", "k": True}
    events = [{"kind": "log"}, {}, {**call, "x": "?"}, {**call, "x": 4, "unit": "ms"}]
    for _ in range(2):
        assert place.run(rollup, events).rejected == 0
    assert place.rows("R") == [{"k": True, "x": 8}]


def test_declared_types_convert_and_never_round(place, caplog):
    rollup = Rollup("R", by="k", types={"k": str, "x": "int"}, measures={"x": "sum(x)"})
    place.run(rollup, [{"k": 7, "x": "5"}, {"k": "7", "x": 2.0}, {"k": 7, "x": 2.5}])
    assert place.rows("R") == [{"k": "7", "x": 7}]
    assert "R: x cannot be read as its type" in caplog.text


def test_the_rejects_table_is_bounded(place):
    rollup = Rollup("R", by="k", measures={"n": "count()"})
    with place.open(rollup, publish=None) as pipeline:
        for _ in range(12):
            pipeline.add_all([{}] * 1500)
            pipeline.flush()
    assert (pipeline.metrics().rejected, len(place.reasons())) == (18_000, 10_000)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"measures": {"m": "avg(x)"}}, "R.measures.m: there is no measure avg; did you mean mean"),
        ({"measures": {"m": "x"}}, "R.measures.m: x is no measure"),
        ({"measures": {"m": "m + count()"}}, "derived from itself"),
        ({"measures": {"m": "percentile(x, 101)"}}, "p from 0 to 100"),
        ({"measures": {"m": "histogram(x, [5, 1])"}}, "edges that rise"),
        ({"measures": {"m": "sum(route(p))"}}, "is text, not a number"),
        ({"measures": {"m": "last(x)"}}, "needs time="),
        ({"measures": {}}, "R.measures: a rollup needs at least one"),
        ({"where": "__import__('os')"}, "R.where: there is no function __import__"),
        ({"where": "a = 1"}, "equality is =="),
        ({"where": "+".join("a" * 5000)}, "R.where: the expression is nested too deeply"),
        ({"where": "-" * 100_000 + "a"}, "R.where: the expression is nested too deeply"),
        ({"by": frozenset("ab")}, "R.by: expected a list"),
        ({"fields": {"f": "[1]"}}, "R.fields.f: [1] is not something"),
        ({"types": {"x": "integer"}}, "R.types.x: there is no type integer"),
        ({"by": ["N"]}, "two columns would be named n"),
        ({"by": ["a.b"]}, "R.by: 'a.b' cannot name a column"),
        ({"time": "t"}, "R.every: time= and every= go together"),
        ({"time": "t", "every": ["2m", "3m"]}, "3m is not a multiple"),
        ({"time": "t", "every": ["1y"]}, "R.every: '1y' is not a span"),
        ({"time": "t", "every": ["1.5s"]}, "R.every: '1.5s' is not a whole number of seconds"),
        ({"time": "t", "every": ["1m"], "keep": {"1h": "1d"}}, "R.keep: 1h is not one of"),
        ({"time": "t", "every": ["2m"], "last": ["5m"]}, "R.last: 5m must be a multiple"),
        ({"timezone": "Mars/Olympus"}, "R.timezone"),
        ({"max_groups": 0}, "R.max_groups"),
    ],
)
def test_a_mistake_is_named_with_its_key(settings, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        Rollup("R", **{"measures": {"n": "count()"}, **settings})


@pytest.mark.parametrize(
    "kind",
    [pa.large_list(pa.int8()), pa.list_view(pa.int8()), pa.list_(pa.int8(), 2)],
    ids=str,
)
def test_every_arrow_layout_of_lists_can_be_indexed(place, kind):
    events = pa.table({"x": pa.array([[0, 0], [1, 2], None, [3, None], [5, 6]], kind)}).slice(1)
    measures = {"second": "sum(x[1])", "third": "count(x[2])"}
    place.run(Rollup("R", measures=measures), events)
    assert place.rows("R") == [{"key": "all", "second": 8, "third": 0}]


def test_a_measure_of_a_misspelt_field_gets_one_warning(place, caplog):
    measures = {"p50": "percentile(latncy, 50)", "worst": "max(latency, where=latency > 9)"}
    for _ in range(2):
        rollup = Rollup("R", time="t", every=["1m", "1h"], measures=measures)
        place.run(rollup, [{"t": 1_700_000_000_000, "latency": 5}])
    assert caplog.messages == ["R.p50 has no value yet; check the fields in percentile(latncy, 50)"]
