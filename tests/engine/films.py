from dataclasses import dataclass, field
from datetime import date

import corrie
from tests.producer.movies import Actor


@corrie.record(key="id")
@dataclass
class Film:
    id: int
    title: str = ""
    year: int | None = 2000
    rating: float = 5.0
    cast: list[Actor] = field(default_factory=list)
    genres: frozenset[str] = frozenset()
    weeks: dict[str, int] = field(default_factory=dict)
    opened: date | None = None


ADA, BOB, CY = Actor(1, "Ada"), Actor(2, "Bob"), Actor(3, "Ada")

FILMS = [
    Film(
        1, "Star Wars", 1977, 8.5, [ADA, BOB, CY], frozenset({"war"}), {"fr": 3}, date(1977, 5, 25)
    ),
    Film(
        2, "STRASSE der Sterne", 1990, -0.0, [BOB], frozenset({"war", "road"}), {"fr": 4, "de": 3}
    ),
    Film(3, "Straße", 1999, float("nan"), [ADA, ADA], opened=date(1999, 1, 2)),
    Film(4, "Lone Star", 2000, -1.5, opened=date(1969, 12, 31)),
    Film(5, "Star", None, 0.0),
]


def ids(records):
    return [record.id for record in records]
