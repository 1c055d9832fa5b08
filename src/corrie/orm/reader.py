"""Makes one model's records from a state's rows, and follows their relations in that state.

With inheritance a record has a row in several tables. It holds the row of its model's own table,
and finds the others by the links between them. A row whose parent row was filtered out, or whose
discriminator is another class's, gives no record.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

from corrie.errors import FieldError, NotFoundError, UsageError
from corrie.orm.description import Column, Field, Model, Order, Relation
from corrie.orm.records import Record, record_class, refusing
from corrie.orm.rows import Search, Tables, not_replicated
from corrie.orm.selection import Selection

RowGetter: TypeAlias = Callable[[Any, Tables], Any]
"""Takes a row and its state."""
Sorter: TypeAlias = Callable[[list[Record]], list[Record]]


class Readers(dict[type, "Reader"]):
    """The reader of each class, made when it is first asked for."""

    def __init__(self, selection: Selection, describe: Callable[[type], Model]) -> None:
        self.selection, self._describe = selection, describe

    def __missing__(self, cls: type) -> Reader:
        model = self._describe(cls)
        if model.concrete not in self.selection.classes:
            raise UsageError(f"{model.label} is not replicated; add it to {self.selection.setting}")
        return self.setdefault(cls, Reader(model, self))


class Reader:
    def __init__(self, model: Model, readers: Readers) -> None:
        self.model, self._readers = model, readers
        self.key_search = Search([it.column for it in model.key])
        self.has_every_row = not model.parents and not model.is_subclass
        self.takes_stored_keys = all(it.read is None for it in model.key)
        self._is_plain = not model.parents and model.discriminator is None
        why_lacking = readers.selection.why_lacking
        getters: dict[str, Callable[[Any], Any]] = {}
        stored = []
        for field in model.fields:
            if reason := why_lacking(field.column):
                getters[field.name] = refusing(model, field.name, reason)
            else:
                getters[field.name] = self._field_getter(field)
                stored.append(field.name)
        self._class = record_class(
            model, getters | {it.name: self._lazy_getter(it) for it in model.relations}, stored
        )

    def record(self, row: Any, state: Tables, table: str) -> Record | None:
        """The record that has this row of `table`, which is the model's own or an inherited one."""
        if self._is_plain:
            return self._class(row, state)
        while table != self.model.table:
            get, search = self._children[table]
            row, table = search.one(state, get(row, state)), search.table
            if row is None:
                return None
        if any(get(row, state) is None for get in self._parent_rows):
            return None
        if self.model.discriminator is not None:
            variant = self.model.variants.get(self._discriminate(row, state))
            if variant is None and self.model.is_subclass:
                return None
            for cls in (variant or self.model.cls).__mro__:
                if cls is self.model.cls:
                    break
                if cls in self._readers.selection.classes:
                    return self._readers[cls].record(row, state, table)
        return self._class(row, state)

    def records(self, rows: Iterable[Any], state: Tables, table: str) -> list[Record]:
        if self._is_plain:
            cls = self._class
            return [cls(row, state) for row in rows]
        found = (self.record(row, state, table) for row in rows)
        return [it for it in found if it is not None]

    @cached_property
    def in_order(self) -> Sorter:
        return self._sorter(self.model.order)

    @cached_property
    def _children(self) -> dict[str, tuple[RowGetter, Search]]:
        """For each inherited table, the way to the row that extends one of its rows."""
        return {
            link.remote[0].table: (_joined(map(_own_value, link.remote)), Search(link.local))
            for link in self.model.parents
        }

    @cached_property
    def _parent_rows(self) -> list[RowGetter]:
        return [self._row_getter(link.remote[0].table) for link in self.model.parents]

    @cached_property
    def _discriminate(self) -> RowGetter:
        column = self.model.discriminator
        assert column is not None
        get = self._value(column)
        read = next((it.read for it in self.model.fields if it.column == column), None)
        return get if read is None else lambda row, state: read(get(row, state))

    def _row_getter(self, table: str) -> RowGetter:
        link = next(it for it in self.model.parents if it.remote[0].table == table)
        get, search = _joined(map(self._value, link.local)), Search(link.remote)
        return lambda row, state: search.one(state, get(row, state))

    def _value(self, column: Column) -> RowGetter:
        """From a row of the model's own table to a column's stored value."""
        get = _own_value(column)
        if column.table == self.model.table:
            return get
        get_row = self._row_getter(column.table)

        def get_inherited(row: Any, state: Tables) -> Any:
            parent = get_row(row, state)
            return None if parent is None else get(parent, state)

        return get_inherited

    def _field_getter(self, field: Field) -> Callable[[Record], Any]:
        get, read, name = self._value(field.column), field.read, field.column.name

        def get_plain(record: Record) -> Any:
            """The usual case, in one call."""
            try:
                return getattr(record._corrie_row, name)
            except FieldError:
                return get(record._corrie_row, record._corrie_state)

        if read is None and field.column.table == self.model.table:
            return get_plain
        if read is None:
            return lambda record: get(record._corrie_row, record._corrie_state)
        return lambda record: read(get(record._corrie_row, record._corrie_state))

    def _lazy_getter(self, relation: Relation) -> Callable[[Record], Any]:
        """It puts the real getter in its place, which needs a reader that may need this one."""

        def get_first(record: Record) -> Any:
            get = self._relation_getter(relation)
            setattr(self._class, relation.name, property(get))
            return get(record)

        return get_first

    def _relation_getter(self, relation: Relation) -> Callable[[Record], Any]:
        try:
            target = self._target(relation)
        except UsageError as error:
            return refusing(self.model, relation.name, str(error))
        get = _joined(map(self._value, relation.links[0].local))
        if relation.collect is None and len(relation.links) == 1:
            return self._to_one(relation, target, get)
        first, last = Search(relation.links[0].remote), Search(relation.links[-1].remote)
        onward = _joined(map(_own_value, relation.links[-1].local))
        collect = relation.collect or (lambda records: next(iter(records), None))
        in_order, is_direct = target._sorter(relation.order), len(relation.links) == 1

        def get_many(record: Record) -> Any:
            state = record._corrie_state
            value = get(record._corrie_row, state)
            rows = () if value is None else first.all(state, value)
            if not is_direct:
                keys = dict.fromkeys(onward(row, state) for row in rows)
                found = (last.one(state, key) for key in keys if key is not None)
                rows = [row for row in found if row is not None]
            return collect(in_order(target.records(rows, state, last.table)))

        return get_many

    def _target(self, relation: Relation) -> Reader:
        target = self._readers[relation.target]
        columns = [it for link in relation.links for it in link.local + link.remote]
        if reason := self._readers.selection.why_lacking(*columns):
            raise UsageError(reason)
        return target

    def _to_one(self, relation: Relation, target: Reader, get: RowGetter) -> Callable[[Any], Any]:
        search = Search(relation.links[0].remote)
        find, make, table = search.one, target.record, search.table

        def get_one(record: Record) -> Record | None:
            state = record._corrie_state
            value = get(record._corrie_row, state)
            if value is None:
                return None
            row = find(state, value)
            found = None if row is None else make(row, state, table)
            if found is None and relation.absent is not None:
                raise relation.absent(
                    f"{record!r} has no {relation.name}: the dataset has no such "
                    f'{target.model.label}, or its "where" leaves it out'
                )
            return found

        return get_one

    def _sorter(self, order: Sequence[Order]) -> Sorter:
        """By the terms before the first that the dataset cannot answer, and then by the key."""
        terms = []
        for term in order:
            if (sort_key := self._sort_key(term)) is None:
                break
            terms.append((sort_key, term.is_descending))
        key_columns = [it.column for it in self.model.key]
        terms.append((self._stored_in(key_columns), False))

        def sort(records: list[Record]) -> list[Record]:
            if len(records) > 1:
                for sort_key, is_descending in reversed(terms):
                    records.sort(key=sort_key, reverse=is_descending)
            return records

        return sort

    def _sort_key(self, term: Order) -> Callable[[Any], Any] | None:
        reader = self
        for name in term.via:
            try:
                reader = reader._target(
                    next(it for it in reader.model.relations if it.name == name)
                )
            except UsageError:
                return None
        if self._readers.selection.why_lacking(term.column):
            return None
        get = reader._stored_in([term.column])
        null = (-1 if term.has_nulls_first != term.is_descending else 1, None)

        def sort_key(record: Any) -> tuple[int, Any]:
            try:
                for name in term.via:
                    record = None if record is None else getattr(record, name)
            except NotFoundError:
                return null
            value = None if record is None else get(record)
            return null if value is None else (0, value)

        return sort_key

    def _stored_in(self, columns: Sequence[Column]) -> Callable[[Record], Any]:
        """A subclass's record holds another table's row, so it needs a getter of its own."""
        getters: dict[type, RowGetter] = {}

        def get(record: Record) -> Any:
            if (cls := type(record)) not in getters:
                reader = self._readers[record._corrie_model.cls]
                getters[cls] = _joined(map(reader._value, columns))
            return getters[cls](record._corrie_row, record._corrie_state)

        return get


def _own_value(column: Column) -> RowGetter:
    name = column.name

    def get(row: Any, state: Tables) -> Any:
        try:
            return getattr(row, name)
        except FieldError:
            raise not_replicated(f"{column.table}.{name}") from None

    return get


def _joined(each: Iterable[RowGetter]) -> RowGetter:
    """The one value, or a tuple of several. As in a foreign key, one null makes the whole null."""
    getters = list(each)
    if len(getters) == 1:
        return getters[0]

    def get_all(row: Any, state: Tables) -> tuple[Any, ...] | None:
        values = tuple(get(row, state) for get in getters)
        return None if None in values else values

    return get_all
