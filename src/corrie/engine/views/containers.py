"""Stored lists, sets and maps as read-only Python collections that compare by value."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import (
    Callable,
    ItemsView,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
    Set,
    ValuesView,
)
from functools import cache
from typing import Any, TypeVar

from corrie.engine.base.memory import Buffer
from corrie.engine.storage.dataset import Dataset
from corrie.engine.views.display import records_html
from corrie.engine.views.hashing import hashable
from corrie.engine.views.members import HashedMembers, ListMembers, MapMembers, SelectedRecords
from corrie.engine.views.plain import to_object
from corrie.engine.views.readers import Reader, all_equal
from corrie.engine.views.records import identity, shape_of_view

T = TypeVar("T")

_FIRST_HITS = 64


class ListToFastApi:
    """FastAPI's encoder knows only Python's own collections, so to it alone this is a list."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        is_fastapi = sys._getframe(1).f_globals.get("__name__") == "fastapi.encoders"
        return list if is_fastapi else type(self)


class _ByValue:
    __slots__ = ()

    @property
    def __pydantic_serializer__(self) -> Any:
        """pydantic asks for this when a dataclass's field is not a real list, set or dict."""
        if "pydantic_core" not in sys.modules:
            raise AttributeError("only pydantic has a use for __pydantic_serializer__")
        return _pydantic_serializer()

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return identity, (to_object(self),)


class _ListLike(_ByValue, ListToFastApi, Sequence[T]):
    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | tuple | deque | _ListLike):
            return NotImplemented
        return len(self) == len(other) and all_equal(self, other)

    def __hash__(self) -> int:
        return hash(tuple(map(hashable, self)))

    def __add__(self, other: Iterable[T]) -> list[T]:
        return [*self, *other]

    def __radd__(self, other: Iterable[T]) -> list[T]:
        return [*other, *self]


class ListView(ListMembers, _ListLike[Any]):
    __slots__ = ()

    def __repr__(self) -> str:
        return repr(tuple(self) if shape_of_view(self).container is tuple else list(self))


class RecordList(SelectedRecords, _ListLike[T]):
    """Records of one table, each read when it is asked for."""

    __slots__ = ()

    def _repr_html_(self) -> str | None:
        return records_html(self)

    def __repr__(self) -> str:
        more = f", ... {len(self):,} in all" if len(self) > 10 else ""
        return f"[{', '.join(map(repr, self[:10]))}{more}]"


def found_by(
    data: Dataset, reader: Reader, search: Callable[[int | None], Buffer]
) -> RecordList[Any]:
    """What an index finds. Past the first few, records are sought only when they are read."""
    found = search(_FIRST_HITS)
    return RecordList(data, reader, found, search if found.size >= 4 * _FIRST_HITS else None)


class SetView(HashedMembers, _ByValue, ListToFastApi, Set[Any]):
    __slots__ = ()

    @classmethod
    def _from_iterable(cls, members: Iterable[Any]) -> frozenset[Any]:
        return frozenset(members)

    def __hash__(self) -> int:
        return hash(frozenset(map(hashable, self)))

    def __repr__(self) -> str:
        return repr(set(self) if shape_of_view(self).container is set else frozenset(self))


class PairedItems(ItemsView[Any, Any]):
    """For a mapping that can go through its pairs faster than it can look each key up."""

    _mapping: Any

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        pairs: Iterator[tuple[Any, Any]] = self._mapping._pairs()
        return pairs


class _MapValues(ListToFastApi, ValuesView[Any]):
    _mapping: Any

    def __iter__(self) -> Iterator[Any]:
        return (value for _, value in self._mapping._pairs())


class MapView(MapMembers, _ByValue, Mapping[Any, Any]):
    __slots__ = ()

    def items(self) -> ItemsView[Any, Any]:
        return PairedItems(self)

    def values(self) -> ValuesView[Any]:
        return _MapValues(self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        mine, theirs = dict(self._pairs()), dict(other.items())
        return mine.keys() == theirs.keys() and all_equal(mine.values(), map(theirs.get, mine))

    def __hash__(self) -> int:
        return hash(frozenset((key, hashable(value)) for key, value in self._pairs()))

    def __repr__(self) -> str:
        return repr(dict(self._pairs()))


@cache
def _pydantic_serializer() -> Any:
    from pydantic_core import SchemaSerializer, core_schema

    as_object = core_schema.plain_serializer_function_ser_schema(to_object)
    return SchemaSerializer(core_schema.any_schema(serialization=as_object))
