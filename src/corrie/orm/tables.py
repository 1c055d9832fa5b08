"""A model's table and its indexes. They hold no state: each lookup asks for the current one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from corrie.engine.base.refusal import shown
from corrie.engine.base.suggestions import nearest
from corrie.errors import DataError, FieldError, UsageError
from corrie.orm.description import Field, type_name_of
from corrie.orm.reader import Reader, Readers
from corrie.orm.rows import Search, Tables, table_in

T = TypeVar("T")


class Source(Protocol):
    @property
    def readers(self) -> Readers: ...
    def state(self) -> Tables: ...


class ModelTable(Mapping[Any, T]):
    """A model's records by primary key. A composite key is a tuple."""

    def __init__(self, source: Source, cls: type[T]) -> None:
        self._source, self._cls = source, cls

    def __getitem__(self, key: Any) -> T:
        source = self._source
        reader = source.readers[self._cls]
        record: T | None = _find(reader, source.state(), key)
        if record is None:
            raise reader.model.absent(f"{reader.model.label} has no key {shown(key)}")
        return record

    def get(self, key: Any, default: Any = None) -> Any:
        record = _find(self._source.readers[self._cls], self._source.state(), key)
        return default if record is None else record

    def get_many(self, keys: Iterable[Any]) -> list[T | None]:
        reader, state = self._source.readers[self._cls], self._source.state()
        return [_find(reader, state, key) for key in keys]

    def __contains__(self, key: object) -> bool:
        return self.get(key) is not None

    def __len__(self) -> int:
        reader = self._source.readers[self._cls]
        if not reader.has_every_row:
            return len(self.values())
        return len(table_in(self._source.state(), type_name_of(reader.model.table)))

    def __iter__(self) -> Iterator[Any]:
        return (key for key, _ in self.items())

    def values(self) -> list[T]:  # type: ignore[override]
        reader, state = self._source.readers[self._cls], self._source.state()
        rows = table_in(state, type_name_of(reader.model.table)).records()
        return reader.records(rows, state, reader.model.table)  # type: ignore[return-value]

    def items(self) -> list[tuple[Any, T]]:  # type: ignore[override]
        records: list[Any] = self.values()
        return [(it._corrie_key(it), it) for it in records]

    def all(self) -> list[T]:
        """Every record, in the model's order."""
        records: list[Any] = self.values()
        return self._source.readers[self._cls].in_order(records)  # type: ignore[return-value]

    def by(self, *fields: str, unique: bool = False) -> ValueIndex:
        return ValueIndex(self._source, self._cls, fields, unique)

    def by_range(self, field: str) -> RangeIndex:
        return RangeIndex(self._source, self._cls, [field])

    def by_prefix(self, field: str, *, words: bool = False, fold: bool = True) -> PrefixIndex:
        return PrefixIndex(self._source, self._cls, field, words, fold)

    def __repr__(self) -> str:
        return f"<table of {self._cls.__name__}>"


class _Index:
    __iter__ = None

    def __init__(self, source: Source, cls: type, names: Sequence[str]) -> None:
        self._source, self._cls, self._names = source, cls, names
        self._opened: tuple[Reader, list[Field], Search] | None = None

    def _open(self) -> tuple[Reader, list[Field], Search]:
        """At the first lookup, since a module may make its indexes before the models are ready."""
        readers = self._source.readers
        reader = readers[self._cls]
        if self._opened is None or self._opened[0] is not reader:
            model = reader.model
            fields = []
            for name in self._names:
                if (field := model.field_named(name)) is None:
                    hint = nearest(str(name), model.field_names)
                    raise FieldError(f"{model.label} has no field {name!r}{hint}")
                if reason := readers.selection.why_lacking(field.column):
                    raise FieldError(f"{model.label} cannot be searched by {name}: {reason}")
                fields.append(field)
            if len({it.column.table for it in fields}) != 1:
                raise UsageError(f"by() takes one or more fields of one table of {model.label}")
            self._opened = reader, fields, Search([it.column for it in fields])
        return self._opened

    def __repr__(self) -> str:
        return f"<index of {self._cls.__name__} by {', '.join(self._names)}>"


class ValueIndex(_Index):
    """`index[value]` gives the records that match, in the model's order, or the unique one."""

    def __init__(self, source: Source, cls: type, names: Sequence[str], is_unique: bool) -> None:
        super().__init__(source, cls, names)
        self._is_unique = is_unique

    def __getitem__(self, value: Any) -> Any:
        found = self.get(value)
        if found is None and self._is_unique:
            model = self._open()[0].model
            raise model.absent(f"no {model.label} has {', '.join(self._names)} {shown(value)}")
        return [] if found is None else found

    def __contains__(self, value: object) -> bool:
        return self.get(value) is not None

    def get(self, value: Any, default: Any = None) -> Any:
        reader, fields, search = self._open()
        state = self._source.state()
        try:
            stored = _prepared(fields, value)
        except ValueError:
            return default
        records = reader.records(
            search.all(state, search.fitted(state, stored)), state, search.table
        )
        if not records:
            return default
        if not self._is_unique:
            return reader.in_order(records)
        if len(records) > 1:
            raise DataError(f"{self!r} is not unique: {len(records)} have {shown(value)}")
        return records[0]


class RangeIndex(_Index):
    """`index[low:high]` gives the records from `low` up to but not including `high`, in order."""

    def __getitem__(self, bounds: Any) -> list[Any]:
        reader, fields, search = self._open()
        if isinstance(bounds, slice):
            low, high = (_prepared(fields, it) for it in (bounds.start, bounds.stop))
            bounds = slice(low, high, bounds.step)
        else:
            bounds = _prepared(fields, bounds)
        state = self._source.state()
        return reader.records(search.index(state, "by_range")[bounds], state, search.table)


class PrefixIndex(_Index):
    """`index[text]` gives the records whose value starts with the text, in order."""

    def __init__(self, source: Source, cls: type, name: str, words: bool, fold: bool) -> None:
        super().__init__(source, cls, [name])
        self._options = {"words": words, "fold": fold}

    def __getitem__(self, prefix: str) -> list[Any]:
        reader, _, search = self._open()
        state = self._source.state()
        rows = search.index(state, "by_prefix", **self._options)[prefix]
        return reader.records(rows, state, search.table)


def _find(reader: Reader, state: Tables, key: Any) -> Any:
    search = reader.key_search
    row = search.one(state, key) if reader.takes_stored_keys else None
    if row is None:
        try:
            stored = _prepared(reader.model.key, key)
        except ValueError:
            return None
        if (row := search.one(state, search.fitted(state, stored))) is None:
            return None
    return reader.record(row, state, search.table)


def _prepared(fields: Sequence[Field], value: Any) -> Any:
    """Raises `ValueError` for what those fields cannot hold."""
    if len(fields) > 1:
        if not isinstance(value, tuple | list) or len(value) != len(fields):
            names = ", ".join(it.name for it in fields)
            raise UsageError(f"{shown(value)} is not a tuple of ({names})")
        return tuple(_prepared([field], it) for field, it in zip(fields, value, strict=True))
    field = fields[0]
    if value is None or field.prepare is None:
        return value
    try:
        return field.prepare(value)
    except Exception as error:  # Each ORM and custom field has errors of its own.
        raise UsageError(f"{field.name} cannot be compared with {shown(value)}") from error
