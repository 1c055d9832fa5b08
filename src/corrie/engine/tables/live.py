"""A table that always reads the newest state. Each call sees one state, whole."""

from __future__ import annotations

from collections.abc import (
    Callable,
    ItemsView,
    Iterable,
    Iterator,
    KeysView,
    Sequence,
    ValuesView,
)
from operator import methodcaller
from typing import TYPE_CHECKING, Any, TypeVar, overload

from corrie.engine.tables.lookup import LiveLookup
from corrie.engine.tables.mapping import TableMapping
from corrie.engine.tables.table import Table
from corrie.schema.schemas import ObjectSchema

if TYPE_CHECKING:
    from corrie.engine.queries.query import Query

Model = TypeVar("Model")
Default = TypeVar("Default")


class LiveTable(LiveLookup, TableMapping[Model]):
    if TYPE_CHECKING:
        # The compiled base has these, but cannot be generic.
        def __getitem__(self, key: Any, /) -> Model: ...
        @overload  # type: ignore[override]
        def get(self, key: Any) -> Model | None: ...
        @overload
        def get(self, key: Any, default: Default) -> Model | Default: ...
        def get(self, key: Any, default: Any = None) -> Any: ...

    @property
    def schema(self) -> ObjectSchema:
        return self.fixed.schema

    def get_many(self, keys: Iterable[Any]) -> list[Model | None]:
        return self.fixed.get_many(keys)

    def records(self) -> Sequence[Model]:
        return self.fixed.records()

    def by(self, *paths: str, select: str | None = None, unique: bool = False) -> LiveFinder:
        return self._finder(methodcaller("by", *paths, select=select, unique=unique))

    def by_range(self, path: str) -> LiveFinder:
        return self._finder(methodcaller("by_range", path))

    def by_prefix(self, path: str, *, words: bool = False, fold: bool = True) -> LiveFinder:
        return self._finder(methodcaller("by_prefix", path, words=words, fold=fold))

    def where(self, /, **conditions: Any) -> Query[Model]:
        """The query stays with the state that is the newest now."""
        return self.fixed.where(**conditions)

    def exclude(self, /, **conditions: Any) -> Query[Model]:
        return self.fixed.exclude(**conditions)

    def order_by(self, *paths: str) -> Query[Model]:
        return self.fixed.order_by(*paths)

    def to_arrow(self, columns: Sequence[str] | None = None) -> Any:
        return self.fixed.to_arrow(columns)

    def take(self, keys: Any, columns: Sequence[str] | None = None) -> Any:
        return self.fixed.take(keys, columns)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.fixed.__arrow_c_stream__(requested_schema)

    def keys(self) -> KeysView[Any]:
        return self.fixed.keys()

    def items(self) -> ItemsView[Any, Model]:
        return self.fixed.items()

    def values(self) -> ValuesView[Model]:
        return self.fixed.values()

    def __len__(self) -> int:
        return len(self.fixed)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.fixed)

    def _finder(self, find: methodcaller) -> LiveFinder:
        return LiveFinder(self, find)

    def _repr_html_(self) -> str | None:
        return self.fixed._repr_html_() if self.is_loaded else None

    def __repr__(self) -> str:
        return f"<live {repr(self.fixed)[1:]}" if self.is_loaded else "<live Table, not loaded yet>"


class LiveFinder:
    """An index of a live table. It too always reads the newest state."""

    __iter__ = None

    def __init__(self, table: LiveTable[Any], find: Callable[[Table[Any]], Any]) -> None:
        self._table, self._find = table, find
        if table.is_loaded:
            find(table.fixed)  # A wrong path fails here, and later states have the index ready.

    def __getitem__(self, value: Any) -> Any:
        return self._find(self._table.fixed)[value]

    def __contains__(self, value: object) -> bool:
        return value in self._find(self._table.fixed)

    def get(self, value: Any, default: Any = None) -> Any:
        return self._find(self._table.fixed).get(value, default)

    def longest(self, text: str) -> Any:
        return self._find(self._table.fixed).longest(text)
