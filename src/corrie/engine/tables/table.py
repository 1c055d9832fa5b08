"""A table: the records of one type in one state, as a mapping from their keys."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, Sequence, ValuesView
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, TypeVar, overload

from corrie.engine.base.memory import Buffer
from corrie.engine.base.refusal import shown
from corrie.engine.base.suggestions import nearest
from corrie.engine.storage import ordinals
from corrie.engine.storage.dataset import Dataset
from corrie.engine.tables.lookup import Lookup
from corrie.engine.tables.mapping import TableMapping
from corrie.engine.views.compiling import record_reader
from corrie.engine.views.containers import ListToFastApi, PairedItems, RecordList
from corrie.engine.views.display import records_html
from corrie.errors import NotFoundError, UsageError
from corrie.schema.classes import type_name_of
from corrie.schema.paths import KeyPart
from corrie.schema.schemas import ObjectSchema, Schemas

if TYPE_CHECKING:
    from corrie.engine.queries.query import Query, QueryStart
    from corrie.engine.tables.finders import HashFinder, PrefixFinder, RangeFinder

Model = TypeVar("Model")
Default = TypeVar("Default")


def type_name_in(schemas: Schemas, model: type | str) -> str:
    if not isinstance(model, str | type):
        raise UsageError(f"a type is given by its class or its name, not by {shown(model)}")
    name = model if isinstance(model, str) else type_name_of(model)
    if name not in schemas:
        raise NotFoundError(f"the data has no type {name!r}{nearest(name, schemas)}")
    return name


class StateOrigin(NamedTuple):
    """What another process needs to load a table's state. `State` has the same fields."""

    unpickler: object
    version: int
    state_tag: int


class Table(Lookup, TableMapping[Model]):
    """A composite key is a tuple. Keys and records come in no particular order."""

    origin = StateOrigin(None, 0, 0)

    if TYPE_CHECKING:
        # The compiled base has these, but cannot be generic.
        def __getitem__(self, key: Any, /) -> Model: ...
        @overload  # type: ignore[override]
        def get(self, key: Any) -> Model | None: ...
        @overload
        def get(self, key: Any, default: Default) -> Model | Default: ...
        def get(self, key: Any, default: Any = None) -> Any: ...
        def get_many(self, keys: Iterable[Any]) -> list[Model | None]: ...

    def __init__(self, data: Dataset, model: type | str, *, is_narrowed: bool = False) -> None:
        name = type_name_in(data.layouts.schemas, model)
        cls = None if isinstance(model, str) else model
        super().__init__(data, record_reader(data.layouts, name, cls, is_narrowed=is_narrowed))
        self._stack = data.by_name[name]
        schema = self._stack.type.schema
        assert isinstance(schema, ObjectSchema)
        self.schema = schema
        self._finders: dict[object, Any] = {}
        self._repeats: Buffer | None = None

    @property
    def key_parts(self) -> tuple[KeyPart, ...]:
        return self.key_codec().parts

    def records(self) -> Sequence[Model]:
        """Every record. This is the way into a type without a key."""
        return self.at(self._stack.ordinals())

    @overload
    def by(self, *paths: str) -> HashFinder[Sequence[Model]]: ...
    @overload
    def by(self, *paths: str, unique: Literal[True]) -> HashFinder[Model]: ...
    @overload
    def by(self, *paths: str, select: str | None = ..., unique: bool = ...) -> HashFinder[Any]: ...
    def by(self, *paths: str, select: str | None = None, unique: bool = False) -> HashFinder[Any]:
        """An index from the values at `paths` to the records, or to what `select` names in them."""
        finder: HashFinder[Any] = self._finder("by", paths, select, unique)
        return finder

    def by_range(self, path: str) -> RangeFinder[Model]:
        finder: RangeFinder[Model] = self._finder("by_range", path, False, False)
        return finder

    def by_prefix(
        self, path: str, *, words: bool = False, fold: bool = True
    ) -> PrefixFinder[Model]:
        """With `words`, any word may match, not just the first. With `fold`, case is ignored."""
        finder: PrefixFinder[Model] = self._finder("by_prefix", path, fold, words)
        return finder

    def where(self, /, **conditions: Any) -> Query[Model]:
        """The records that meet every condition, as in `where(brand=7, stock__gt=0)`."""
        return self._queries.with_clause(conditions, is_negated=False)

    def exclude(self, /, **conditions: Any) -> Query[Model]:
        return self._queries.with_clause(conditions, is_negated=True)

    def order_by(self, *paths: str) -> Query[Model]:
        return self._queries.ordered_by(paths)

    def to_arrow(self, columns: Sequence[str] | None = None) -> Any:
        """A `pyarrow.Table` of every record."""
        from corrie.engine.arrow.output import to_arrow

        return to_arrow(self.data, self.reader.shape, self._stack.ordinals(), columns)

    def take(self, keys: Any, columns: Sequence[str] | None = None) -> Any:
        """A `pyarrow.Table` with a row for each key, in order, and nulls where it is absent."""
        from corrie.engine.arrow.keys import find_all
        from corrie.engine.arrow.output import to_arrow

        found = find_all(self.key_index(), self.key_codec(), keys)
        return to_arrow(self.data, self.reader.shape, found, columns)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def at(self, picked: Buffer) -> Sequence[Model]:
        return RecordList(self.data, self.reader, picked)

    def __len__(self) -> int:
        return self._stack.count - ordinals.count(self._hidden)

    def __iter__(self) -> Iterator[Any]:
        self.key_codec()  # Without a key it fails here, and not at the first `next`.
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

    def _repr_html_(self) -> str | None:
        return records_html(self.records())

    def __reduce__(self) -> NoReturn:
        raise UsageError("a fixed table cannot be pickled; pass its state, or consumer.table(...)")

    def __repr__(self) -> str:
        key = f" by {', '.join(self.schema.key)}" if self.schema.key else ""
        return f"<Table {self.schema.name}{key}: {self._stack.count:,} records>"

    def _finder(self, method: str, *arguments: Any) -> Any:
        try:
            finder = self._finders.get((method, arguments))
        except TypeError:
            raise UsageError("give each path as text, as in by('country', 'year')") from None
        if finder is None:
            from corrie.engine.tables.computed_finders import open_finder

            finder = open_finder(method, self.data, self.reader, *arguments)
            self._finders[method, arguments] = finder
        return finder

    def _pairs(self) -> Iterator[tuple[Any, Model]]:
        served = self.served()
        return zip(self.keys_at(served), self.at(served), strict=True)

    @cached_property
    def _queries(self) -> QueryStart:
        from corrie.engine.queries.query import QueryStart

        return QueryStart(self.data, self.reader)

    @property
    def _hidden(self) -> Buffer:
        if not self.schema.key or not self.key_index().has_repeats:
            return Buffer()
        if self._repeats is None:
            self._repeats = self.key_index().partition(self._stack.ordinals())[1]
        return self._repeats


class _Records(ListToFastApi, ValuesView[Any]):
    _mapping: Table[Any]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._mapping.at(self._mapping.served()))
