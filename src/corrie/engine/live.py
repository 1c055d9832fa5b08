"""A table that always reads the newest state. Each call sees one state, whole."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, Sequence, ValuesView
from typing import Any, TypeVar

from corrie.engine.latest import Latest, LiveLookup
from corrie.schema.schemas import ObjectSchema

__all__ = ["Latest", "LiveTable"]

Model = TypeVar("Model")


class LiveTable(LiveLookup, Mapping[Any, Model]):
    @property
    def schema(self) -> ObjectSchema:
        return self.fixed.schema

    def get_many(self, keys: Iterable[Any]) -> list[Model | None]:
        return self.fixed.get_many(keys)

    def records(self) -> Sequence[Model]:
        return self.fixed.records()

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

    def __repr__(self) -> str:
        return f"<live {repr(self.fixed)[1:]}"
