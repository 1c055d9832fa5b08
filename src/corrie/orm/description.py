"""Models and their relations, in terms of tables and columns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from typing import Any, NamedTuple, TypeAlias

from corrie.errors import NotFoundError

Convert: TypeAlias = Callable[[Any], Any]


class Json:
    """The `Column.holds` of a JSON column."""


@dataclass(frozen=True)
class Column:
    table: str
    """As in the database's catalog, perhaps with a schema and a dot before it."""
    name: str
    holds: type = field(compare=False)
    """The class of its values in a dataset."""
    origin: Any = field(compare=False, repr=False)
    """The ORM's own object for it."""

    @property
    def type_name(self) -> str:
        return type_name_of(self.table)


def type_name_of(table: str) -> str:
    """The schema stays in the name, since two schemas may have tables of one name."""
    return table.replace(".", "_")


class Link(NamedTuple):
    """Leads from a row to the rows whose `remote` columns equal its `local` ones."""

    local: tuple[Column, ...]
    remote: tuple[Column, ...]


class Field(NamedTuple):
    name: str
    column: Column
    read: Convert | None = None
    """From a stored value, which may be None, to the model's."""
    prepare: Convert | None = None
    """From a value that is looked up, and is not None, to the stored one."""
    aliases: tuple[str, ...] = ()
    """Other names for it in settings and lookups, such as `brand` for `brand_id`."""


class Order(NamedTuple):
    via: tuple[str, ...]
    """The relations that lead to the record with the column."""
    column: Column
    is_descending: bool
    has_nulls_first: bool


class Relation(NamedTuple):
    name: str
    target: type
    links: tuple[Link, ...]
    """One, or for many-to-many two: to the through table, and on from it."""
    collect: Callable[[list[Any]], Any] | None = None
    """Makes the collection. Without it, the relation leads to one record."""
    order: tuple[Order, ...] = ()
    through_key: tuple[Column, ...] = ()
    absent: type[Exception] | None = None
    """Raised, in place of giving None, if the one record is not in the dataset."""


class KeylessThrough(NamedTuple):
    """A many-to-many relation that cannot be replicated, as its table has no primary key."""

    relation: str
    target: type
    table: str
    columns: tuple[str, ...]
    """Those that would make a key."""


@dataclass(frozen=True)
class Model:
    cls: type
    label: str
    concrete: type
    """The class that must be listed for this one to be read. It differs for a proxy."""
    table: str
    key: tuple[Field, ...]
    fields: tuple[Field, ...]
    relations: tuple[Relation, ...]
    table_keys: Mapping[str, tuple[Column, ...]]
    """The primary key of its own table, and of each that it inherits."""
    parents: tuple[Link, ...] = ()
    """From each of those tables to the one that it extends."""
    order: tuple[Order, ...] = ()
    discriminator: Column | None = None
    variants: Mapping[Any, type] = field(default_factory=dict)
    """The class for each value of the discriminator that this model or a subclass has."""
    is_subclass: bool = False
    """Whether rows with any other value of the discriminator are not its own."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """What the class of its records has in place of the model's own attributes."""
    unreadable: Mapping[str, str] = field(default_factory=dict)
    """Attributes that records cannot have, with the reason."""
    keyless: tuple[KeylessThrough, ...] = ()
    absent: type[Exception] = NotFoundError

    def field_named(self, name: object) -> Field | None:
        return next((it for it in self.fields if name == it.name or name in it.aliases), None)

    @property
    def field_names(self) -> list[str]:
        return [name for it in self.fields for name in (it.name, *it.aliases)]


def unless_none(convert: Convert) -> Convert:
    return lambda value: None if value is None else convert(value)


def time_of_day(length: timedelta) -> time:
    """MySQL's TIME is a length of time, which an ORM takes for a time of day."""
    return (datetime.min + length % timedelta(days=1)).time()


def since_midnight(clock: time) -> timedelta:
    return datetime.combine(datetime.min, clock, None) - datetime.min


def for_each(convert: Convert | None) -> Convert:
    """Reads an array as a list."""
    return unless_none(list if convert is None else lambda values: list(map(convert, values)))


def in_turn(*converts: Convert | None) -> Convert | None:
    steps = [it for it in converts if it is not None]
    if len(steps) < 2:
        return steps[0] if steps else None

    def convert(value: Any) -> Any:
        for step in steps:
            value = step(value)
        return value

    return convert
