"""What the stored fixtures were written from. Add to this, but change nothing that is here."""

import json
import struct
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from uuid import UUID

import corrie

Genre = Enum("Genre", "DRAMA COMEDY")


@corrie.record(key="id")
@dataclass(frozen=True)
class Actor:
    id: int
    name: str


@corrie.record(key="id", shards=2)
@dataclass
class Movie:
    id: int
    title: corrie.Inline[str]
    year: corrie.Int32
    rating: float | None
    share: corrie.Float32
    is_short: bool
    poster: bytes
    seen: datetime
    released: date
    length: timedelta
    price: Decimal
    uuid: UUID
    genre: Genre
    cast: list[Actor]
    tags: frozenset[str]
    votes: dict[str, int]


def movie(n):
    return Movie(
        *(n, f"Tide {n} é😀", 1990 + n, n / 4 if n % 3 else None, n / 8, n % 2 == 0, bytes(n)),
        datetime(2024, 3, 1, n, tzinfo=timezone(timedelta(hours=n - 5))),
        *(date(1990, 1, 1 + n), timedelta(minutes=n, microseconds=1), Decimal(f"{n}.50")),
        *(UUID(int=n << 120 | n), Genre(1 + n % 2)),
        [Actor(it, f"Actor {it}") for it in range(n % 4)],
        frozenset(f"tag {it}" for it in range(n % 3)),
        {f"site {it}": -(it << 40) for it in range(n % 3)},
    )


VERSIONS = [
    [movie(n) for n in range(12)],
    [movie(n) for n in range(3, 16)],
    [replace(movie(3), title="Changed"), *map(movie, range(4, 16))],
]


class Squares:
    def __init__(self, total=0.0):
        self.total = total

    def add(self, value):
        self.total += value * value

    def merge(self, other):
        self.total += other.total

    def result(self):
        return self.total

    def to_bytes(self):
        return struct.pack("<d", self.total)

    @classmethod
    def from_bytes(cls, data):
        return cls(*struct.unpack("<d", data))


ROLLUPS = """
[rollups.Call]
by = ["service", "is_mobile"]
time = "time"
every = ["1m", "1h"]
last = ["2m"]
functions = { squares = "tests.stored.samples:Squares" }

[rollups.Call.measures]
calls = "count()"
slow = "count(where=ms > 900)"
share = "slow / calls"
total = "sum(ms)"
weight = "sum(ms / 4)"
least = "min(ms)"
most = "max(ms)"
average = "mean(ms)"
opener = "first(user)"
closer = "last(user)"
p90 = "percentile(ms, 90)"
users = "distinct(user)"
bins = "histogram(ms, [10, 100])"
slowest = "top(ms, 2, user)"
squared = "squares(ms)"

[rollups.Total]
measures = { calls = "count()", users = "distinct(user)" }

[records.Slow]
fields = ["service", "ms"]
where = "ms > 990"
time = "time"
"""


def calls(start, end):
    """JSON Lines. Any stretch of them falls into the same two minutes."""
    noon = datetime(2024, 3, 1, 12, tzinfo=UTC).timestamp()
    return "".join(
        json.dumps(
            {
                "service": "shop" if n % 50 else "search",
                "is_mobile": n % 7 == 0,
                "time": int(1000 * noon) + n * 7919 % 120_000,
                "ms": n * 31 % 1000 if n != 5 else "a reject",
                "user": f"user {n}",
            }
        )
        + "\n"
        for n in range(start, end)
    )
