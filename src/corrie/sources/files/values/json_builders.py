"""Builders, which make an Arrow array from all of a block's decoded JSON values at one path."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import accumulate, chain, repeat
from types import NoneType
from typing import Any, Protocol

import pyarrow as pa

from corrie.errors import DataError
from corrie.sources.files.values import json_values

BATCH_CELLS = 2_000_000
"""Rows times fields. A short record that lacks most of many keys still takes a cell for each."""
_NO_MEMBERS: dict[str, Any] = {}


class Builder(Protocol):
    type: pa.DataType

    def array(self, values: list[Any]) -> pa.Array:
        """Raises `DataError` for a value that does not fit. `built` finds its place."""


class Values:
    """Plain values, or JSON."""

    def __init__(
        self, kind: pa.DataType, path: str, convert: Callable[[list[Any]], list[Any]] = list
    ) -> None:
        self.type, self._path, self._convert = kind, path, convert

    def array(self, values: list[Any]) -> pa.Array:
        try:
            if isinstance(self.type, pa.JsonType):
                return self.type.wrap_array(pa.array(self._convert(values), pa.string()))
            return pa.array(self._convert(values), self.type)
        except UnicodeError:
            raise DataError(
                f"{self._path} has half of a surrogate pair, which is no text"
            ) from None
        except RecursionError:
            raise DataError(f"{self._path} is nested too deeply to store") from None


class Records:
    def __init__(self, fields: Mapping[str, Builder], path: str, name: str = "record") -> None:
        self.type = pa.struct([(key, it.type) for key, it in fields.items()])
        self.fields, self._path, self._name = fields, path, name

    def array(self, values: list[Any]) -> pa.Array:
        nulls = _nulls(values, {dict}, self._path, self._name)
        if not self.fields:
            return pa.array([None if it is None else {} for it in values], self.type)
        objects = values if nulls is None else [it or _NO_MEMBERS for it in values]
        present = set().union(*objects)
        children = [
            builder.array(list(map(dict.get, objects, repeat(name))))
            if name in present
            else pa.nulls(len(values), builder.type)
            for name, builder in self.fields.items()
        ]
        return pa.StructArray.from_arrays(children, fields=list(self.type), mask=nulls)


class Lists:
    def __init__(self, elements: Builder, path: str, name: str = "list") -> None:
        self.type = pa.list_(elements.type)
        self._elements, self._path, self._name = elements, path, name

    def array(self, values: list[Any]) -> pa.Array:
        nulls = _nulls(values, {list}, self._path, self._name)
        lists = values if nulls is None else [it or () for it in values]
        elements = self._elements.array(list(chain.from_iterable(lists)))
        return pa.ListArray.from_arrays(_offsets(lists), elements, mask=nulls)


class Maps:
    """From objects, or from the lists of pairs that stand for maps whose keys are not text."""

    def __init__(self, keys: Builder, values: Builder, path: str, name: str = "map") -> None:
        self.type = pa.map_(keys.type, values.type)
        self._keys, self._values, self._path, self._name = keys, values, path, name

    def array(self, values: list[Any]) -> pa.Array:
        nulls = _nulls(values, {dict, list}, self._path, self._name)
        maps = values if nulls is None else [it or _NO_MEMBERS for it in values]
        if list in set(map(type, maps)):
            pairs = [pair for it in maps for pair in json_values.pairs(it, self._path)]
            given_keys, given_values = [key for key, _ in pairs], [it for _, it in pairs]
        else:
            given_keys = list(chain.from_iterable(maps))
            given_values = list(chain.from_iterable(map(dict.values, maps)))
        if (keys := self._keys.array(given_keys)).null_count:
            raise DataError(f"{self._path} has a null as a key")
        items = self._values.array(given_values)
        return pa.MapArray.from_arrays(_offsets(maps), keys, items, mask=nulls)


def built(builder: Builder, values: list[Any], where: Callable[[int], str]) -> pa.Array:
    """`where` gives the place of a value by its position, for the first one that does not fit."""
    try:
        return builder.array(values)
    except DataError as error:
        if len(values) == 1:
            raise DataError(f"{where(0)}: {error}") from None
        half = len(values) // 2
        built(builder, values[:half], where)
        built(builder, values[half:], lambda position: where(half + position))
        raise


def _nulls(values: list[Any], kinds: set[type], path: str, name: str) -> pa.Array | None:
    """Which values are null, if any are. The others must be of these kinds."""
    found = set(map(type, values))
    if others := found - kinds - {NoneType}:
        raise json_values.mismatch(next(it for it in values if type(it) in others), path, name)
    return pa.array([it is None for it in values], pa.bool_()) if NoneType in found else None


def _offsets(containers: list[Any]) -> pa.Array:
    return pa.array(list(accumulate(map(len, containers), initial=0)), pa.int32())
