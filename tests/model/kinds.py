"""The types that a field can have, each with a strategy for its values.

A kind is only a description. `hint` makes an annotation of it, and `make` a value from a drawn one.
A drawn value stays valid when its kind is widened, and `make` then gives the converted value.

A drawn value has only an id wherever it holds an actor. `make` puts in the actor as it is
now, which is how the model gives one key one record.
"""

import enum
from collections.abc import Callable
from dataclasses import dataclass, make_dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import reduce
from ipaddress import IPv4Address
from operator import or_
from pathlib import PurePosixPath
from typing import Any, NamedTuple, NotRequired, Optional
from uuid import UUID

import attrs
import msgspec
import pydantic
from hypothesis import strategies as st
from typing_extensions import TypedDict

import corrie
from corrie.engine.views.containers import ListView, MapView, SetView
from corrie.engine.views.records import shape_of_view
from corrie.schema.classes import shape_of

Colour = enum.Enum("Colour", "RED GREEN BLUE")

ACTOR_IDS = range(5)
FLAVOURS = ("dataclass", "attrs", "msgspec", "pydantic", "NamedTuple", "TypedDict")

_VALUES = {type(None), bool, int, float, str, bytes, Colour, date, timedelta, Decimal, UUID}
_VALUES |= {PurePosixPath, IPv4Address}


def exact(value):
    """From an object or a view to plain data that is equal only if every bit and type is."""
    cls = type(value)
    if cls in _VALUES:
        return repr(value)
    if cls in (datetime, time):
        return value.isoformat()
    if cls in (dict, MapView):
        return "map", sorted(repr((exact(key), exact(item))) for key, item in value.items())
    if cls in (frozenset, SetView):
        return "set", sorted(repr(exact(member)) for member in value)
    if cls in (list, tuple, ListView):
        container = shape_of_view(value).container if cls is ListView else cls
        return container.__name__, [exact(member) for member in value]
    shape = shape_of(value.__class__)
    return shape.name, {it.name: exact(getattr(value, it.attribute)) for it in shape.members}


@dataclass(frozen=True)
class Scope:
    """What the kinds of one model stand for."""

    classes: dict
    actor: Any = None
    make_actor: Callable | None = None


@dataclass(frozen=True, eq=False)
class Plain:
    name: str
    annotation: Any
    strategy: st.SearchStrategy
    convert: Callable = lambda value: value

    def __repr__(self):
        return self.name

    def hint(self, scope):
        return self.annotation

    def values(self):
        return self.strategy

    def make(self, drawn, scope):
        return self.convert(drawn)


def plain_kinds(*, hashed, portable):
    """`hashed` kinds have no NaN, which sets would repeat. `portable` ones fit Arrow exactly."""

    def integers(bits):
        largest = 2 ** (bits - 1) - 1
        edges = st.sampled_from([largest, -largest])
        return st.integers(-2, 5) | edges | st.integers(-largest, largest)

    def floats(width):
        return st.just(5.0) | st.floats(allow_nan=not hashed, width=width)

    def or_rarely(usual, *rare):
        return st.integers(0, 9).flatmap(lambda n: st.sampled_from(rare) if n == 9 else usual)

    def objects_of(values):
        """Their keys are sorted. Another order is a change to corrie, and none to `exact`."""
        return st.dictionaries(texts, values, max_size=2).map(lambda it: dict(sorted(it.items())))

    offset = timezone(timedelta(hours=-3, minutes=-30))
    zones = st.sampled_from([UTC] if portable else [None, UTC, offset])
    odd = [] if portable else ["\udc00"]
    texts = st.sampled_from(["", "a", "5", "\0é\u4e2d\U0001f600", *odd]) | st.text(max_size=9)
    longest = timedelta(10**6) if portable else timedelta.max - timedelta(1)
    moments = st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1), timezones=zones)
    cents = st.integers(-9999, 9999).map(lambda n: Decimal(n).scaleb(-2))
    kinds = [
        Plain("int", int, or_rarely(integers(64), 2**64 - 1, -(2**63))),
        Plain("Int32", corrie.Int32, or_rarely(integers(32), -(2**31))),
        Plain("float", float, floats(64), float),
        Plain("Float32", corrie.Float32, floats(32)),
        Plain("bool", bool, st.booleans()),
        Plain("str", str, texts),
        Plain("Inline", corrie.Inline[str], texts),
        Plain("bytes", bytes, st.binary(max_size=9)),
        Plain("Colour", Colour, st.sampled_from(Colour)),
        Plain("date", date, st.dates()),
        Plain(
            "datetime",
            datetime,
            moments,
        ),
        Plain("time", time, st.times(timezones=zones | st.none())),
        Plain("timedelta", timedelta, st.timedeltas(-longest, longest)),
        Plain(
            "Decimal",
            Decimal,
            cents,
            Decimal,
        ),
        Plain("UUID", UUID, st.uuids()),
        Plain("Path", PurePosixPath, st.sampled_from(["/a/b", "a", "5"]), PurePosixPath),
        Plain("address", IPv4Address, st.integers(0, 2**32 - 1), IPv4Address),
    ]
    if not hashed:
        leaves = st.sampled_from([None, True, 5, 5.0, "5", -0.0, 10**30]) | texts
        members = leaves | st.lists(leaves, max_size=2) | objects_of(leaves)
        objects = objects_of(members)
        kinds += [Plain("Any", Any, members | objects), Plain("object", dict[str, Any], objects)]
    return {kind.name: kind for kind in kinds}


@dataclass(frozen=True)
class Maybe:
    kind: Any

    def hint(self, scope):
        return Optional[self.kind.hint(scope)]  # noqa: UP045

    def values(self):
        return st.none() | self.kind.values()

    def make(self, drawn, scope):
        return None if drawn is None else self.kind.make(drawn, scope)


