"""Two conditions, an order and 20 rows, on the flights from New York in 2013 (nycflights13, CC0).

Each rival gives the same rows, and three fields of each are read into Python. One round asks about
every value of the first condition, so that rare and common ones both count.
"""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa

import corrie
from benchmarks.measuring import Figures, in_fresh_process, medians
from benchmarks.report import Contest, contests
from examples.flights import read_flights

Ask: TypeAlias = Callable[[str, str], list[tuple[Any, ...]]]
"""Takes the field of the first condition, and its value."""

_FIELDS = {"carrier": "one of 16 airlines", "dest": "one of 105 airports", "tailnum": "one plane"}
_MAX_VALUES = 200
ROWS = [
    Contest(f"{what}, {how}", f"{field}_{ours}", peer, f"{field}_{theirs}", target)
    for how, ours, peer, theirs, target in [
        ("with an index", "indexed", "SQLite in memory, with the same index", "sqlite", 0.3),
        ("with no index", "scan", "Polars, one thread", "polars", 2),
    ]
    for field, what in _FIELDS.items()
]


def run(folder: Path) -> str:
    return contests(ROWS, in_fresh_process(_measure, folder / "store"))


def _measure(store: Path) -> Figures:
    flights = read_flights()
    flights = flights.add_column(0, "id", pa.array(range(len(flights))))
    with corrie.Producer(store) as producer:
        producer.publish(flights, type="Flight", key="id")
    plain, indexed = (corrie.Consumer(store, follow=False).state["Flight"] for _ in range(2))
    for field in _FIELDS:
        indexed.by(field)
    rivals = {
        "scan": partial(_ask_corrie, plain),
        "indexed": partial(_ask_corrie, indexed),
        "sqlite": _sqlite(flights),
        "polars": _polars(flights),
    }
    figures: Figures = {}
    for field in _FIELDS:
        values = sorted(flights[field].unique().drop_null().to_pylist())
        values = values[:: -(-len(values) // _MAX_VALUES)]
        rounds = {name: partial(_round, ask, field, values) for name, ask in rivals.items()}
        assert len({repr(it()) for it in rounds.values()}) == 1, "the rivals disagree"
        figures |= {f"{field}_{name}": it / len(values) for name, it in medians(rounds).items()}
    return figures


def _round(ask: Ask, field: str, values: list[str]) -> list[Any]:
    return [ask(field, value) for value in values]


def _ask_corrie(flights: corrie.Table[Any], field: str, value: str) -> list[tuple[Any, ...]]:
    late = flights.where(**{field: value}, dep_delay__gt=0).order_by("-dep_delay", "id")[:20]
    return [(it.id, it.origin, it.dep_delay) for it in late]


def _sqlite(flights: pa.Table) -> Ask:
    database = sqlite3.connect(":memory:")
    flights = flights.set_column(19, "time_hour", flights["time_hour"].cast(pa.int64()))
    others = flights.schema.names[1:]
    database.execute(f"CREATE TABLE flight (id INTEGER PRIMARY KEY, {', '.join(others)})")
    rows = zip(*flights.to_pydict().values(), strict=True)
    database.executemany(f"INSERT INTO flight VALUES (?{', ?' * len(others)})", rows)
    for field in _FIELDS:
        database.execute(f"CREATE INDEX by_{field} ON flight ({field})")
    database.execute("ANALYZE")
    query = (
        "SELECT id, origin, dep_delay FROM flight WHERE {} = ? AND dep_delay > 0 "
        "ORDER BY dep_delay DESC, id LIMIT 20"
    )
    return lambda field, value: database.execute(query.format(field), [value]).fetchall()


def _polars(flights: pa.Table) -> Ask:
    os.environ["POLARS_MAX_THREADS"] = "1"
    import polars as pl

    assert pl.thread_pool_size() == 1
    frame = pl.DataFrame(flights).rechunk().lazy()

    def ask(field: str, value: str) -> list[tuple[Any, ...]]:
        late = frame.filter(pl.col(field) == value, pl.col("dep_delay") > 0)
        first = late.sort("dep_delay", "id", descending=[True, False]).head(20)
        return first.select("id", "origin", "dep_delay").collect().rows()

    return ask
