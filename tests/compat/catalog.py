"""The classes and the data of Catalog.java."""

from dataclasses import dataclass
from datetime import date
from enum import Enum
from uuid import UUID

import corrie

Genre = Enum("Genre", "DRAMA COMEDY WESTERN")


@corrie.record(key="id")
@dataclass(frozen=True)
class Actor:
    id: int
    name: str


@corrie.record(key="id")
@dataclass
class Movie:
    id: int
    title: str
    code: corrie.Inline[str] | None
    year: corrie.Int32
    rating: float
    ratio: corrie.Float32
    silent: bool
    poster: bytes
    uuid: UUID
    day: date
    genres: frozenset[Genre]
    cast: list[Actor]
    crew: frozenset[Actor]
    weeks: dict[str, list[corrie.Int32]]


def movies(start, stop, edition):
    """Every fifth movie differs between editions."""
    return [_movie(n, edition if n % 5 == 0 else 0) for n in range(start, stop)]


def _movie(n, e):
    return Movie(
        id=n,
        title=f"Film \U0001f3ac {n}/{e}",
        code=None if n % 3 == 0 else f"c{n}",
        year=1900 + n,
        rating=e - n / 8,
        ratio=n / 4,
        silent=n % 2 == 0,
        poster=bytes(n % 4),
        uuid=UUID(int=(-n % 2**64) << 64 | e),
        day=date(2000 + e, 1 + n % 12, 1 + n % 28),
        genres=frozenset(list(Genre)[: n % 4]),
        cast=[_actor(n + e - i) for i in range(n % 7)],
        crew=frozenset(_actor(3 * i + e) for i in range(n % 11)),
        weeks={f"w{i + e}": [i, n] for i in range(n % 6)},
    )


def _actor(n):
    return Actor(n, f"Zoë {n}")