@dataclass(frozen=True)
class Many:
    container: type
    kind: Any

    def hint(self, scope):
        member = self.kind.hint(scope)
        return tuple[member, ...] if self.container is tuple else self.container[member]

    def values(self):
        return st.lists(self.kind.values(), max_size=4)

    def make(self, drawn, scope):
        return self.container(self.kind.make(member, scope) for member in drawn)


@dataclass(frozen=True)
class Map:
    key: Any
    kind: Any

    def hint(self, scope):
        return dict[self.key.hint(scope), self.kind.hint(scope)]

    def values(self):
        return st.lists(st.tuples(self.key.values(), self.kind.values()), max_size=3)

    def make(self, drawn, scope):
        return {self.key.make(key, scope): self.kind.make(item, scope) for key, item in drawn}


@dataclass(frozen=True)
class Tuple:
    kinds: tuple

    def hint(self, scope):
        return tuple[*(kind.hint(scope) for kind in self.kinds)]

    def values(self):
        return st.tuples(*(kind.values() for kind in self.kinds))

    def make(self, drawn, scope):
        return tuple(kind.make(item, scope) for kind, item in zip(self.kinds, drawn, strict=True))


class Chosen(NamedTuple):
    option: int
    drawn: Any


@dataclass(frozen=True)
class OneOf:
    kinds: tuple
    """A value that was drawn before the field became a union is of the first."""

    def hint(self, scope):
        return reduce(or_, (kind.hint(scope) for kind in self.kinds))

    def values(self):
        return st.one_of(
            st.builds(Chosen, st.just(n), kind.values()) for n, kind in enumerate(self.kinds)
        )

    def make(self, drawn, scope):
        option, drawn = drawn if isinstance(drawn, Chosen) else (0, drawn)
        return self.kinds[option].make(drawn, scope)


@dataclass(frozen=True)
class Struct:
    """Its drawn values are dicts. A field that is not drawn is None."""

    name: str
    fields: tuple
    """Pairs of a name and a kind."""
    flavour: str = "dataclass"
    key: tuple = ()
    shards: int | None = None
    is_tree: bool = False
    """Whether it also has `children` of its own type."""
    optional: str | None = None
    """A key that a TypedDict may lack."""
    subclass: tuple = ()
    """The further fields of a subclass, which some values are of."""

    def with_fields(self, fields):
        return replace(self, fields=tuple(fields.items()))

    def hint(self, scope):
        return self._classes(scope)[0]

    def values(self, depth=2):
        fields = {name: kind.values() for name, kind in self.fields}
        if self.is_tree:
            children = st.lists(self.values(depth - 1), max_size=2) if depth else st.just([])
            fields["children"] = children
        more = st.fixed_dictionaries({name: kind.values() for name, kind in self.subclass})
        optional = {"subclass": more} if self.subclass else {}
        if self.optional:
            optional["omits"] = st.just(True)
        return st.fixed_dictionaries(fields, optional=optional)

    def make(self, drawn, scope):
        cls, subclass = self._classes(scope)
        values = {name: kind.make(drawn.get(name), scope) for name, kind in self.fields}
        if self.is_tree:
            values["children"] = tuple(self.make(child, scope) for child in drawn["children"])
        if more := drawn.get("subclass"):
            cls = subclass
            values |= {name: kind.make(more[name], scope) for name, kind in self.subclass}
        if drawn.get("omits"):
            del values[self.optional]
        return getattr(cls, "model_construct", cls)(**values)

    def _classes(self, scope):
        if self.name not in scope.classes:
            hints = {name: kind.hint(scope) for name, kind in self.fields}
            if self.optional:
                hints[self.optional] = NotRequired[hints[self.optional]]
            if self.is_tree:
                hints["children"] = tuple[self.name, ...]
            cls = new_class(self.flavour, self.name, hints)
            cls = corrie.record(cls, key=self.key, shards=self.shards) if self.key else cls
            more = {name: kind.hint(scope) for name, kind in self.subclass}
            subclass = new_class(self.flavour, f"Sub{self.name}", more, cls) if more else None
            scope.classes[self.name] = cls, subclass
        return scope.classes[self.name]


def new_class(flavour, name, hints, base=None):
    bases = (base,) if base else ()
    match flavour:
        case "dataclass":
            return make_dataclass(name, hints.items(), bases=bases, frozen=True)
        case "attrs":
            fields = {field: attrs.field(type=hint) for field, hint in hints.items()}
            return attrs.make_class(name, fields, bases=bases or (object,), frozen=True)
        case "msgspec":
            return msgspec.defstruct(name, list(hints.items()), bases=bases or None, frozen=True)
        case "pydantic":
            fields = {field: (hint, ...) for field, hint in hints.items()}
            return pydantic.create_model(name, __base__=base or _Unvalidated, **fields)
        case "NamedTuple":
            return NamedTuple(name, hints.items())
    return TypedDict(name, hints)


class _Unvalidated(pydantic.BaseModel, frozen=True, defer_build=True, arbitrary_types_allowed=True):
    pass


@dataclass(frozen=True)
class HeldActor:
    """Its drawn value is the actor's id."""

    def hint(self, scope):
        return scope.actor.hint(scope)

    def values(self):
        return st.sampled_from(ACTOR_IDS)

    def make(self, drawn, scope):
        return scope.make_actor(drawn)


@dataclass(frozen=True)
class Mentors:
    """The actors within an actor."""

    def hint(self, scope):
        return tuple["Actor", ...]  # noqa: F821

    def values(self):
        return st.lists(st.sampled_from(ACTOR_IDS), max_size=2)

    def make(self, drawn, scope):
        return tuple(map(scope.make_actor, drawn))
