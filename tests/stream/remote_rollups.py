"""Rollups with every kind of measure, and events for them, some of which are bad."""

import json
import math
import random
import struct

import pyarrow as pa

from corrie.stream import Records, Rollup
from tests.stream.places import MINUTE, T0


class Span:
    """A user's measure, in a module that other processes can import. It refuses 13."""

    def __init__(self, least=math.inf, most=-math.inf):
        self.least, self.most = least, most

    def add(self, value):
        if value == 13:
            raise ValueError("unlucky")
        self.merge(Span(value, value))

    def merge(self, other):
        self.least, self.most = min(self.least, other.least), max(self.most, other.most)

    def result(self):
        return float(self.most - self.least)

    def to_bytes(self):
        return struct.pack("<dd", self.least, self.most)

    @classmethod
    def from_bytes(cls, data):
        return cls(*struct.unpack("<dd", data))


MEASURES = {
    "n": "count()",
    "flagged": "count(where=flag)",
    "share": "flagged / n",
    "total": "sum(x)",
    "quarters": "sum(x / 4)",
    "average": "mean(x)",
    "least": "min(x)",
    "latest": "max(t)",
    "opening": "first(note)",
    "closing": "last(x)",
    "p99": "percentile(x, 99)",
    "users": "distinct(u)",
    "bins": "histogram(x, [0, 50])",
    "worst": "top(x, 3, note)",
    "span": "span(x)",
    "nothing": "max(absent)",
}
ROLLUPS = [
    Rollup(
        "R",
        by=["k", "flag"],
        time="t",
        every=["1m", "1h"],
        last=["5m"],
        keep={"1m": "20m"},
        measures=MEASURES,
        functions={"span": Span},
    ),
    Rollup("All", measures={"n": "count()", "users": "distinct(u)"}),
    Records("Large", fields=["k", "x", "note", "flag"], where="x > 1990", time="t"),
]
TABLES = ["R_1m", "R_1h", "R_last_5m", "All", "Large"]


def events(count):
    """Every 500th has no key."""
    pick = random.Random(1)
    keys = ["", "é", "a key that is longer than a word", "12345678"]
    rows = [
        {
            "k": None if i % 500 == 7 else pick.choice(keys),
            "flag": pick.random() < 0.3,
            "t": T0 + pick.randrange(30 * MINUTE),
            "x": None if i % 11 == 0 else pick.randrange(-100, 2000),
            "u": pick.randrange(5000),
            "note": pick.choice([None, "ünï", f"note {i}"]),
        }
        for i in range(count)
    ]
    return pa.Table.from_pylist(rows)


def outcome(place):
    """All that the database says of the events, stored states included."""
    tables = {
        name: sorted(repr({**row, "_save": 0}) for row in place.query(f"SELECT * FROM [{name}]"))
        for name in TABLES
    }
    rejects = sorted(map(repr, place.query("SELECT reason, event FROM corrie_rejects")))
    described = place.query("SELECT * FROM corrie_tables")
    catalog = {row["name"]: json.loads(row["description"]) for row in described}
    return {**tables, "rejects": rejects, "catalog": catalog}
