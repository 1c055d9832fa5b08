"""A table: the records of one type in one state, as a mapping from their keys."""

from __future__ import annotations

from collections.abc import ItemsView, Iterator, Mapping, Sequence, ValuesView
from typing import Any, TypeVar

from corrie.engine import ordinals
from corrie.engine.compiling import record_reader
from corrie.engine.containers import PairedItems, RecordList
from corrie.engine.dataset import Dataset
from corrie.engine.lookup import Lookup
from corrie.engine.memory import Buffer
from corrie.engine.refusal import shown
from corrie.engine.spelling import nearest
from corrie.errors import NotFoundError, UsageError
from corrie.schema.classes import type_name_of
from corrie.schema.paths import KeyPart
from corrie.schema.schemas import ObjectSchema, Schemas

Model = TypeVar("Model")


def type_name_in(schemas: Schemas, model: type | str) -> str:
    if not isinstance(model, str | type):
        raise UsageError(f"a type is given by its class or its name, not by {shown(model)}")
    name = model if isinstance(model, str) else type_name_of(model)
    if name not in schemas:
        raise NotFoundError(f"the data has no type {name!r}{nearest(name, schemas)}")
    return name


class Table(Lookup, Mapping[Any, Model]):
    """A composite key is a tuple. Keys and records come in no particular order."""

    def __init__(self, data: Dataset, model: type | str, *, is_narrowed: bool = False) -> None:
        name = type_name_in(data.layouts.schemas, model)
        cls = None if isinstance(model, str) else model
        super().__init__(data, record_reader(data.layouts, name, cls, is_narrowed=is_narrowed))
        self._stack = data.by_name[name]
        schema = self._stack.type.schema
        assert isinstance(schema, ObjectSchema)
        self.schema = schema
        self._repeats: Buffer | None = None

    @property
    def key_parts(self) -> tuple[KeyPart, ...]:
        return self.key_codec().parts

    def records(self) -> Sequence[Model]:
        """Every record. This is the way into a type without a key."""
        return self.at(self._stack.ordinals())

    def at(self, picked: Buffer) -> Sequence[Model]:
        return RecordList(self.data, self.reader, picked)

    def __len__(self) -> int:
        return self._stack.count - ordinals.count(self._hidden)

    def __iter__(self) -> Iterator[Any]:
        self.key_codec()
        return self.keys_at(self.served())

    def items(self) -> ItemsView[Any, Model]:
        return PairedItems(self)

    def values(self) -> ValuesView[Model]:
        return _Records(self)

    def served(self) -> Buffer:
        """The ordinals of the records, with one for each key where Java's data repeats some."""
        live = self._stack.ordinals()
        return self.key_index().partition(live)[0] if self._hidden.size else live

    def describe_repeats(self) -> list[str]:
        count = ordinals.count(self._hidden)
        if not count:
            return []
        first = shown(next(self.keys_at(self._hidden)))
        return [f"{self.schema.name} has {count:,} records that repeat a key, such as {first}"]

    def __repr__(self) -> str:
        key = f" by {', '.join(self.schema.key)}" if self.schema.key else ""
        return f"<Table {self.schema.name}{key}: {self._stack.count:,} records>"

    def _pairs(self) -> Iterator[tuple[Any, Model]]:
        served = self.served()
        return zip(self.keys_at(served), self.at(served), strict=True)

    @property
    def _hidden(self) -> Buffer:
        if not self.schema.key or not self.key_index().has_repeats:
            return Buffer()
        if self._repeats is None:
            self._repeats = self.key_index().partition(self._stack.ordinals())[1]
        return self._repeats


class _Records(ValuesView[Any]):
    _mapping: Table[Any]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._mapping.at(self._mapping.served()))
