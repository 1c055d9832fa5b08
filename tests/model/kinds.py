"""Random field types, each with a strategy for its values and a form in which to compare them.

A drawn value has only an id wherever it holds an actor. `make` puts in the actor as it is
now, which is how the model gives one key one record.
"""

import enum
import itertools
from collections.abc import Callable
from dataclasses import dataclass, make_dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any
from uuid import UUID

from hypothesis import strategies as st

import corrie

Colour = enum.Enum("Colour", "RED GREEN BLUE")

ACTOR_IDS = range(5)


@dataclass(frozen=True)
class Kind:
    annotation: Any
    values: st.SearchStrategy
    make: Callable = lambda value, actors: value
    """From a drawn value to what is published. `actors(id)` gives an actor."""
    exact: Callable = repr
    """From an object or a view to plain data that is equal only if every bit is."""


def _integers(bits):
    largest = 2 ** (bits - 1) - 1
    return (
        st.integers(-2, 2) | st.sampled_from([largest, -largest]) | st.integers(-largest, largest)
    )


def _scalars(*, allow_nan):
    zones = st.sampled_from([None, UTC, timezone(timedelta(hours=-3, minutes=-30))])
    moments = st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1), timezones=zones)
    texts = st.sampled_from(["", "a", "b", "\0é\u4e2d\U0001f600", "\udc00"]) | st.text(max_size=9)
    return [
        Kind(int, _integers(64)),
        Kind(corrie.Int32, _integers(32)),
        Kind(float, st.floats(allow_nan=allow_nan)),
        Kind(corrie.Float32, st.floats(allow_nan=allow_nan, width=32)),
        Kind(bool, st.booleans()),
        Kind(str, texts),
        Kind(corrie.Inline[str], texts),
        Kind(bytes, st.binary(max_size=9)),
        Kind(Colour, st.sampled_from(Colour)),
        Kind(date, st.dates()),
        Kind(datetime, moments, exact=datetime.isoformat),
        Kind(timedelta, st.timedeltas()),
        Kind(Decimal, st.decimals(-99, 99, places=2)),
        Kind(UUID, st.uuids()),
    ]


def optional(kind):
    return Kind(
        kind.annotation | None,
        st.none() | kind.values,
        lambda value, actors: None if value is None else kind.make(value, actors),
        lambda value: None if value is None else kind.exact(value),
    )


def sequence(kind):
    return Kind(
        tuple[kind.annotation, ...],
        st.lists(kind.values, max_size=4),
        lambda values, actors: tuple(kind.make(value, actors) for value in values),
        lambda values: [kind.exact(value) for value in values],
    )


def unordered(kind):
    return Kind(
        frozenset[kind.annotation],
        st.lists(kind.values, max_size=5),
        lambda values, actors: frozenset(kind.make(value, actors) for value in values),
        lambda values: sorted(repr(kind.exact(value)) for value in values),
    )


def mapping(key, value):
    return Kind(
        dict[key.annotation, value.annotation],
        st.lists(st.tuples(key.values, value.values), max_size=4),
        lambda pairs, actors: {key.make(k, actors): value.make(v, actors) for k, v in pairs},
        lambda found: sorted(repr((key.exact(k), value.exact(v))) for k, v in found.items()),
    )


def struct(name, fields, **options):
    """A frozen dataclass, whose drawn values are dicts. A field that is not drawn is None."""
    annotations = [(field, kind.annotation) for field, kind in fields.items()]
    cls = corrie.record(make_dataclass(name, annotations, frozen=True), **options)
    return Kind(
        cls,
        st.fixed_dictionaries({field: kind.values for field, kind in fields.items()}),
        lambda value, actors: cls(*(kind.make(value.get(f), actors) for f, kind in fields.items())),
        lambda found: {field: kind.exact(getattr(found, field)) for field, kind in fields.items()},
    )


def holder_of(actor):
    """The kind of a field that holds an actor. Its drawn value is the actor's id."""
    return Kind(
        actor.annotation, st.sampled_from(ACTOR_IDS), lambda n, actors: actors(n), actor.exact
    )


class Kinds:
    """Draws kinds, giving each struct a name of its own."""

    def __init__(self, draw):
        self.draw = draw
        self.numbers = itertools.count()

    def fields(self, held, depth, *, hashed):
        count = self.draw(st.integers(1, 3))
        return {f"f{n}": self.field(held, depth, hashed=hashed) for n in range(count)}

    def field(self, held, depth, *, hashed):
        kind = self.kind(held, depth, hashed=hashed)
        return optional(kind) if self.draw(st.booleans()) else kind

    def kind(self, held, depth, *, hashed):
        """A `hashed` kind has hashable values, without NaN, which Python's sets would repeat."""
        forms = ["scalar", *(["actor"] if held else [])]
        if depth:
            forms += ["list", "set", "struct", *([] if hashed else ["map"])]
        form = self.draw(st.sampled_from(forms))
        if form == "scalar":
            return self.draw(st.sampled_from(_scalars(allow_nan=not hashed)))
        if form == "actor":
            return held
        if form == "struct":
            return struct(f"Part{next(self.numbers)}", self.fields(held, depth - 1, hashed=hashed))
        inner = self.kind(held, depth - 1, hashed=hashed or form != "list")
        if form == "map":
            return mapping(inner, self.kind(held, depth - 1, hashed=False))
        return sequence(inner) if form == "list" else unordered(inner)


@dataclass(frozen=True)
class Key:
    """A primary key, with a different value for each number."""

    parts: dict[str, tuple[Any, Callable]]

    def kinds(self):
        return {name: Kind(annotation, st.none()) for name, (annotation, _) in self.parts.items()}

    def fields(self, number):
        return {name: value(number) for name, (_, value) in self.parts.items()}

    def value(self, number):
        values = tuple(self.fields(number).values())
        return values if len(values) > 1 else values[0]


KEYS = [
    Key({"id": (int, lambda n: (-1) ** n * n**6)}),
    Key({"id": (str, lambda n: "é" * (n % 3) + str(n))}),
    Key({"id": (UUID, lambda n: UUID(int=n << 62 | 1))}),
    Key(
        {"id": (corrie.Inline[str], lambda n: "x" * (n % 2)), "n": (corrie.Int32, lambda n: n // 2)}
    ),
]
