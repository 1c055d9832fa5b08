import math
import random
import statistics
import threading

import duckdb
import pyarrow as pa
import pytest

from benchmarks.calls import calls
from corrie.stream import Rollup
from corrie.stream.saving import totals
from examples.flights import read_flights
from tests.rounds import rounds, seeds
from tests.stream.places import MINUTE, T0

PAIRS = {
    "n": ("count()", "count(*)"),
    "given": ("count(x)", "count(x)"),
    "flagged": ("count(where=flag)", "count(*) FILTER (flag)"),
    "total": ("sum(x)", "sum(x)"),
    "least": ("min(x)", "min(x)"),
    "most": ("max(x, where=not flag)", "max(x) FILTER (NOT flag)"),
    "average": ("mean(x)", "avg(x)"),
    "opening": ("first(x)", "first(x ORDER BY t, x) FILTER (x IS NOT NULL)"),
    "closing": ("last(x)", "last(x ORDER BY t, x) FILTER (x IS NOT NULL)"),
    "share": ("flagged / given", "count(*) FILTER (flag) / nullif(count(x), 0)"),
    "p50": ("percentile(x, 50)", "quantile_disc(x, 0.5)"),
    "p99": ("percentile(x, 99)", "quantile_disc(x, 0.99)"),
    "users": ("distinct(u)", "count(DISTINCT u)"),
    "bins": (
        "histogram(x, [0, 50])",
        "[count(*) FILTER (x < 0), count(*) FILTER (x >= 0 AND x < 50), count(*) FILTER (x >= 50)]",
    ),
    "worst": (
        "top(x, 3, u)",
        "(list({value: x, label: u} ORDER BY x DESC, u NULLS FIRST) FILTER (x IS NOT NULL))[:3]",
    ),
}


def rollup(*widths):
    measures = {name: ours for name, (ours, _) in PAIRS.items()}
    return Rollup("R", by=["k"], time="t", every=widths, measures=measures)


def compare(rows, events, width_ms):
    """Returns the errors of the distinct counts that are estimates."""
    rows = [{**row, "b": row["bucket"].timestamp() * 1000} for row in rows]
    return compare_groups(rows, events, {"k": "k", "b": f"floor(t / {width_ms}) * {width_ms}"})


def compare_groups(rows, events, keys, where="true"):
    columns = {**keys, "size": "sum(abs(x))"} | {name: it for name, (_, it) in PAIRS.items()}
    picked = ", ".join(f"{theirs} AS {name}" for name, theirs in columns.items())
    connection = duckdb.connect(config={"threads": 1})
    connection.register("events", events)
    exact = connection.sql(f"SELECT {picked} FROM events WHERE {where} GROUP BY ALL")
    exact = exact.to_arrow_table().to_pylist()
    found, errors = {tuple(row[it] for it in keys): row for row in rows}, []
    assert len(rows) == len(found) == len(exact) > 0
    for wanted in exact:
        row = found[tuple(wanted[it] for it in keys)]
        for name in PAIRS:
            ours, theirs = row[name], wanted[name]
            if ours == theirs and (name != "users" or theirs <= 768):
                continue
            if name == "users":
                # Below 769, only two values with one 32-bit hash can make it differ.
                assert theirs > 768 or ours == theirs - 1
                errors += [abs(ours / theirs - 1)] * (theirs > 768)
            elif name in ("p50", "p99"):
                assert math.isclose(ours, theirs, rel_tol=0.0079), (name, wanted)
            else:
                assert name in ("total", "average") and isinstance(ours, float), (name, row, wanted)
                assert abs(ours - float(theirs)) <= 1e-9 * float(wanted["size"])
    return errors


@pytest.mark.soak
def test_the_calls_agree(place):
    table = calls(rounds(60_000, 5_000_000))
    table = table.set_column(0, "time", table["time"].cast(pa.int64()))
    events = table.rename_columns(["t", "service", "k", "x", "flag", "u"])
    widths = rounds({"30m": 30, "1h": 60}, {"1m": 1, "1h": 60})
    place.run(rollup(*widths), events)
    errors = [
        error
        for label, minutes in widths.items()
        for error in compare(place.rows(f"R_{label}"), events, minutes * MINUTE)
    ]
    assert len(errors) > 10 and statistics.mean(errors) < 0.02


def test_the_flights_agree(place):
    flights = read_flights()  # noqa: F841
    events = duckdb.sql(
        "SELECT origin AS k, epoch_ms(time_hour) AS t, dep_delay / 3 AS x, arr_delay > 15 AS flag,"
        "tailnum AS u FROM flights"
    ).to_arrow_table()
    assert place.run(rollup("7d"), events).events == 336_776
    errors = compare(place.rows("R_7d"), events, 7 * 1440 * MINUTE)
    assert len(errors) > 100 and statistics.mean(errors) < 0.02


@pytest.mark.soak
@pytest.mark.parametrize("seed", seeds(4, 200))
def test_no_batching_order_thread_count_or_flush_changes_the_result(place, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(totals, "CACHE_BYTES", chance.choice([1, 20_000, 1 << 20]))
    number = chance.choice(
        [
            lambda: chance.randint(-200, 10**6),
            lambda: chance.gauss(0, 1) * 10 ** chance.randint(-3, 9),
        ]
    )
    start, keys = chance.choice([T0, -2 * MINUTE]), chance.choice([1, 3, 40])
    events = [
        {
            "k": "é" * chance.randrange(keys),
            "t": start + 500 * chance.randrange(600),
            "x": None if chance.random() < 0.1 else number(),
            "flag": chance.choice([True, False, None]),
            "u": f"user-{chance.randrange(3000)}",
        }
        for _ in range(chance.choice([300, 12_000]))
    ]
    table, calm, wild = pa.Table.from_pylist(events), place.another("a"), place
    calm.run(rollup("1m", "2m"), table, publish=None)
    chance.shuffle(events)

    def feed(pipeline, share, chance):
        while share:
            size = chance.randint(1, 2000)
            batch, share = share[:size], share[size:]
            if chance.random() < 0.5:
                pipeline.add_all(pa.Table.from_pylist(batch))
            else:
                list(map(pipeline.add, batch))
            if chance.random() < 0.1:
                pipeline.flush()

    for half in (events[:150], events[150:]):
        settings = {"save_rows": chance.choice([1, 5000]), "max_bytes": chance.choice([1, 1 << 20])}
        with wild.open(rollup("1m", "2m"), save_every=0.01, **settings) as pipeline:
            count = chance.randint(1, 4)
            shares = [(pipeline, half[i::count], random.Random(seed + i)) for i in range(count)]
            threads = [threading.Thread(target=feed, args=share) for share in shares]
            list(map(threading.Thread.start, threads))
            list(map(threading.Thread.join, threads))
    for minutes in (1, 2):
        rows = wild.rows(f"R_{minutes}m")
        assert max(compare(rows, table, minutes * MINUTE), default=0) < 0.07
        for row, other in zip(rows, calm.saved(f"R_{minutes}m"), strict=True):
            assert row | {"total": 0, "average": 0} == other | {"total": 0, "average": 0}
